import { expect } from 'chai';
import { Exit } from '../../../shared/heartbeat/exit.js';
import { released } from '../../../shared/lease/transitions.js';
import { createOrRenew, withHeartbeat } from '../../support/heartbeats.js';
import { virtualCluster } from '../../virtual/link.js';

const TTL_MS = 6000;

async function startBeating(forPod: boolean) {
  const { clock, server, connect } = virtualCluster();
  const { client, link } = connect();
  const other = connect().client;
  const spec = { namespace: 'ns', name: 'web', forPod, ttlSeconds: TTL_MS / 1000 };
  await clock.settle(other.pods('ns').save({ metadata: { name: 'web' } }));
  const first = await clock.settle(createOrRenew(client, spec));
  const state = { outcome: 'beating' };
  withHeartbeat(client, spec, first, {}, (signal) => clock.sleep(Infinity, signal)).catch(
    (error) => (state.outcome = error.message),
  );
  const silentMs = () => clock.wallMs() - Date.parse(server.get('leases', 'web').spec.renewTime);
  return { clock, server, link, other, state, silentMs };
}

describe('a heartbeat, on virtual time', () => {
  it('writes three times in a ttl, and reads nothing', async () => {
    const { clock, link } = await startBeating(false);
    link.requests.length = 0;
    await clock.advance(10 * TTL_MS);
    expect(link.requests.map(({ method }) => method)).to.eql(Array(30).fill('PUT'));
  });

  it('finds out within half its ttl what became of a first write whose reply is lost', async () => {
    const { clock, connect } = virtualCluster();
    const { client, link } = connect();
    link.fault = ({ method }) => method === 'POST' && 'lose-reply';
    const spec = { namespace: 'ns', name: 'web', forPod: false, ttlSeconds: 10 };
    await clock.settle(createOrRenew(client, spec));
    expect(clock.monotonicMs()).to.be.within(5000, 5500);
  });

  it('waits half its ttl for the reply to its last renewal', async () => {
    const { clock, connect } = virtualCluster();
    const { client, link } = connect();
    const spec = { namespace: 'ns', name: 'web', ttlSeconds: 4, clientId: 'a' };
    const { lease, subject } = await clock.settle(createOrRenew(client, spec));
    link.fault = ({ method }) => method === 'PUT' && 'lose-reply';
    const exit = new Exit(client, { lease }, subject.terms, lease);
    expect(await clock.settle(exit.leave())).to.equal('left');
    expect(clock.monotonicMs()).to.be.within(2000, 2500);
  });

  for (const fault of ['hang', 'refused', 'lose-reply', 401, 403, 429, 503] as const) {
    it(`renews within a third of its ttl after ten minutes of ${fault}`, async () => {
      const { clock, link, state, silentMs } = await startBeating(true);
      link.fault = () => fault;
      await clock.advance(600_000);
      link.fault = () => undefined;
      await clock.advance(TTL_MS / 3);
      expect(silentMs()).to.be.below(TTL_MS / 3 + 100);
      expect(state.outcome).to.equal('beating');
    });
  }

  const changes = {
    'its pod is deleted': ({ other, server }) => other.pods('ns').delete(server.get('pods', 'web')),
    'its Lease is deleted': ({ other, server }) =>
      other.leases('ns').delete(server.get('leases', 'web')),
    'its Lease is released': ({ other, server }) =>
      other.leases('ns').save(released(server.get('leases', 'web'), 0)),
  };
  const cases = [
    [true, 'its pod is deleted', false, 'pod web is gone'],
    [true, 'its pod is deleted', true, 'pod web is gone'],
    [true, 'its Lease is deleted', false, 'beating'],
    [false, 'its Lease is deleted', false, 'beating'],
    [false, 'its Lease is released', false, 'lease web was released'],
  ] as const;
  for (const [forPod, change, isSilent, outcome] of cases) {
    it(`for a ${forPod ? 'pod' : 'member'}${isSilent ? ', with a silent watch,' : ''} says "${outcome}" when ${change}`, async () => {
      const world = await startBeating(forPod);
      world.link.watchesAreSilent = isSilent;
      await world.clock.settle(changes[change](world));
      await world.clock.advance(TTL_MS / 2);
      expect(world.state.outcome).to.equal(outcome);
      if (outcome === 'beating') expect(world.silentMs()).to.be.below(TTL_MS / 2);
    });
  }
});
