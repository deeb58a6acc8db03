import { expect } from 'chai';
import { Informer } from '../../../shared/kube/informer.js';
import type { KubeObject } from '../../../shared/kube/objects.js';
import { MANAGED_BY_LABEL } from '../../../shared/lease/labels.js';
import type { Lease } from '../../../shared/lease/lease.js';
import {
  afterTest,
  enterSandbox,
  events,
  kubectl,
  leases,
  makeLease,
  makePod,
  microTime,
  pods,
  startLease,
  succeed,
  until,
  useNamespace,
} from '../../support/index.js';
import { expectPods, outlast, ownedBy, POD_BACKED, REAP, untilReaped } from './scene.js';

describe('the main job', () => {
  useNamespace();

  // Its minute passes while the other tests run.
  let terminal: { lease: Lease; pod: KubeObject; goneAfterMs: Promise<number> };
  before('make a KubeSphere-style Lease', async () => {
    await enterSandbox({ labels: REAP });
    const resource = pods();
    const pod = await makePod('terminal');
    const startMs = performance.now();
    const lease = await makeLease('terminal', { renewTime: microTime() }, ownedBy(pod));
    const patience = { timeoutMs: 100_000, intervalMs: 250 };
    const gone = until(async () => !(await resource.find('terminal')), patience);
    terminal = {
      lease,
      pod,
      goneAfterMs: gone.then(
        () => performance.now() - startMs,
        () => Infinity,
      ),
    };
  });

  it('stamps a Lease, keeps its pod while the heartbeat runs, and reaps it within a second of expiry', async () => {
    const pod = await makePod('web');
    const input = 'apiVersion: coordination.k8s.io/v1\nkind: Lease\nmetadata: {name: web}\n';
    const { metadata } = JSON.parse(await succeed(kubectl('create -f - -o json', { input })));
    expect(metadata.labels).to.deep.equal({ ...POD_BACKED, [MANAGED_BY_LABEL]: 'kubectl-lease' });
    expect(metadata.ownerReferences).to.deep.equal(ownedBy(pod).ownerReferences);

    const stop = new AbortController();
    afterTest(() => stop.abort());
    let [renewedMs, goneMs] = [0, 0];
    const onChange = (key: string, pod: unknown) =>
      key.endsWith('/web') && !pod && (goneMs = Date.now());
    const renewals = ({ spec }) => (renewedMs = Date.parse(spec?.renewTime ?? ''));
    void new Informer(pods(), { transform: (pod) => pod, onChange }).run(stop.signal);
    void new Informer(leases(), { name: 'web', transform: renewals }).run(stop.signal);

    const heartbeat = startLease('heartbeat pod/web --ttl 4s');
    await until(async () => (await pods().get('web')).metadata.labels);
    await outlast(6);
    await expectPods('web');

    heartbeat.kill('SIGKILL');
    await until(() => goneMs);
    expect(goneMs - (renewedMs + 4000)).to.be.within(0, 1000);
    const event = await until(async () =>
      (await events()).find(({ involvedObject }) => involvedObject?.uid === pod.metadata.uid),
    );
    expect(event.involvedObject).to.include({ kind: 'Pod', name: 'web' });
    expect(event).to.include({
      reason: 'Reaped',
      message: 'Deleted because its Lease web expired: it was not renewed for 4s',
    });
    await until(async () => !(await leases().find('web')));
  });

  it("collects a member's Lease after a crash, and not before", async () => {
    const member = startLease('heartbeat proxy-1 --ttl 3s --label app=proxy --rm');
    const { metadata } = await until(() => leases().find('proxy-1'));
    await outlast(5);
    expect((await leases().get('proxy-1')).metadata.uid).to.equal(metadata.uid);
    member.kill('SIGKILL');
    await until(async () => !(await leases().find('proxy-1')));
  });

  it('reaps a pod whose Lease is made by another client, once the pod consents', async () => {
    await makePod('web');
    await makeLease('web', { leaseDurationSeconds: 1, renewTime: microTime() });
    await outlast(2);
    await expectPods('web');
    await pods().patch('web', { metadata: { labels: REAP } });
    await untilReaped('web');
  });

  it('takes a KubeSphere-style Lease as it is, and gives it a minute, in a consenting namespace', async () => {
    expect(terminal.lease.spec).to.have.keys('renewTime');
    expect(terminal.lease.metadata).to.deep.include(ownedBy(terminal.pod));
    expect(await terminal.goneAfterMs).to.be.within(60_000, 100_000);
  }).timeout(120_000);
});
