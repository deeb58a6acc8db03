import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import {
  leases,
  projectPath,
  startCommand,
  succeed,
  tempDirectory,
  useNamespace,
} from '../../support/index.js';

const page = readFileSync(projectPath('docs/library.md'), 'utf8');
const examples = [...page.matchAll(/^```js\n(.*?)^```/gms)].map(([, code]) => code);

function startExample(index: number) {
  const cwd = tempDirectory();
  mkdirSync(join(cwd, 'node_modules'));
  symlinkSync(projectPath(), join(cwd, 'node_modules/kubectl-lease'));
  symlinkSync(projectPath('node_modules/@kubernetes'), join(cwd, 'node_modules/@kubernetes'));
  writeFileSync(join(cwd, 'example.mjs'), examples[index]);
  return startCommand(process.execPath, ['example.mjs'], { cwd });
}

describe("the library's documented examples", () => {
  useNamespace({ user: 'alice' });

  it('are all run here', () => {
    expect(examples).to.have.length(5);
  });

  it('run a function under a lock, and leave nothing that keeps the process alive', async () => {
    expect(await succeed(startExample(0).exited)).to.match(
      /^migrating with token \d+\nnow at 42\n$/,
    );
    expect((await leases().get('migrations')).spec?.holderIdentity).to.equal('');
  });

  it("give up on a lock that is taken, with the caller's own KubeConfig", async () => {
    expect(await succeed(startExample(1).exited)).to.match(/^held by \S+@\S+_[0-9a-f]+\n$/);
  });

  it('run something once', async () => {
    expect(await succeed(startExample(2).exited)).to.equal('seeded\nundefined\n');
  });

  it('elect one leader, and hand over on SIGTERM', async () => {
    const first = startExample(3);
    await first.waitFor('leading');
    const second = startExample(3);
    first.kill('SIGTERM');
    expect(await succeed(first.exited)).to.equal('leading\nstepping down\n');
    await second.waitFor('leading');
    expect((await leases().get('my-controller')).spec?.leaseTransitions).to.equal(1);
  });

  it('keep a heartbeat', async () => {
    expect(await succeed(startExample(4).exited)).to.equal('present\n');
    expect(await leases().get('agent-1')).to.nested.include({
      'metadata.labels.app': 'agent',
      'spec.leaseDurationSeconds': 30,
    });
  });
});
