// Writes docs/commands.md from the built plugin's own help. A test fails while the two differ.

import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { projectPath } from './control-plane/project.js';

export const REFERENCE = projectPath('docs/commands.md');

const INTRODUCTION = `# Commands

\`npm run docs\` makes this page from \`--help\`.

- Flags go after \`lease\`. NAME may be written \`x\`, \`lease/x\` or \`lease.coordination.k8s.io/x\`. \`pod/NAME\` means the Lease that backs that pod.
- A duration is written like \`500ms\`, \`30s\`, \`1h30m\` or \`7d\`. A bare number is seconds. A ttl is a whole number of seconds.
- A holder or a reason may have 1,024 characters, a selector 4,096, and a lock 100 slots.
- Results go to stdout, and everything else to stderr. Control characters from the cluster are shown escaped. Colour is used on a terminal, unless \`NO_COLOR\` is set.
- With a CMD, the exit code is CMD's own, 128 plus the signal that killed it, 126 if it cannot be run, or 127 if it is not found.
- \`KUBECTL_LEASE_HOLDER\` stands in for \`--holder\` on locks. \`heartbeat\` sets \`KUBECTL_LEASE_HEARTBEAT\` for CMD, so that \`adopt\` can tell if its Lease was replaced. \`KUBECTL_LEASE_SERVER_NAMESPACE\` says where the server runs, for someone who may not look for it in every namespace.
`;

function help(...command: string[]): string {
  const args = [projectPath('dist/kubectl-lease.cjs'), ...command, '--help'];
  return execFileSync(process.execPath, args, { encoding: 'utf8' });
}

export function referencePage(): string {
  const overview = help();
  const listed = overview.slice(0, overview.indexOf('\nFlags:'));
  const sections = [...listed.matchAll(/^ {2}kubectl lease (.+?) {2}/gm)].map(([, name = '']) => {
    // Each ends by pointing at the overview, which this page begins with.
    const text = help(...name.split(' ')).replace(/\n\n.*\n$/, '\n');
    return `## ${name}\n\n\`\`\`text\n${text}\`\`\`\n`;
  });
  return [INTRODUCTION, `\`\`\`text\n${overview}\`\`\`\n`, ...sections].join('\n');
}

if (process.argv[1] === fileURLToPath(import.meta.url)) writeFileSync(REFERENCE, referencePage());
