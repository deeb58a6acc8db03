import { expect } from 'chai';
import { REAP_LABEL } from '../../../shared/lease/labels.js';
import {
  admin,
  events,
  kubectl,
  lease,
  leases,
  makeLease,
  makeObject,
  makePod,
  pods,
  startLease,
  startProxy,
  succeed,
  until,
  type Seen,
} from '../../support/index.js';
import {
  isLeaseWatch,
  isPodDelete,
  isPodWatch,
  logsOf,
  metric,
  untilLogged,
  useReplicas,
} from './replicas.js';
import {
  expectPods,
  keepRenewing,
  labelNamespace,
  lasting,
  leasedPod,
  outlast,
  ownedBy,
  REAP,
  replacePod,
  untilReaped,
  useEmptyNamespace,
} from './scene.js';

const reads = (what: string) => (seen: Seen) => seen.method === 'GET' && seen.path.endsWith(what);

describe('the reaper, when things change under it', () => {
  const { launchProxied } = useReplicas();
  useEmptyNamespace();

  it('spares a pod that is recreated, or kept, between its decision and its delete', async () => {
    const { server, proxy } = await launchProxied();
    for (const [name, interfere] of [
      ['db-0', () => replacePod('db-0')],
      ['web', () => succeed(lease('keep pod/web'))],
    ] as const) {
      const held = proxy.hold(isPodDelete);
      await leasedPod(name, 1);
      const request = await until(() => held.caught[0]);
      await interfere();
      held.release();
      expect(await until(() => request.status)).to.equal(409);
    }
    await outlast(1);
    await expectPods('db-0', 'web');
    expect(logsOf(server, 'reaped a pod').map(({ pod }) => pod)).not.to.include.members(['web']);
  });

  it('spares a pod whose heartbeat returns, and ends, while the delete is on its way', async () => {
    const { proxy } = await launchProxied();
    const route = await startProxy();
    const held = proxy.hold(isPodDelete);
    await makePod('web');
    const beating = startLease('heartbeat pod/web --ttl 2s', route);
    await beating.waitFor('Renewing');
    const outage = route.refuseWrites();
    const request = await until(() => held.caught[0]);
    outage.release();
    // The second renewal shows that the first has been answered.
    for (let renewals = 0; renewals < 2; renewals++) {
      const { renewTime } = (await leases().get('web')).spec;
      await until(async () => (await leases().get('web')).spec.renewTime !== renewTime);
    }
    beating.kill();
    await beating.exited;
    held.release();
    expect(await until(() => request.status)).to.equal(409);
  });

  it('spares a pod that is kept while only its namespace consents, with the watches silent', async () => {
    await labelNamespace(REAP);
    const { proxy } = await launchProxied();
    const held = proxy.hold(isPodDelete);
    await leasedPod('web', 1, {});
    const request = await until(() => held.caught[0]);
    proxy.stallWatches();
    await succeed(lease('keep pod/web'));
    held.release();
    expect(await until(() => request.status)).to.equal(409);
    const rereads = proxy.hold(reads('/leases/web'));
    await until(() => rereads.caught[0]);
    proxy.heal();
    await outlast(1);
    await expectPods('web');
  });

  it('spares a pod that is renewed, or loses its consent, just before the fresh read', async () => {
    await labelNamespace(REAP);
    const { proxy } = await launchProxied();
    const held = proxy.hold((seen) => /\/pods\/./.test(seen.path));
    await Promise.all([leasedPod('renewed', 2), leasedPod('withdrawn', 2, {})]);
    await until(() => held.caught.length >= 2);
    proxy.stallWatches();
    await leases().patch('renewed', { spec: lasting(600) });
    await labelNamespace({ [REAP_LABEL]: null });
    held.release();
    await until(() =>
      ['renewed', 'withdrawn'].every(
        (name) => proxy.requests.find(reads(`/leases/${name}`))?.status,
      ),
    );
    proxy.heal();
    await outlast(1);
    await expectPods('renewed', 'withdrawn');
  });

  it('gives a pod its ttl again when a write fails during the fresh read', async () => {
    const { server, proxy } = await launchProxied();
    const held = proxy.holdReply(reads('/leases/web'));
    await leasedPod('web', 2);
    await until(() => held.caught[0]);
    const refused = proxy.answer((seen) => seen.method === 'PUT', 503).times(1);
    await untilLogged(server, 'writes work again: every pod gets its ttl anew');
    held.release();
    await untilReaped('web');
    expect(proxy.requests.find(isPodDelete)!.atMs - refused.caught[0].atMs).to.be.above(2000);
  });

  it('sends a delete once, and reads back to report one whose reply was lost', async () => {
    const { server, proxy } = await launchProxied();
    proxy.dropReply(isPodDelete);
    const { metadata } = await leasedPod('web', 1);
    await until(async () => (await events())[0]);
    const deletes = proxy.requests.filter(isPodDelete).map(({ body }) => JSON.parse(body));
    const { uid, resourceVersion } = metadata;
    expect(deletes).to.deep.equal([{ preconditions: { uid, resourceVersion } }]);
    expect(await metric(server, 'reaps_total')).to.equal(1);
  });

  it('evicts within a disruption budget, and tries again until the budget allows it', async () => {
    const { server, proxy } = await launchProxied();
    await labelNamespace({ [REAP_LABEL]: 'evict' });
    const pod = await makePod('web', { labels: { app: 'web', [REAP_LABEL]: 'evict' } });
    await admin().send({
      method: 'PATCH',
      path: `${pods().path('web')}/status`,
      contentType: 'application/merge-patch+json',
      body: { status: { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] } },
    });
    const budget = {
      apiVersion: 'policy/v1',
      kind: 'PodDisruptionBudget',
      metadata: { name: 'web' },
    };
    const spec = { minAvailable: 1, selector: { matchLabels: { app: 'web' } } };
    await makeObject({ ...budget, spec } as typeof budget);
    await makeLease('web', lasting(1), ownedBy(pod));

    await until(async () => (await metric(server, 'reap_failures_total{cause="blocked"}')) >= 3);
    await expectPods('web');
    await succeed(kubectl(['patch', 'pdb', 'web', '-p', '{"spec":{"minAvailable":0}}']));
    await untilReaped('web');
    expect(
      (await until(async () => (await events()).find(({ reason }) => reason === 'Reaped'))).message,
    ).to.match(/^Evicted/);
    expect(proxy.requests.filter(isPodDelete)).to.deep.equal([]);
  });

  it('never takes a silent watch for a silent holder, and opens the watch again', async () => {
    const { proxy } = await launchProxied({ flags: ['--watch-timeout=3s'] });
    await leasedPod('live', 3);
    keepRenewing('live');
    await outlast(1);
    await until(() => proxy.silenceOpenWatches(isLeaseWatch));
    const stalled = proxy.stallWatches(isLeaseWatch);
    await until(() => stalled.caught[0] && proxy.requests.find(reads('/leases/live')));
    stalled.times(0);
    await outlast(1);
    await expectPods('live');
  });

  it('lists again after a 410 in the stream, and backs off from a watch that keeps dropping', async () => {
    const { proxy } = await launchProxied();
    proxy.silenceOpenWatches(isPodWatch);
    await leasedPod('missed', 1);
    const gone = { kind: 'Status', apiVersion: 'v1', metadata: {}, code: 410, message: 'too old' };
    const body = `${JSON.stringify({ type: 'ERROR', object: gone })}\n`;
    proxy.answer(isPodWatch, 200, { body }).times(1);
    proxy.cutConnections();
    await untilReaped('missed');
    expect(
      proxy.requests.filter(
        ({ path, query }) => path === '/api/v1/pods' && query.get('limit') === '500',
      ),
    ).to.have.length(2);

    const cut = proxy.cut(isLeaseWatch);
    proxy.cutConnections();
    await until(() => cut.caught.length >= 4);
    expect(cut.caught[3].atMs - cut.caught[0].atMs).to.be.above(500);
    cut.release();
    await outlast(1);
  });
});
