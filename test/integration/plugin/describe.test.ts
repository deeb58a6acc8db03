import { expect } from 'chai';
import { recordEvent } from '../../../shared/kube/events.js';
import {
  LEADER_LEASE,
  POD_BACKED_LABEL,
  REAP_LABEL,
  REASON_ANNOTATION,
} from '../../../shared/lease/labels.js';
import { newTicket } from '../../../shared/lock/rules/tickets.js';
import { PRODUCT } from '../../../shared/product.js';
import {
  admin,
  kubectl,
  leases,
  makeLease,
  makePod,
  microTime,
  namespace,
  pods,
  sleep,
  succeed,
  useNamespace,
} from '../../support/index.js';
import { age, asCarol, exits, makeBackedPod, makeExpired, makeLive } from './scenery.js';

const describeIt = async (args: string) => (await exits(0, `describe ${args}`)).stdout;
const verdict = async (args: string) => (await describeIt(args)).split('\n')[0];

describe('describe', () => {
  useNamespace({ user: 'alice' });

  it('shows the holder, reason, owner, clock, waiters and events', async () => {
    const { uid = '' } = (await makePod('job')).metadata;
    const lock = await makeLive(
      'deploy',
      { renewTime: microTime(-3630) },
      {
        annotations: { [REASON_ANNOTATION]: 'release 4.2' },
        ownerReferences: [{ apiVersion: 'v1', kind: 'Pod', name: 'job', uid }],
      },
    );
    for (const holder of ['zoe', 'amy']) {
      const name = { namespace: namespace(), name: 'deploy' };
      await leases().save(newTicket(name, holder, { holder, ttlSeconds: 15 }, Date.now()));
    }
    await recordEvent(admin(), lock, 'Broken', 'by somebody');
    const text = await succeed(kubectl('lease describe lease/deploy'));
    expect(text).to.match(
      /^lease deploy is held by "bob" \(release 4\.2\), and expires in \w+ unless renewed\n/,
    );
    expect(text).to.match(/^Owner: +Pod\/job$/m);
    expect(text).to.match(/^Holder's clock: +60m behind the API server's$/m);
    expect(text).to.match(/^Waiters:\n.*\n +1 +zoe .*\n +2 +amy /m);
    expect(text).to.match(/^Events:\n.*\n +Broken +\d+s +by somebody$/m);
  });

  it('gives the verdict on a lock that is free, expired, or held for ever', async () => {
    await makeLease('a');
    await makeExpired('b');
    await makeLease('c', { holderIdentity: 'terraform' });
    expect(await verdict('a')).to.equal('lease a is free');
    expect(await verdict('b')).to.equal('lease b is held by "bob", and expired 59m ago');
    expect(await verdict('c')).to.equal('lease c is held by "terraform", and never expires');
  });

  it('says when a pod will be reaped', async () => {
    await makeBackedPod({ [REAP_LABEL]: 'true' });
    expect(await verdict('pod/web')).to.match(/^pod web will be reaped in \w+ unless renewed$/);
  });

  it("follows the Namespace's consent, unless the pod overrides it", async () => {
    const labels = { [REAP_LABEL]: 'evict' };
    await admin().namespaces().patch(namespace(), { metadata: { labels } });
    await makeBackedPod();
    expect(await verdict('web')).to.match(/^pod web will be evicted in/);
    await pods().patch('web', { metadata: { labels: { [REAP_LABEL]: 'false' } } });
    expect(await verdict('web')).to.match(/^pod web will not be reaped, /);
  });

  it('gives a command that consents, and it works', async () => {
    await makeBackedPod();
    const [, command = ''] = /to consent: kubectl (.*)/.exec(await describeIt('po/web')) ?? [];
    await succeed(kubectl(command));
    expect(await verdict('web')).to.match(/^pod web will be reaped/);
  });

  it('gives a pod whose expired Lease has no owner the time that the reaper gives it', async () => {
    await makeExpired('web', {}, { labels: { [POD_BACKED_LABEL]: 'true' } });
    await makePod('web', { labels: { [REAP_LABEL]: 'true' } });
    expect(await verdict('web')).to.match(/^pod web will be reaped in (9m\w*|10m) unless/);
  });

  it('says that a pod is overdue', async function () {
    this.timeout(120_000);
    // A new leader gives everything its ttl again.
    const { spec } = await admin().leases(PRODUCT).get(LEADER_LEASE);
    await sleep(Date.parse(spec.acquireTime) + 62_000 - Date.now());
    await makeBackedPod({ [REAP_LABEL]: 'true' });
    // The reaper goes by how long it has watched, so the pod stays to be described.
    await leases().patch('web', { spec: { leaseDurationSeconds: 60 } });
    await age(await leases().get('web'), 3630);
    expect(await verdict('web')).to.match(
      /^pod web is due to be reaped: the heartbeat of pod web expired 59m ago$/,
    );
  });

  it('says that a pod is gone, or is terminating', async () => {
    await makeLive('gone', {}, { labels: { [POD_BACKED_LABEL]: 'true' } });
    expect(await verdict('gone')).to.equal('pod gone is gone, and this Lease is left over');
    await makeBackedPod();
    await pods().delete(await pods().patch('web', { metadata: { finalizers: ['test.io/hold'] } }));
    expect(await verdict('web')).to.equal('pod web is terminating');
  });

  it('says that the Lease belongs to an earlier pod', async () => {
    const first = await makeBackedPod();
    await leases().patch('web', { metadata: { finalizers: ['test.io/hold'] } });
    await pods().delete(first);
    await makePod('web', { labels: { [REAP_LABEL]: 'true' } });
    expect(await verdict('web')).to.include('belongs to an earlier pod named web');
  });

  it('says what it means for a pod to have no Lease', async () => {
    await makePod('plain');
    await makePod('doomed', { labels: { [REAP_LABEL]: 'true' } });
    const said = async (name: string) => (await exits(1, `describe pod/${name}`)).stderr;
    expect(await said('plain')).to.equal('error: pod plain has no Lease\n');
    expect(await said('doomed')).to.include('unless it gets a heartbeat');
    expect(await said('typo')).to.include('pods "typo" not found');
  });

  it('says that no reaper is running', async () => {
    await makeBackedPod({ [REAP_LABEL]: 'true' });
    const env = { KUBECTL_LEASE_SERVER_NAMESPACE: namespace() };
    expect((await exits(0, 'describe web', { env })).stdout).to.include('no reaper is running');
  });

  it('shows what it can to someone who may only get the Lease', async () => {
    await makeBackedPod();
    const text = await describeIt(`web ${await asCarol({ leases: 'get' })}`);
    expect(text).to.include("you may not read the pod's consent");
    expect(text).to.include('Waiters: <forbidden>\nEvents: <forbidden>\n');
  });
});
