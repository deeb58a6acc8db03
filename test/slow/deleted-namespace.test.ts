import { expect } from 'chai';
import { makeLive } from '../integration/plugin/scenery.js';
import { cluster, namespace, startLease, useNamespace } from '../support/index.js';

describe('a namespace that is deleted under those who wait in it', () => {
  useNamespace();

  // Their rights go with it, which for a minute looks like an API server that is starting.
  it('gets one warning from each, and then its error', async function () {
    this.timeout(180_000);
    // The finalizer keeps the lock held until the role binding has gone.
    await makeLive('x', {}, { finalizers: ['example.com/test'] });
    const waiters = ['run x -- true', 'wait x --for free --timeout 1h'].map((args) =>
      startLease(args),
    );
    for (const waiter of waiters) await waiter.waitFor('Waiting');
    await cluster().kubectl(['delete', 'namespace', namespace(), '--wait=false']);
    for (const waiter of waiters) {
      const { code, stderr } = await waiter.exited;
      expect(code, stderr).to.equal(1);
      expect(stderr.match(/^Warning: /gm) ?? [], stderr).to.have.length.below(2);
      expect(stderr).to.match(/^error: .*forbidden.*\n$/m);
    }
  });
});
