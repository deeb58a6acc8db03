import { expect } from 'chai';
import { PAUSE_LEASE } from '../../../shared/lease/labels.js';
import { leases, projectPath, startProxy, useNamespace } from '../../support/index.js';
import { exits, leaseNames, makeExpired, makeLive, rowsOf } from '../plugin/scenery.js';

const AHEAD_MS = 120_000;

describe('behind a proxy whose Date header runs ahead', () => {
  useNamespace({ user: 'alice' });

  async function fastProxy(localSkewMs = 0) {
    const proxy = await startProxy({ user: 'alice' });
    proxy.clockAheadMs = AHEAD_MS;
    const env = {
      NODE_OPTIONS: `--require ${JSON.stringify(projectPath('test/faults/skewed-clock.cjs'))}`,
      CLOCK_SKEW_MS: String(localSkewMs),
    };
    return Object.assign(proxy, { env });
  }

  for (const localSkewMs of [0, AHEAD_MS]) {
    it(`nothing takes or deletes a live Lease, with this machine ${localSkewMs} ms ahead`, async () => {
      const proxy = await fastProxy(localSkewMs);
      const live = await makeLive('x', { leaseDurationSeconds: 60 });
      await Promise.all([
        exits(75, 'run x --no-wait -- true', proxy),
        exits(75, 'acquire x', proxy),
        exits(75, 'create x', proxy),
        exits(75, 'delete x', proxy),
        exits(75, 'wait x --for free --timeout 0', proxy),
        exits(75, 'wait x --for expired --timeout 1s', proxy),
        exits(0, 'gc --all', proxy),
      ]);
      expect(await leases().get('x')).to.eql(live);
      await exits(0, 'break x', proxy);
      expect((await leases().get('x')).spec?.holderIdentity).to.equal('broken-by:alice');
    });
  }

  it('a Lease that has really expired is still taken at once', async () => {
    await makeExpired('x');
    await exits(0, 'run x --no-wait -- true', await fastProxy());
  });

  it('nothing is shortened where the API server does not tell its own time', async () => {
    const proxy = await fastProxy(AHEAD_MS);
    proxy.answer(({ path }) => path.endsWith('/selfsubjectreviews'), 403);
    const lines = { x: 'create x --ttl', [PAUSE_LEASE]: 'reaper pause --for' };
    for (const [name, line] of Object.entries(lines)) {
      await exits(0, `${line} 60s`);
      await exits(0, `${line} 5s`, proxy);
      expect((await leases().get(name)).spec?.leaseDurationSeconds, line).to.equal(60);
    }
  });

  it('nothing is proven at once where the API server does not tell its own time', async () => {
    const proxy = await fastProxy(AHEAD_MS);
    proxy.answer(({ path }) => path.endsWith('/selfsubjectreviews'), 403);
    await makeLive('x', { leaseDurationSeconds: 60 });
    await exits(75, 'run x --no-wait -- true', proxy);
    await exits(0, 'gc --all', proxy);
    expect(await leaseNames()).to.eql(['x']);
  });

  it('list shows the true state, and doctor blames the proxy', async () => {
    const proxy = await fastProxy();
    await makeLive('x', { leaseDurationSeconds: 60 });
    expect(rowsOf((await exits(0, 'list', proxy)).stdout).x.STATE).to.equal('Live');
    const { stdout } = await exits(0, 'doctor', proxy);
    expect(stdout).to.match(/clock: a proxy's clock is (11\ds|2m\S*) ahead/);
    expect(stdout).to.not.include("this machine's clock is");
  });
});
