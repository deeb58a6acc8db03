import { expect } from 'chai';
import { REASON_ANNOTATION, TICKET_LABEL } from '../../../shared/lease/labels.js';
import {
  type CommandOptions,
  deleteLease,
  kubectl,
  leases,
  makeLease,
  microTime,
  sleep,
  startLease,
  startProxy,
  until,
  useNamespace,
} from '../../support/index.js';
import { asCarol, exits, makeExpired, makeLive, renew } from './scenery.js';

async function startWaiting(args: string, options?: CommandOptions) {
  const waiter = startLease(`wait ${args}`, options);
  await waiter.waitFor('Waiting: ');
  return waiter;
}

describe('wait', () => {
  useNamespace({ user: 'alice' });

  const met = {
    live: ['live'],
    stale: ['free', 'expired'],
    released: ['free'],
    missing: ['free', 'deleted'],
  };
  for (const [name, conditions] of Object.entries(met)) {
    it(`finds that a ${name} Lease is ${conditions.join(' and ')}, and nothing else`, async () => {
      await Promise.all([makeLive('live'), makeExpired('stale'), makeLease('released')]);
      for (const condition of ['live', 'free', 'expired', 'deleted']) {
        const code = conditions.includes(condition) ? 0 : 75;
        await exits(code, `wait ${name} --for ${condition} --timeout 0`);
      }
    });
  }

  it('says who holds the Lease and why when it gives up', async () => {
    await makeLive('deploy', {}, { annotations: { [REASON_ANNOTATION]: 'freeze' } });
    for (const timeout of ['0', '300ms']) {
      const { code, stdout, stderr } = await kubectl(`lease wait deploy --timeout ${timeout}`);
      expect({ code, stdout }).to.eql({ code: 75, stdout: '' });
      expect(stderr).to.match(/error: .*held by "bob" \(freeze\), and expires in/);
    }
  });

  it('wakes for a creation, a release and a deletion', async () => {
    const changes = {
      live: () => makeLive('a'),
      free: () => leases().patch('a', { spec: { holderIdentity: '' } }),
      deleted: async () => deleteLease('a'),
    };
    for (const [condition, change] of Object.entries(changes)) {
      const waiter = await startWaiting(`a --for ${condition}`);
      await change();
      const stdout = 'lease.coordination.k8s.io/a condition met\n';
      expect(await waiter.exited).to.include({ code: 0, stdout });
    }
  });

  it('sees a Lease expire whose renewTime is next year', async () => {
    await makeLive('a', { renewTime: microTime(365 * 86_400), leaseDurationSeconds: 1 });
    await exits(0, 'wait a --for expired');
  });

  it('exits 76 when the Lease is deleted before it has expired', async () => {
    const lock = await makeLive('a');
    const waiter = await startWaiting('a --for expired');
    await leases().delete(lock);
    expect((await waiter.exited).code).to.equal(76);
  });

  it('is fooled by neither a slow clock nor a silent watch', async () => {
    await makeLive('a', { renewTime: microTime(-3600), leaseDurationSeconds: 4 });
    let renewing = true;
    const holder = (async () => {
      while (renewing) await renew('a', -3600).then(() => sleep(200));
    })();
    try {
      const proxy = await startProxy({ user: 'alice' });
      const waiter = await startWaiting('a --for expired', proxy);
      await until(() => proxy.silenceOpenWatches());
      proxy.requests.length = 0;
      await until(() => proxy.requests.some(({ status }) => status === 200));
      await sleep(500);
      expect(waiter.running).to.equal(true);
    } finally {
      renewing = false;
      await holder;
    }
  });

  it('counts the live members of a selector, and no tickets', async () => {
    const labels = { app: 'agent' };
    await makeLive('a', {}, { labels });
    await makeExpired('dead', {}, { labels });
    await makeLive('ticket', {}, { labels: { ...labels, [TICKET_LABEL]: 'true' } });
    await makeLive('stranger');
    const waiter = await startWaiting('-l app=agent --for live=2');
    expect(waiter.stderr).to.include('1 of 2 Leases are live');
    await makeLive('b', {}, { labels });
    expect((await waiter.exited).stdout).to.equal('2 of 3 Leases are live: condition met\n');
    const drained = await startWaiting('-l app=agent --for live=0');
    await deleteLease('a');
    await leases().patch('b', { spec: { leaseDurationSeconds: 1 } });
    expect((await drained.exited).code).to.equal(0);
  });

  it('waits on through an outage', async () => {
    const lock = await makeLive('a');
    const proxy = await startProxy({ user: 'alice' });
    const waiter = await startWaiting('a', proxy);
    const outage = proxy.cut();
    proxy.cutConnections();
    await waiter.waitFor('trying again');
    await leases().delete(lock);
    outage.release();
    expect((await waiter.exited).code).to.equal(0);
  });

  it('does not wait the usual 30s for a hung server when its timeout is short', async () => {
    const proxy = await startProxy({ user: 'alice' });
    proxy.stall();
    expect((await exits(75, 'wait a --timeout 1s', proxy)).stderr).to.include('within 5s');
  });

  it('polls for a caller who may get the Lease but not watch it', async () => {
    const lock = await makeLive('a');
    const waiter = await startWaiting(`a ${await asCarol({ leases: 'get' })}`);
    await leases().delete(lock);
    expect((await waiter.exited).code).to.equal(0);
  });
});
