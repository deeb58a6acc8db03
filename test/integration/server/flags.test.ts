import { expect } from 'chai';
import { GC_LABEL, LEADER_LEASE, POD_BACKED_LABEL } from '../../../shared/lease/labels.js';
import { reasonOf } from '../../../shared/lease/state.js';
import { reportOf } from '../../../shared/reaping/report.js';
import { PRODUCT } from '../../../shared/product.js';
import {
  admin,
  events,
  leases,
  makeLease,
  makePod,
  namespace,
  pods,
  projectPath,
  run,
  until,
} from '../../support/index.js';
import { isPodDelete, logsOf, metric, untilLogged, useReplicas } from './replicas.js';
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
  untilReaped,
  useEmptyNamespace,
} from './scene.js';

const held = (ttl: number) => ({ ...lasting(ttl), holderIdentity: 'member' });
const isStamped = async (name: string) => (await leases().get(name)).metadata.ownerReferences;

describe('the server, as it is configured', () => {
  const { own, launchLeader, launchProxied } = useReplicas();
  useEmptyNamespace();

  it('stamps a Lease that the webhook missed, only with consent and a renewal since its pod was made', async () => {
    await launchLeader({ flags: ['--stamp-label=team=a'] });
    await makeLease('older', lasting(1));
    await makePod('older', { labels: REAP });
    await makePod('unwilling');
    const pod = await makePod('web', { labels: REAP });
    const stops = [];
    for (const name of ['unwilling', 'web']) {
      expect((await makeLease(name, lasting(3))).metadata).not.to.have.property('labels');
      stops.push(keepRenewing(name));
    }
    await until(() => isStamped('web'));
    const { metadata } = await leases().get('web');
    expect(metadata).to.deep.include(ownedBy(pod));
    expect(metadata.labels).to.include({ ...POD_BACKED, team: 'a' });
    await stops[1]();
    await untilReaped('web');
    expect([await isStamped('older'), await isStamped('unwilling')]).to.deep.equal([
      undefined,
      undefined,
    ]);
    await labelNamespace(REAP);
    await until(() => isStamped('unwilling'));
    await expectPods('older', 'unwilling');
  });

  it('does not try a stamp that the fence would refuse, and still takes that Lease for a heartbeat', async () => {
    const server = await launchLeader({ flags: ['--missing-lease-grace=2s'] });
    await until(async () => reportOf(await admin().leases(PRODUCT).get(LEADER_LEASE))?.fenced);
    await makePod('web', { labels: REAP });
    await makeLease('web', held(1));
    keepRenewing('web');
    await outlast(3);
    await expectPods('web');
    expect(await isStamped('web')).to.equal(undefined);
    expect(logsOf(server, 'could not stamp')).to.eql([]);
    await labelNamespace(REAP);
    await until(() => isStamped('web'));
  });

  it('reaps a labelled pod with no heartbeat after the grace, and spares one with any renewed Lease', async () => {
    await labelNamespace(REAP);
    await makePod('unlabelled');
    await makeLease('lock', held(3), { labels: { [POD_BACKED_LABEL]: 'false' } });
    await makeLease('forgetful', lasting(3));
    const stops = [
      keepRenewing('lock'),
      keepRenewing('forgetful', 0, { labels: null, ownerReferences: null }),
    ];
    const server = await launchLeader({ flags: ['--missing-lease-grace=3s'] });
    const startMs = performance.now();
    for (const name of ['lock', 'forgetful', 'bare']) await makePod(name, { labels: REAP });
    await untilReaped('bare');
    expect(performance.now() - startMs).to.be.above(3000);
    expect((await until(async () => (await events())[0])).message).to.match(/no heartbeat for 3s/);
    await outlast(4);
    await expectPods('unlabelled', 'lock', 'forgetful');
    expect(await metric(server, 'late_stamps_total')).to.equal(1);

    await Promise.all(stops.map((stop) => stop()));
    await untilReaped('lock', 'forgetful');
    await until(async () => (await metric(server, 'reaps_total{reason="missing-lease"')) === 3);
    await expectPods('unlabelled');
  });

  it('deletes nothing in --dry-run, and reports once what it would', async () => {
    const { server, proxy } = await launchProxied({ flags: ['--dry-run'] });
    expect(reasonOf(await admin().leases(PRODUCT).get(LEADER_LEASE))).to.equal('dry run');
    await makeLease('member', held(1), { labels: { [GC_LABEL]: 'true' } });
    await Promise.all([leasedPod('web', 1), leasedPod('later', 3), leasedPod('live', 600)]);
    await untilLogged(server, 'would reap a pod, but this is a dry run', 2);

    const reports = logsOf(server).filter(({ msg }) => String(msg).startsWith('would'));
    expect(reports.map(({ pod, lease }) => pod ?? lease)).to.have.members([
      'member',
      'web',
      'later',
    ]);
    expect(await metric(server, 'reaps_total{reason="expired",action="dry-run"}')).to.equal(2);
    await expectPods('web', 'later', 'live');
    await until(async () => (await events()).length >= 3);
    expect(
      (await events()).map(({ involvedObject, reason }) => `${involvedObject?.name} ${reason}`),
    ).to.have.members(['member ReapDryRun', 'web ReapDryRun', 'later ReapDryRun']);
    const writes = proxy.requests.filter(({ write, path }) => write && path.includes(namespace()));
    expect(writes.filter(({ path }) => !path.endsWith('/events'))).to.deep.equal([]);
  });

  it('keeps to --max-reaps-per-second, and spares a pod that is renewed while it waits its turn', async () => {
    const names = ['a', 'b', 'c', 'd', 'e'];
    for (const name of names) await leasedPod(name, 1);
    await leasedPod('renewed', 2);
    const { proxy } = await launchProxied({ flags: ['--max-reaps-per-second=2'] });
    await until(() => proxy.requests.filter(isPodDelete).length >= 3);
    await leases().patch('renewed', { spec: lasting(600) });
    await untilReaped(...names);
    await outlast(1);
    await expectPods('renewed');
    const leadMs = proxy.requests.find(
      ({ write, path }) => write && path.includes('/leases'),
    )!.atMs;
    // One ttl of hold, and then two full seconds before the fifth may start.
    expect(proxy.requests.filter(isPodDelete)[4].atMs - leadMs).to.be.above(3000);
  });

  it('collects by --gc-selector, and stops a pod within --grace-period', async () => {
    const value = "variables.labels[?'app'].orValue('') == 'proxy'";
    const patch = JSON.stringify([{ op: 'replace', path: '/spec/variables/1/expression', value }]);
    const policy = 'validatingadmissionpolicy/kubectl-lease-server';
    await own.plane.kubectl(['patch', policy, '--type=json', '--patch', patch]);
    await launchLeader({ flags: ['--gc-selector=app in (proxy)', '--grace-period=3s'] });
    await makeLease('other', held(1), { labels: { app: 'other' } });
    await makeLease('proxy', held(2), { labels: { app: 'proxy' } });
    await makeLease(
      'web',
      lasting(1),
      ownedBy(await makePod('web', { labels: REAP }, { nodeName: 'node' })),
    );
    await untilReaped('web');
    expect((await pods().get('web')).metadata).to.include({ deletionGracePeriodSeconds: 3 });
    await until(async () => !(await leases().find('proxy')));
    expect(await leases().find('other')).not.to.equal(undefined);
  });

  it('makes no request for a healthy pod, and reports what it watches, holds and reaps', async () => {
    const { server, proxy } = await launchProxied();
    await leasedPod('live', 3);
    keepRenewing('live');
    await leasedPod('unwilling', 1, {});
    await outlast(4);
    await until(async () => (await metric(server, 'pods_watched')) === 1);
    expect(proxy.requests.filter(({ path }) => /\/(live|unwilling)$/.test(path))).to.deep.equal([]);
    for (const name of [
      'leader',
      'reaps_total{reason="expired",action="delete"}',
      'reap_lag_seconds_count',
    ]) {
      expect(await metric(server, name), name).to.equal(1);
    }
    expect(logsOf(server, 'reaped a pod')[0]).to.include({
      level: 'info',
      namespace: namespace(),
      reason: 'expired',
    });
    const refusal = proxy.refuseWrites();
    await until(async () => (await metric(server, 'reaping_held')) === 1);
    refusal.release();
    await until(async () => (await metric(server, 'reaping_held')) === 0);
    expect(await metric(server, 'reaping_holds_total')).to.be.above(0);
  });

  it('refuses a bad flag or file with one line', async () => {
    const base = [projectPath('dist/webhook.cjs'), `--kubeconfig=${own.plane.kubeconfig}`];
    const local = ['--host=127.0.0.1', '--port=0', '--metrics-port=0'];
    for (const [flags, code, message] of [
      [['--dryrun'], 2, /Unknown argument: dryrun/],
      [['--gc-selector=a in'], 2, /--gc-selector: invalid selector/],
      [['--namespace=typo'], 2, /--namespace: there is no namespace typo/],
      [['--kubeconfig=/no/such/file'], 1, /\/no\/such\/file/],
      [['--tls-cert=/no/such/file', '--tls-key=/no/such/file'], 1, /cannot use --tls-cert/],
    ] as const) {
      const result = await run(process.execPath, [...base, ...local, ...flags]);
      expect(result.stderr)
        .to.match(/^kubectl-lease: .*\n$/)
        .and.match(message);
      expect(result.code).to.equal(code);
    }
  });
});
