import { setMaxListeners } from 'node:events';
import { expect } from 'chai';
import pino from 'pino';
import { createOrRenew } from '../../support/heartbeats.js';
import { acquire } from '../../../shared/lock/acquire.js';
import { withHeartbeat } from '../../support/heartbeats.js';
import { REAP_LABEL } from '../../../shared/lease/labels.js';
import { campaign } from '../../../webhook/controllers/leadership.js';
import { Metrics } from '../../../webhook/metrics.js';
import { Namespaces } from '../../../webhook/cache/namespaces.js';
import { parseOptions } from '../../../webhook/options.js';
import { virtualCluster } from '../../virtual/link.js';

const TTL_MS = 30_000;

/** A leader, and pod web, whose client beats until its link fails. */
async function startReaper() {
  const { clock, server, connect } = virtualCluster();
  const [reaper, user] = [connect(), connect()];
  const { signal } = new AbortController();
  setMaxListeners(0, signal);
  const log = pino({ enabled: false });
  const runtime = {
    client: reaper.client,
    log,
    metrics: new Metrics(),
    options: parseOptions([])!,
  };
  const namespaces = new Namespaces(runtime);
  void namespaces.informer.run(signal);
  void campaign(runtime, namespaces, 'leader', signal);
  const metadata = { name: 'web', labels: { [REAP_LABEL]: 'true' } };
  await clock.settle(user.client.pods('ns').save({ metadata }));
  const spec = { namespace: 'ns', name: 'web', forPod: true, ttlSeconds: TTL_MS / 1000 };
  const first = await clock.settle(createOrRenew(user.client, spec));
  withHeartbeat(user.client, spec, first, {}, (lost) => clock.sleep(Infinity, lost)).catch(
    () => undefined,
  );
  await clock.advance(2 * TTL_MS);
  return {
    clock,
    server,
    reaper: reaper.link,
    user: user.link,
    client: user.client,
    hasPod: () => Boolean(server.get('pods', 'web')),
  };
}

describe("the reaper's loop, on virtual time", () => {
  it("deletes a dead client's pod just after its ttl, and not before", async () => {
    const { clock, server, user, hasPod } = await startReaper();
    user.fault = () => 'refused';
    await clock.advance(100);
    const renewedMs = Date.parse(server.get('leases', 'web').spec.renewTime);
    await clock.advance(renewedMs + TTL_MS - clock.wallMs());
    expect(hasPod()).to.equal(true);
    await clock.advance(500);
    expect(hasPod()).to.equal(false);
  });

  it('gives a pod with no Lease its time again after collecting a lock of its name', async () => {
    const { clock, server, client } = await startReaper();
    const metadata = { name: 'job', labels: { [REAP_LABEL]: 'true' } };
    await clock.settle(client.pods('ns').save({ metadata }));
    await clock.advance(500_000);
    const spec = { holder: 'h', ttlSeconds: 15 };
    await clock.settle(
      acquire(client, { namespace: 'ns', name: 'job', spec, remove: true }, { waitMs: 0 }),
    );
    await clock.advance(590_000);
    expect([server.get('leases', 'job'), server.get('pods', 'job')].map(Boolean)).to.eql([
      false,
      true,
    ]);
    await clock.advance(60_000);
    expect(server.get('pods', 'job')).to.equal(undefined);
  });

  const outages = {
    'an API server that is down': () => 'refused',
    'an API server that hangs': () => 'hang',
    'writes that are refused': ({ method }) => method === 'PUT' && 500,
  };
  for (const [title, fault] of Object.entries(outages)) {
    for (const survives of [true, false]) {
      it(`after three ttls of ${title}, ${survives ? 'keeps a live pod' : 'gives a dead client one more ttl'}`, async () => {
        const { clock, reaper, user, hasPod } = await startReaper();
        reaper.fault = user.fault = fault;
        await clock.advance(3 * TTL_MS);
        reaper.fault = () => undefined;
        if (survives) user.fault = reaper.fault;
        await clock.advance(TTL_MS);
        expect(hasPod()).to.equal(true);
        await clock.advance(3 * TTL_MS);
        expect(hasPod()).to.equal(survives);
      });
    }
  }

  it('takes no silent watch for a silent client', async () => {
    const { clock, reaper, hasPod } = await startReaper();
    reaper.watchesAreSilent = true;
    await clock.advance(10 * TTL_MS);
    expect(hasPod()).to.equal(true);
  });
});
