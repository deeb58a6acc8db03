import { expect } from 'chai';
import { GC_LABEL, KIND_LABEL, REAP_LABEL } from '../../../shared/lease/labels.js';
import {
  admin,
  deleteLease,
  deletePod,
  isAlive,
  kubectl,
  leases,
  makeObject,
  makePod,
  pods,
  startKubectl,
  startLease,
  startProxy,
  succeed,
  until,
  useNamespace,
  words,
  type Args,
  type CommandOptions,
} from '../../support/index.js';
import {
  asCarol,
  exits,
  isNotedKept,
  leaseNames,
  makeLive,
  renewals,
  snapshot,
} from './scenery.js';

const SLEEPER = ['--', 'sh', '-c', 'echo pid=$$; exec sleep 600'];

async function startBeating(args: Args, options?: CommandOptions) {
  const beating = startLease(['heartbeat', '--interval', '200ms', ...words(args)], options);
  const [, pid] = await beating.waitFor(/Renewing|pid=(\d+)/);
  return Object.assign(beating, { commandPid: Number(pid) });
}

/** A delete with no precondition, which a renewal cannot get in the way of. */
const deleteLease = (name: string) => admin().send({ method: 'DELETE', path: leases().path(name) });

describe('heartbeat', () => {
  useNamespace({ user: 'alice' });

  it('follows an owner that was replaced, and exits 76 once the owner is gone', async () => {
    const map = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'seed' } };
    await makeObject(map);
    const beating = await startBeating('a --owner configmap/seed');
    beating.kill('SIGSTOP');
    await succeed(kubectl('delete configmap seed'));
    const { uid } = (await makeObject(map)).metadata;
    beating.kill('SIGCONT');
    await until(async () => (await leases().get('a')).metadata.ownerReferences?.[0].uid === uid);
    await succeed(kubectl('delete configmap seed'));
    const { code, stderr } = await beating.exited;
    expect(code).to.equal(76);
    expect(stderr).to.include("the Lease's owner, ConfigMap seed, is gone");
  });

  it('renews through kubectl until it is stopped, and leaves the Lease', async () => {
    const beating = startKubectl('lease heartbeat a --ttl 1s');
    await renewals('a', 2);
    beating.kill('SIGTERM');
    expect(await beating.exited).to.include({ code: 0, stdout: '' });
    expect((await leases().get('a')).spec).to.include({ leaseDurationSeconds: 1 });
  });

  it('takes its pace from the stored duration', async () => {
    await makeLive('short', { holderIdentity: 'short', leaseDurationSeconds: 1 });
    startLease('heartbeat short');
    await renewals('short', 3);
    await makeLive('long', { holderIdentity: 'long', leaseDurationSeconds: 3600 });
    await exits(0, 'heartbeat long --interval 10m -- true');
    await exits(2, 'heartbeat long --interval 2h -- true');
  });

  it("puts back its labels and a missing Lease, and keeps others' labels", async () => {
    await startBeating('a --ttl 90s --label app=agent');
    await leases().patch('a', { metadata: { labels: { app: null, theirs: '1' } } });
    await until(async () => (await leases().get('a')).metadata.labels?.app);
    const ours = { [KIND_LABEL]: 'member', app: 'agent' };
    expect((await leases().get('a')).metadata.labels).to.eql({ ...ours, theirs: '1' });
    await deleteLease('a');
    const { metadata, spec } = await until(() => leases().find('a'));
    expect(metadata.labels).to.eql(ours);
    expect(spec).to.include({ holderIdentity: 'a', leaseDurationSeconds: 90 });
  });

  it('rides out each kind of outage, for longer than its ttl, and never stops CMD', async () => {
    const proxy = await startProxy({ user: 'alice' });
    const beating = await startBeating(['a', '--ttl', '1s', ...SLEEPER], proxy);
    for (const fault of [() => proxy.cut(), () => proxy.refuseWrites()]) {
      const rule = fault();
      await until(() => rule.caught.length >= 8);
      rule.release();
      await renewals('a', 2);
    }
    // Never released: the heartbeat must get past requests that hang for good.
    const stalled = proxy.stall().times(2);
    await until(() => stalled.caught.length === 2);
    await renewals('a');
    expect(isAlive(beating.commandPid)).to.equal(true);
    expect(beating.stderr.match(/injected 503/g)).to.have.length(1);
    expect(beating.stderr).to.include('Renewed lease a again.');
  });

  it('ends on a signal while its first request hangs', async () => {
    const proxy = await startProxy({ user: 'alice' });
    const stalled = proxy.stall();
    const beating = startLease('heartbeat a --request-timeout 0', proxy);
    await until(() => stalled.caught.length);
    beating.kill('SIGTERM');
    expect((await beating.exited).code).to.equal(143);
  });

  it("gives CMD its input and arguments, and ends with CMD's code", async () => {
    const command = ['sh', '-c', 'cat; echo "$@"; exit 7', 'sh', '1.10', '--help'];
    const result = await exits(7, ['heartbeat', 'a', '--', ...command], { input: 'in ' });
    expect(result).to.include({ stdout: 'in 1.10 --help\n', stderr: '' });
    await exits(127, 'heartbeat a --rm -- no-such-program');
    expect(await leaseNames()).to.eql([]);
  });

  it('does not start CMD when another holder has the Lease', async () => {
    await makeLive('a');
    expect((await exits(75, 'heartbeat a --rm -- echo ran')).stdout).to.equal('');
    expect(await leaseNames()).to.eql(['a']);
  });

  it('stops CMD and exits 76 when another holder takes the Lease, which --rm spares', async () => {
    const beating = await startBeating(['a', '--rm', ...SLEEPER]);
    await leases().patch('a', { spec: { holderIdentity: 'bob' } });
    const stderr = 'error: lease a is now held by "bob"\n';
    expect(await beating.exited).to.include({ code: 76, stderr });
    expect(isAlive(beating.commandPid)).to.equal(false);
    expect((await leases().get('a')).spec?.holderIdentity).to.equal('bob');
  });

  it('counts members by label, as they leave with --rm or crash', async () => {
    const [leaver, crasher] = await Promise.all([
      startBeating('leaver --label app=agent --rm'),
      startBeating('crasher --label app=agent --rm --ttl 600s'),
      startBeating('stayer --label app=agent --rm'),
    ]);
    await exits(0, 'wait -l app=agent --for live=3 --timeout 0');
    leaver.kill('SIGINT');
    expect((await leaver.exited).code).to.equal(0);
    crasher.kill('SIGKILL');
    await crasher.exited;
    expect(await leaseNames()).to.eql(['crasher', 'stayer']);
    const left = await leases().patch('crasher', { spec: { leaseDurationSeconds: 1 } });
    expect(left.metadata.labels).to.include({ [GC_LABEL]: 'true' });
    await until(async () => !(await leases().find('crasher')));
    const live = await succeed(kubectl('lease list -l app=agent --state Live -o name'));
    expect(live).to.equal('lease.coordination.k8s.io/stayer\n');
  });

  describe('for a pod', () => {
    it('shares the Lease with another heartbeat, and --rm leaves the pod to it', async () => {
      await makePod('web');
      const first = await startBeating('pod/web --ttl 600s');
      const second = await startBeating('pod/web --ttl 5s --rm --context bob');
      await renewals('web', 6);
      expect((await leases().get('web')).spec?.leaseDurationSeconds).to.equal(600);
      second.kill();
      expect((await second.exited).code).to.equal(0);
      expect(second.stderr).to.include('pod/web stays, since another heartbeat is running on it');
      await renewals('web', 2);
      first.kill();
      expect((await first.exited).code).to.equal(0);
      expect(first.stderr).to.not.include('Warning');
      await exits(0, 'heartbeat pod/web --rm -- true');
      expect(await pods().find('web')).to.equal(undefined);
    });

    it('notices between renewals that the pod is gone, and stops CMD', async () => {
      await makePod('web');
      const beating = await startBeating(['pod/web', '--ttl=1h', '--interval=20m', ...SLEEPER]);
      await deletePod('web');
      expect((await beating.exited).code).to.equal(76);
      expect(isAlive(beating.commandPid)).to.equal(false);
    });

    it('never adopts or removes a pod that replaced its own', async () => {
      await makePod('web');
      const proxy = await startProxy({ user: 'alice' });
      const beating = await startBeating('pod/web --rm', proxy);
      const outage = proxy.stall();
      await until(() => outage.caught.some(({ write }) => write));
      await deletePod('web');
      await makePod('web');
      await until(async () => !(await leases().find('web')));
      const before = await snapshot();
      outage.release();
      expect((await beating.exited).code).to.equal(76);
      expect(beating.stderr).to.match(/error: pod web (was replaced|is gone)/);
      expect(await snapshot()).to.eql(before);
    });

    it('renews while the request that labels the pod goes unanswered', async () => {
      await makePod('web');
      const proxy = await startProxy({ user: 'alice' });
      const labelling = proxy.stall(({ method }) => method === 'PATCH');
      startLease('heartbeat pod/web --ttl 1s --request-timeout 0', proxy);
      await until(() => labelling.caught.length);
      await renewals('web', 2);
    });

    it('respects keep: it neither relabels the pod nor removes it', async () => {
      await makePod('web');
      const beating = await startBeating('pod/web --rm');
      await exits(0, 'keep pod/web --context bob');
      await renewals('web', 2);
      beating.kill();
      expect((await beating.exited).stderr).to.include('pod/web kept');
      expect(await isNotedKept('web')).to.equal(true);
    });

    it('works for a caller with no rights to pods, and still learns that the pod is gone', async () => {
      await makePod('web', { labels: { [REAP_LABEL]: 'true' } });
      const carol = await asCarol({ leases: 'get create update' });
      expect((await exits(1, `heartbeat pod/web --rm ${carol}`)).stderr).to.include('cannot get');
      const beating = await startBeating(`pod/web --interval 1s ${carol}`);
      await deleteLease('web');
      await renewals('web');
      await deletePod('web');
      expect((await beating.exited).code).to.equal(76);
    });
  });
});
