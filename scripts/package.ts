// Makes the plugin into one executable that needs no Node, with pkg's single-executable mode.

import { spawnSync } from 'node:child_process';
import {
  copyFileSync,
  mkdirSync,
  mkdtempSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { messageOf } from '../shared/kube/errors.js';
import { VERSION } from '../shared/product.js';
import { bundle } from './bundle.js';
import { projectPath } from './control-plane/project.js';
import {
  chosenNode,
  licenceOf,
  NODE_VARIABLE,
  whyNotEmbeddable,
  type NodeBuild,
} from './embedded-node.js';
import { writeAssets } from './executable-assets.js';

/** pkg publishes no types for this entry point. */
type Sea = (
  entry: string,
  options: {
    targets: { nodeRange: string; platform: string; arch: string; output: string }[];
    nodePath: string;
    signature: boolean;
    seaConfig: { assets: Record<string, string> };
  },
) => Promise<void>;

const OUTPUT = 'dist/bin/kubectl-lease';
const USAGE = 'usage: npm run package [-- --node PATH]';
const ADVICE = `Name a Node from nodejs.org with --node PATH or ${NODE_VARIABLE}, or install the npm package as the README shows.`;

export async function packageBinary(output: string, node: NodeBuild): Promise<void> {
  const obstacle = whyNotEmbeddable(node);
  if (obstacle) throw new Error(`${obstacle}.\n${ADVICE}`);
  const require = createRequire(import.meta.url);
  const sea = (require('@yao-pkg/pkg/lib-es5/sea.js') as { default: Sea }).default;
  // pkg runs `npx postject` from the temporary folder, which finds ours only inside the project.
  const scratch = mkdtempSync(projectPath('dist/.package-'));
  const draft = join(scratch, 'kubectl-lease');
  const saved = { ...process.env };
  // pkg also prepares the payload with the first `node` on PATH, which must be the embedded one.
  Object.assign(process.env, { TMPDIR: scratch, PATH: `${scratch}:${saved.PATH}` });
  try {
    symlinkSync(node.path, join(scratch, 'node'));
    const platform = process.platform === 'darwin' ? 'macos' : process.platform;
    const entry = join(scratch, 'entry.cjs');
    writeFileSync(entry, (await bundle('plugin/packaged.ts')).code);
    await sea(entry, {
      targets: [
        {
          nodeRange: `node${parseInt(node.version)}`,
          platform,
          arch: node.arch,
          output: draft,
        },
      ],
      nodePath: node.path,
      signature: true,
      seaConfig: { assets: await writeAssets(scratch, node.path) },
    });
    // pkg hides a failure, and leaves a plain copy of Node.
    const { stdout } = spawnSync(draft, ['version'], { encoding: 'utf8' });
    if (!stdout?.includes(VERSION)) {
      throw new Error(`the executable made from ${node.path} does not start.\n${ADVICE}`);
    }
    mkdirSync(dirname(resolve(output)), { recursive: true });
    copyFileSync(draft, `${output}.new`);
    renameSync(`${output}.new`, output);
  } finally {
    process.env.PATH = saved.PATH;
    if (saved.TMPDIR === undefined) delete process.env.TMPDIR;
    else process.env.TMPDIR = saved.TMPDIR;
    rmSync(scratch, { recursive: true, force: true });
  }
}

function readFlags(): { node?: string; 'for-tests'?: boolean } {
  try {
    const options = { node: { type: 'string' }, 'for-tests': { type: 'boolean' } } as const;
    return parseArgs({ options }).values;
  } catch (cause) {
    throw new Error(`${messageOf(cause)}\n${USAGE}`, { cause });
  }
}

async function main(): Promise<void> {
  const flags = readFlags();
  const node = chosenNode(flags.node);
  const obstacle = whyNotEmbeddable(node);
  // A Node that was named on purpose must work: only the one that happens to run is excused.
  if (flags['for-tests'] && obstacle && !flags.node && !process.env[NODE_VARIABLE]) {
    console.log(
      `Leaving out the tests of the single executable: ${obstacle}. ${NODE_VARIABLE} may name another.`,
    );
    return;
  }
  await packageBinary(projectPath(OUTPUT), node);
  console.log(`Made ${OUTPUT}, the plugin and ${node.path} in one file.`);
  if (flags['for-tests'] && !licenceOf(node)) {
    console.log(`Leaving out the test of the release archive: ${node.path} came with no licence.`);
  }
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  await main().catch((error: unknown) => {
    console.error(`No executable was made: ${messageOf(error)}`);
    process.exitCode = 1;
  });
}
