import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { chosenNode, whyNotEmbeddable } from '../../../scripts/embedded-node.js';
import { projectPath, run, tempDirectory } from '../../support/index.js';

const OFFICIAL = {
  path: '/x/node',
  platform: 'linux',
  arch: 'x64',
  shared: false,
  singleExecutables: true,
};

function file(name, text) {
  const path = join(tempDirectory(), name);
  writeFileSync(path, text, { mode: 0o755 });
  return path;
}

/** A program that describes itself as conda-forge's Node does. */
const sharedNode = () =>
  file('node', `#!/bin/sh\necho '${JSON.stringify({ ...OFFICIAL, shared: true })}'\n`);

/** With `running`, the script takes that program for the Node that runs it. */
function pack(args, { named = '', running = process.execPath } = {}) {
  const preload = file('preload.mjs', `process.execPath = ${JSON.stringify(running)};`);
  const command = ['--import', 'tsx', '--import', preload, 'scripts/package.ts', ...args];
  const env = { ...process.env, KUBECTL_LEASE_EMBED_NODE: named };
  return run(process.execPath, command, { cwd: projectPath(), env });
}

describe('the Node to embed', () => {
  for (const [build, reason] of [
    [{}, undefined],
    [{ platform: 'darwin', arch: 'arm64' }, undefined],
    [{ shared: true }, 'libnode'],
    [{ singleExecutables: false }, 'built without single executables'],
    [{ platform: 'darwin' }, 'Intel Macs'],
  ]) {
    it(`is ${reason ? 'refused' : 'accepted'} with ${JSON.stringify(build)}`, () => {
      const obstacle = whyNotEmbeddable({ ...OFFICIAL, ...build });
      if (reason) expect(obstacle).to.contain(reason);
      else expect(obstacle).to.equal(undefined);
    });
  }

  it("is found behind a version manager's shim", () => {
    const shim = file('node', `#!/bin/sh\nexec '${process.execPath}' "$@"\n`);
    expect(chosenNode(shim)).to.include({ path: process.execPath, arch: process.arch });
  });
});

describe('npm run package', () => {
  it('says why a Node cannot be embedded and what to do, with no stack trace', async () => {
    const { code, stderr } = await pack(['--node', sharedNode()]);
    expect(code).to.equal(1);
    expect(stderr).to.match(/^No executable was made: \/x\/node .*libnode\.\n.*--node PATH.*\n$/);
  });

  it('names a --node that is no Node, and a flag that it does not know', async () => {
    const [missing, unknown] = await Promise.all([pack(['--node', '/absent']), pack(['--nod'])]);
    expect([missing.code, unknown.code]).to.eql([1, 1]);
    expect(missing.stderr).to.match(/^.*\/absent is not a Node.*\n$/);
    expect(unknown.stderr).to.match(/^.*--nod.*\nusage: .*\n$/);
  });

  it('lets the tests go on without the executable, and says so in one line', async () => {
    const { code, stdout, stderr } = await pack(['--for-tests'], { running: sharedNode() });
    expect(code, stderr).to.equal(0);
    expect(stdout).to.match(/^Leaving out the tests of the single executable: .*libnode.*\n$/);
  });

  it('stops the tests if the Node that was named for them cannot be embedded', async () => {
    const { code, stderr } = await pack(['--for-tests'], { named: sharedNode() });
    expect(code).to.equal(1);
    expect(stderr).to.contain('libnode');
  });
});
