import { expect } from 'chai';
import { GC_LABEL, POD_BACKED_LABEL, REAP_LABEL } from '../../../shared/lease/labels.js';
import {
  kubectl,
  leases,
  makeLease,
  makePod,
  microTime,
  namespace,
  pods,
  succeed,
  until,
  useNamespace,
} from '../../support/index.js';
import {
  expectPods,
  keepRenewing,
  labelNamespace,
  lasting,
  leasedPod,
  outlast,
  ownedBy,
  POD_BACKED,
  REAP,
  replacePod,
  untilReaped,
} from './scene.js';

const GC = { [GC_LABEL]: 'true' };
const YEAR_SECONDS = 365 * 86_400;

describe('the reaper', () => {
  useNamespace();

  it("keeps a pod whose holder's clock is an hour slow, and reaps one renewed next year", async () => {
    await Promise.all([leasedPod('slow', 4), makePod('fast', { labels: REAP })]);
    keepRenewing('slow', -3600);
    await makeLease('fast', { leaseDurationSeconds: 4, renewTime: microTime(YEAR_SECONDS) });
    await outlast(6);
    await expectPods('slow');
  });

  it("never takes another program's released lock for the heartbeat of a pod of its name", async () => {
    await labelNamespace(REAP);
    const names = ['election', 'broken', 'labelled'];
    const held = { holderIdentity: 'operator_123', leaseDurationSeconds: 60 };
    for (const name of names) {
      await makePod(name);
      await makeLease(name, held);
    }
    // Late stamping wants a renewal in a later second than the pod's creation.
    await outlast(1);
    const spec = {
      holderIdentity: '',
      leaseDurationSeconds: 1,
      renewTime: microTime(),
      leaseTransitions: 0,
    };
    await leases().patch('election', { spec });
    await leases().patch('labelled', { spec });
    await pods().patch('labelled', { metadata: { labels: REAP } });
    await succeed(kubectl('lease break broken --now'));
    await outlast(4);
    await expectPods(...names);
    for (const name of names)
      expect((await leases().get(name)).metadata.ownerReferences).to.equal(undefined);
  });

  it('takes nothing early from a Lease with an empty spec, a holder alone, or no duration', async () => {
    const longAgo = microTime(-3600);
    const specs = { empty: {}, holder: { holderIdentity: 'me' }, timed: { renewTime: longAgo } };
    for (const [name, spec] of Object.entries(specs)) {
      await makePod(name, { labels: REAP });
      await makeLease(name, spec);
      await makeLease(`gc-${name}`, spec, { labels: GC });
    }
    await outlast(2);
    await expectPods('empty', 'holder', 'timed');
    const { items } = await leases().list({ labelSelector: GC_LABEL });
    expect(items).to.have.length(3);
  });

  it('keeps the pod when somebody who may write only Leases forges an expired one for it', async () => {
    const pod = await makePod('victim');
    await succeed(kubectl('create role leases --verb=* --resource=leases --context admin'));
    await succeed(
      kubectl('create rolebinding leases --role=leases --user=mallory --context admin'),
    );
    const input = JSON.stringify({
      apiVersion: 'coordination.k8s.io/v1',
      kind: 'Lease',
      metadata: { name: 'victim', labels: { ...POD_BACKED, ...REAP, ...GC }, ...ownedBy(pod) },
      spec: { leaseDurationSeconds: 1, renewTime: microTime(-3600) },
    });
    await until(() =>
      succeed(kubectl(`create -f - --context admin --as mallory -n ${namespace()}`, { input })),
    );
    await outlast(2);
    await expectPods('victim');
  });

  it("lets a pod's own word override its namespace's, and needs a Lease for the namespace's", async () => {
    await labelNamespace(REAP);
    await makePod('no-lease');
    await leasedPod('refuses', 1, { [REAP_LABEL]: 'false' });
    await leasedPod('unclear', 1, { [REAP_LABEL]: 'yes' });
    await leasedPod('silent', 1, {});
    await outlast(2);
    await expectPods('no-lease', 'refuses', 'unclear');
  });

  it('reaps a pod whose Lease has already expired when its namespace consents', async () => {
    await leasedPod('web', 1, {});
    await outlast(2);
    await expectPods('web');
    await labelNamespace(REAP);
    await untilReaped('web');
  });

  it("keeps a recreated pod while its predecessor's expired Lease remains", async () => {
    await labelNamespace(REAP);
    for (const [name, labels] of Object.entries({ 'db-0': REAP, 'db-1': {} })) {
      const old = await makePod(name, { labels: { [REAP_LABEL]: 'false' } });
      // The finalizer keeps Kubernetes from collecting it.
      await makeLease(name, lasting(1), {
        ...ownedBy(old),
        finalizers: ['test.example/keep'],
      } as object);
      await replacePod(name, labels);
    }
    await outlast(2);
    await expectPods('db-0', 'db-1');
    expect(await leases().find('db-0')).not.to.equal(undefined);
  });

  it('gives a running pod its own grace period, and then leaves it to terminate', async () => {
    const spec = { nodeName: 'node', terminationGracePeriodSeconds: 77 };
    await makePod('web', { labels: REAP }, spec);
    await makeLease('web', lasting(1));
    await untilReaped('web');
    expect((await pods().get('web')).metadata).to.include({ deletionGracePeriodSeconds: 77 });
  });

  it('collects an expired Lease labelled gc, and no live, free, unlabelled or pod-backed one', async () => {
    const held = (ttl: number) => ({ ...lasting(ttl), holderIdentity: 'member' });
    await makePod('backed');
    await makeLease('backed', lasting(1), { labels: GC });
    await makeLease('free', { ...lasting(1), holderIdentity: '' }, { labels: GC });
    await makeLease('unlabelled', held(1));
    await makeLease('live', held(3), { labels: GC });
    keepRenewing('live');
    await makeLease('ticket', held(4), { labels: { ...GC, [POD_BACKED_LABEL]: 'false' } });
    await until(async () => !(await leases().find('ticket')));
    const names = (await leases().list({})).items.map(({ metadata }) => metadata.name);
    expect(names).to.have.members(['backed', 'free', 'unlabelled', 'live']);
  });
});
