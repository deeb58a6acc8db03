// `npm run test:node`: builds the images, boots a node, and runs this folder's tests in the node's
// network. Any arguments go to mocha.

import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { killGroupWhenWeDie, scratchDirectory } from '../../scripts/control-plane/lifeline.js';
import { projectPath } from '../../scripts/control-plane/project.js';
import { findHelm, findTools } from '../../scripts/control-plane/tools.js';
import { buildImages } from './images.js';
import { bootMachine } from './machine.js';
import { obstacles } from './requirements.js';

const problems = obstacles();
if (problems.length > 0) {
  console.error(['This machine cannot run a real node:', ...problems].join('\n  - '));
  process.exit(1);
}

const tools = await findTools({ also: ['kubelet'] });
// Nothing can be downloaded from inside the node's network.
await findHelm();
const nodePath = process.env.KUBECTL_LEASE_IMAGE_NODE || process.execPath;
const nodeVersion = execFileSync(nodePath, ['--version'], { encoding: 'utf8' }).trim();
// Every user can reach /tmp, which is not so of $TMPDIR.
const home = scratchDirectory('node', '/tmp');

console.error(`Building the images, the server's on Node ${nodeVersion}`);
const workspace = scratchDirectory('images');
await buildImages(workspace.path, join(home.path, 'images'), nodePath);
workspace.remove();

console.error('Booting the node');
const machine = await bootMachine(home.path, tools.kubelet);
const mocha = spawn(
  'nsenter',
  [
    `--net=${machine.networkNamespace}`,
    process.execPath,
    projectPath('node_modules/mocha/bin/mocha.js'),
    ...['test/node', '--no-parallel', '--sort', '--require=test/node/global-setup.ts'],
    ...process.argv.slice(2),
  ],
  {
    cwd: projectPath(),
    env: { ...process.env, KUBECTL_LEASE_NODE: home.path },
    stdio: ['ignore', 'inherit', 'inherit'],
    detached: true,
  },
);
const callOff = killGroupWhenWeDie(mocha.pid!);
const [code] = await once(mocha, 'exit');
callOff();

const kubeletLog = join(home.path, 'kubelet.log');
if (code !== 0 && existsSync(kubeletLog)) {
  const errors = readFileSync(kubeletLog, 'utf8').match(/^[EF]\d.*/gm) ?? [];
  console.error(["The kubelet's last errors:", ...errors.slice(-10)].join('\n'));
}
await machine.stop();
home.remove();
process.exitCode = code ?? 1;
