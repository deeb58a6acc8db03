import { expect } from 'chai';
import {
  lease,
  makeLease,
  projectPath,
  startCommand,
  succeed,
  useNamespace,
} from '../../support/index.js';

/** Prints the exported class of each call's error, and its holder and reason. */
const program = (calls: string) => `
  const library = require(${JSON.stringify(projectPath('dist/library.cjs'))});
  const { withLock, electLeader, keepHeartbeat } = library;
  const classOf = (error) =>
    Object.keys(library).find((name) => library[name].prototype?.isPrototypeOf(error));
  (async () => {
    for (const call of [${calls}])
      console.log(await call().catch((error) => [classOf(error), error.holder, error.reason].join()));
  })();`;

describe("the library's errors", () => {
  useNamespace({ user: 'alice' });

  it('are of exported classes, and say who holds a busy lock', async () => {
    const annotations = { 'kubectl-lease.io/reason': 'why' };
    await makeLease('x', { holderIdentity: 'bob' }, { annotations });
    const script = program(`
      () => withLock({ name: 'x', timeoutMs: 0 }, () => 'ran'),
      () => keepHeartbeat({ name: 'x' }, () => 'ran'),
      () => withLock({ name: 'x', slots: 2 }, () => 'ran'),
      () => withLock({ name: 'x', key: '' }, () => 'ran'),
      () => withLock({ name: 'x', namespace: 'default' }, () => 'ran')`);
    const output = await succeed(startCommand(process.execPath, ['-e', script]).exited);
    expect(output).to.equal(
      'LeaseError,bob,why\nLeaseError,bob,why\nRefusal,,\nInputError,,\nApiError,,\n',
    );
  });

  it('include a wait for an enclosing call, but not for one beside it or one that has ended', async () => {
    const script = program(`
      () => withLock({ name: 'x', holder: 'me' }, () => withLock({ name: 'y' }, () => withLock({ name: 'x' }, () => 'ran'))),
      () => withLock({ name: 'x', holder: 'me' }, () => electLeader({ name: 'x' }, () => 'led')),
      () => electLeader({ name: 'x', holder: 'me' }, () => withLock({ name: 'x' }, () => 'ran')),
      () => withLock({ name: 'x' }, (outer) => withLock({ name: 'x', reentrant: true }, ({ token }) => token === outer.token)),
      () => Promise.all([1, 2].map((n) => withLock({ name: 'x' }, () => n))),
      () => new Promise((resolve) => withLock({ name: 'x' }, () => void setTimeout(() => resolve(withLock({ name: 'x' }, () => 'later')))))`);
    const output = await succeed(startCommand(process.execPath, ['-e', script]).exited);
    expect(output).to.match(/^(LeaseError,me_\w+,\n){3}true\n\[ 1, 2 \]\nlater\n$/);
  });

  it('include a wait for an enclosing run, which "reentrant" avoids', async () => {
    const script = program(`
      () => withLock({ name: 'x' }, () => 'ran'),
      () => withLock({ name: 'x', reentrant: true }, ({ token }) => token == process.env.KUBECTL_LEASE_TOKEN)`);
    const output = await succeed(
      lease(['run', 'x', '--holder=me', '--', process.execPath, '-e', script]),
    );
    expect(output).to.match(/^LeaseError,me_\w+,\ntrue\n$/);
  });
});
