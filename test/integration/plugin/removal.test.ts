import { expect } from 'chai';
import { POD_BACKED_LABEL, REAP_LABEL } from '../../../shared/lease/labels.js';
import { blankLease } from '../../../shared/lease/lease.js';
import {
  admin,
  kubectl,
  leases,
  makeLease,
  makePod,
  microTime,
  namespace,
  pods,
  startProxy,
  succeed,
  until,
  useNamespace,
} from '../../support/index.js';
import {
  age,
  exits,
  isNotedKept,
  leaseNames,
  makeBackedPod,
  makeExpired,
  makeLive,
  reapLabelOf,
  renew,
  snapshot,
  writeAsOther,
} from './scenery.js';

/** Renews the Lease after the command has judged it, and before its delete arrives. */
async function renewingJustInTime(name: string, code: number, args: string) {
  const proxy = await startProxy({ user: 'alice' });
  const held = proxy.hold(({ method, path }) => method === 'DELETE' && path.endsWith(`/${name}`));
  const running = exits(code, args, proxy);
  await until(() => held.caught.length);
  const { uid, resourceVersion } = (await leases().get(name)).metadata;
  expect(JSON.parse(held.caught[0]!.body).preconditions).to.eql({ uid, resourceVersion });
  await renew(name);
  held.release();
  return running;
}

describe('keep', () => {
  useNamespace({ user: 'alice' });

  it("withdraws the pod's consent, and only then deletes its Lease", async () => {
    await makePod('web');
    await exits(0, 'create pod/web');
    const before = await snapshot();
    expect((await exits(0, 'keep pod/web --dry-run')).stdout).to.include('(server dry run)');
    expect(await snapshot()).to.eql(before);
    const proxy = await startProxy({ user: 'alice' });
    expect(await succeed(kubectl('lease keep pod/web', proxy))).to.equal('pod/web kept\n');
    const writes = proxy.requests.filter(({ write }) => write);
    expect(writes.map(({ method }) => method)).to.eql(['PATCH', 'DELETE']);
    expect(await isNotedKept('web')).to.equal(true);
    expect(await leaseNames()).to.eql([]);
    await exits(0, 'keep pod/web');
  });

  it("spares a lock that shares the pod's name", async () => {
    await makeLive('web');
    await makePod('web');
    await exits(0, 'keep pod/web');
    expect(await leaseNames()).to.eql(['web']);
  });

  it('exits 76 when the pod is already terminating', async () => {
    await makePod('web', { labels: { [REAP_LABEL]: 'true' } });
    await pods().delete(await pods().patch('web', { metadata: { finalizers: ['test.io/hold'] } }));
    expect((await exits(76, 'keep pod/web')).stderr).to.include('already terminating');
  });

  it('exits 76 when the pod goes between its read and its write', async () => {
    const pod = await makePod('web');
    const proxy = await startProxy({ user: 'alice' });
    const held = proxy.hold(({ write }) => write);
    const keeping = exits(76, 'keep pod/web', proxy);
    await until(() => held.caught.length);
    await pods().delete(pod);
    await makePod('web');
    held.release();
    await keeping;
    expect(await reapLabelOf('web')).to.equal(undefined);
  });
});

describe('delete', () => {
  useNamespace({ user: 'alice' });

  it('deletes free and expired Leases, and live ones only with --force', async () => {
    await makeLease('free');
    await makeExpired('stale');
    await makeLive('live');
    await makeLease('terraform', { holderIdentity: 'run-7' });
    const { stdout, stderr } = await exits(75, 'delete live free terraform stale');
    expect(stdout.match(/(?<=\/)\w+(?= deleted)/g)).to.eql(['free', 'stale']);
    expect(stderr.match(/needs --force/g)).to.have.length(2);
    await succeed(kubectl('lease delete live terraform --force'));
    expect(await leaseNames()).to.eql([]);
  });

  it('reports a missing Lease, unless told to ignore it', async () => {
    expect((await exits(1, 'delete a')).stderr).to.include('lease a does not exist');
    expect(await exits(0, 'delete a --ignore-not-found')).to.include({ stdout: '', stderr: '' });
  });

  it("deletes a pod's Lease, and never the pod", async () => {
    await makeBackedPod();
    await exits(0, 'delete pod/web --force');
    expect(await leaseNames()).to.eql([]);
    expect((await pods().get('web')).metadata).not.to.have.property('deletionTimestamp');
  });

  it('warns that a pod which is labelled for reaping is not saved by it', async () => {
    await makePod('web');
    await exits(0, 'create pod/web');
    expect((await exits(0, 'delete pod/web --force')).stderr).to.include('keep pod/web');
  });

  it('prints what a dry run would delete', async () => {
    await makeExpired('a');
    await makeLease('b');
    const one = await exits(0, 'delete a --dry-run -o json');
    expect(JSON.parse(one.stdout).metadata.name).to.equal('a');
    const both = await exits(0, 'delete a b --dry-run -o json');
    expect(JSON.parse(both.stdout).items).to.have.length(2);
    expect(await leaseNames()).to.eql(['a', 'b']);
  });

  it('spares a Lease that is renewed as it is being deleted', async () => {
    await makeExpired('a');
    await renewingJustInTime('a', 75, 'delete a');
    expect(await leaseNames()).to.eql(['a']);
  });
});

