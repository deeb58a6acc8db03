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

/** What help has no room for, by command. */
const NOTES: Readonly<Record<string, string>> = {
  list: `
It differs from \`kubectl get leases\` in these ways:

- The table has its own columns. \`WAITERS\` is \`<unknown>\` if you may not list Leases.
- A watch waits for a named Lease that does not exist yet, and outlasts outages.
- \`--sort-by\` compares numbers by value, and all else as text, a quantity such as \`1Gi\` too.
- On a terminal, a template gets control characters escaped. In a pipe it gets the exact text.
`,
  describe: `
With \`-o json\` or \`-o yaml\`, every field below is present. It is \`null\` if it has no value, or if you may not read it. The state is an estimate for display: use \`wait\` or a lock to act on it.

- \`name\`, \`namespace\`, \`labels\`, \`creationTimestamp\`, \`owners\` (each with \`kind\` and \`name\`), \`key\`, \`transitions\`, and \`summary\`, the opening sentence.
- \`state\` is \`Live\`, \`Expired\` or \`Free\`. \`guess\` is true if that rests on a clock other than the API server's.
- \`holder\`, \`reason\`, \`acquireTime\`, \`heldSeconds\`, \`renewedSecondsAgo\` and \`ttlSeconds\`.
- \`expireTime\`, and \`expiresInSeconds\`, which is negative once it has expired. Both are \`null\` if it is free or never expires.
- \`holderPod\` is a pod in the Lease's namespace whose name matches the holder. The match proves nothing.
- \`holderSkewSeconds\` is how far the holder's clock is ahead of the API server's.
- \`slotCount\`, and \`slots\`: for each slot that exists, its \`name\`, and its state, holder and times as above.
- \`waiters\`, next first, each with \`holder\`, \`reason\` and \`since\`.
- \`recentHolders\`, latest first, each with \`holder\`, \`reason\`, \`acquireTime\`, \`endTime\`, \`how\` and \`exitCode\`.
- \`dependents\` has each object that the Lease owns, as \`KIND/NAME\`. It lacks those of \`unlistedKinds\`, which could not be listed. \`staying\` has those of them that another owner keeps, each with \`name\` and \`owner\`.
- \`succeededOnce\` has the values of \`run --once\` that have succeeded.
- \`events\`, oldest first, each with \`reason\`, \`message\` and \`time\`.
`,
  'reaper status': `
With \`-o json\` or \`-o yaml\`:

- \`state\`, \`serverNamespace\`, and for a confined server its \`namespaces\`.
- \`pauses\`, \`holds\` (where the brake is engaged) and \`waits\` (where it may yet engage), each with \`endsInSeconds\`, and \`namespace\` unless it is the whole cluster's. A hold has \`countingDown: false\` while that time stands still.
- \`problems\` says why the reaper cannot work, and \`unknown\` what you cannot see.
- \`unconfirmed\` has the namespaces in which a Lease has the leader's name, and nothing shows that it is a server's.
- \`items\`, soonest first, each with \`namespace\`, \`kind\`, \`name\`, \`action\` (\`delete\`, \`evict\` or \`none\`), \`why\` and \`inSeconds\`, which is \`null\` if it is not going to happen. \`certain\` is false if something unseen or undecided may change that. \`kind\` is \`Pod\`, \`Lease\` or \`Namespace\`, and a selector applies to that object. \`reason\` is its Lease's. A Lease that owns objects also has \`dependents\`, which go with it, and \`staying\`. A Namespace's \`dependents\` are the cluster-scoped objects that it is recorded to have adopted.
`,
  doctor: `
With \`-o json\` or \`-o yaml\`, \`ok\` is false if any check failed. Each of \`checks\` has a \`name\`, a \`status\` (\`ok\`, \`warn\`, \`fail\` or \`skip\`), a \`message\`, and a \`fix\` that may be \`null\`.
`,
};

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
    return `## ${name}\n\n\`\`\`text\n${text}\`\`\`\n${NOTES[name] ?? ''}`;
  });
  return [INTRODUCTION, `\`\`\`text\n${overview}\`\`\`\n`, ...sections].join('\n');
}

if (process.argv[1] === fileURLToPath(import.meta.url)) writeFileSync(REFERENCE, referencePage());
