// Makes the plugin into one executable that needs no Node, with pkg's single-executable mode.

import { execFileSync } from 'node:child_process';
import { copyFileSync, mkdirSync, mkdtempSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { VERSION } from '../shared/version.js';
import { bundle } from './bundle.js';
import { writeAssets } from './executable-assets.js';
import { projectPath } from './control-plane/project.js';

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

export interface Packaging {
  readonly output: string;
  /** The Node to build on, which must run on this machine. By default the one that is running. */
  readonly nodePath?: string;
}

export async function packageBinary({
  output,
  nodePath = process.execPath,
}: Packaging): Promise<void> {
  const require = createRequire(import.meta.url);
  const sea = (require('@yao-pkg/pkg/lib-es5/sea.js') as { default: Sea }).default;
  // pkg runs `npx postject` from the temporary folder, which finds ours only inside the project.
  const scratch = mkdtempSync(projectPath('dist/.package-'));
  const draft = join(scratch, 'kubectl-lease');
  const saved = { ...process.env };
  // pkg also prepares the payload with the first `node` on PATH, which must be the embedded one.
  Object.assign(process.env, { TMPDIR: scratch, PATH: `${dirname(nodePath)}:${saved.PATH}` });
  try {
    const platform = process.platform === 'darwin' ? 'macos' : process.platform;
    const entry = join(scratch, 'entry.cjs');
    writeFileSync(entry, (await bundle('plugin/packaged.ts')).code);
    await sea(entry, {
      targets: [
        {
          nodeRange: `node${parseInt(process.versions.node)}`,
          platform,
          arch: process.arch,
          output: draft,
        },
      ],
      nodePath,
      signature: true,
      seaConfig: { assets: await writeAssets(scratch, nodePath) },
    });
    // pkg hides a failure, and leaves a plain copy of Node.
    const answer = execFileSync(draft, ['version'], { encoding: 'utf8' });
    if (!answer.includes(VERSION))
      throw new Error(`the executable is broken: it printed ${answer}`);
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

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  await packageBinary({ output: projectPath('dist/bin/kubectl-lease') });
}