describe('gc', () => {
  useNamespace({ user: 'alice' });

  it('cleans up stale Leases, while a Terraform-style lock and a just-renewed Lease survive', async () => {
    await makeExpired('stale-1');
    await makeExpired('stale-2');
    await makeExpired('just-renewed');
    await makeExpired('pod-backed', {}, { labels: { [POD_BACKED_LABEL]: 'true' } });
    await age(await makeLease('terraform', { holderIdentity: 'run-7' }), 86_400);
    await makeLive('slow-clock', { renewTime: microTime(-86_400) });
    await makeLease('free');
    const { stdout, stderr } = await renewingJustInTime('just-renewed', 0, 'gc --all');
    expect(stdout.match(/(?<=\/).*(?= deleted)/g)).to.eql(['stale-1', 'stale-2']);
    expect(stderr).to.include('just-renewed: it has just changed');
    const survivors = ['free', 'just-renewed', 'pod-backed', 'slow-clock', 'terraform'];
    expect(await leaseNames()).to.eql(survivors);
  });

  it('narrows by selector and age, and widens with --free', async () => {
    const labels = { group: namespace() };
    await makeExpired('unlabelled');
    await makeExpired('hour', {}, { labels });
    await age(await makeLive('week', {}, { labels }), 7 * 86_400);
    await makeLease('free', {}, { labels });
    await makeLease('unstamped-heartbeat', { renewTime: microTime() }, { labels });
    const chosen = async (args: string) => {
      const { stdout } = await exits(0, `gc -l group=${namespace()} ${args} --dry-run -o name`);
      return stdout.match(/(?<=\/).*/g);
    };
    expect(await chosen('')).to.eql(['hour', 'week']);
    expect(await chosen('--older-than 2d --free')).to.eql(['week']);
    expect(await chosen('--free -A --context admin')).to.eql(['free', 'hour', 'week']);
    expect(await leaseNames()).to.have.length(5);
  });

  it("gives another program's Lease twice its duration", async () => {
    for (const [name, seconds] of Object.entries({ recent: 700, old: 1300 })) {
      const spec = { holderIdentity: 'bob', leaseDurationSeconds: 600 };
      await age(await writeAsOther({ ...blankLease(namespace(), name), spec }), seconds);
    }
    expect((await exits(0, 'gc --all')).stderr).to.include('recent: its expiry is not proven');
    expect((await exits(75, 'delete recent')).stderr).to.include('not yet proven');
    expect(await leaseNames()).to.eql(['recent']);
  });

  it('waits out the last seconds of a proof by itself', async () => {
    await age(await makeLive('a'), 601);
    await succeed(kubectl('lease gc --all'));
    expect(await leaseNames()).to.eql([]);
  });
});

describe('in a system namespace', () => {
  useNamespace({ user: 'admin' });

  it("changes another program's Lease only with --force", async () => {
    const [name, where] = [namespace(), 'kube-node-lease'];
    const metadata = { name, labels: { group: name } };
    const spec = { holderIdentity: name, leaseDurationSeconds: 40 };
    const node = await age(await writeAsOther({ metadata, spec }, where), 3600);
    for (const verb of ['create', 'heartbeat', 'delete']) {
      expect((await exits(1, `${verb} ${name} -n ${where}`)).stderr).to.include('needs --force');
    }
    expect((await exits(0, `gc -A -l group=${name}`)).stderr).to.include('system namespace');
    expect(await admin().leases(where).get(name)).to.eql(node);
    await exits(0, `gc -A -l group=${name} --force`);
    expect(await admin().leases(where).find(name)).to.equal(undefined);
  });

  it('needs no --force for a Lease of its own', async () => {
    await exits(0, `create ${namespace()} -n kube-system`);
    const { stderr } = await exits(0, `heartbeat ${namespace()} -n kube-system --rm -- true`);
    expect(stderr).to.include('deleted');
  });
});
