import { expect } from 'chai';
import {
  kubectl,
  lease,
  microTime,
  startLease,
  succeed,
  until,
  useNamespace,
} from '../../support/index.js';
import { read, recordOf, RELEASES, write, type Release } from './stored.js';

const LONG = `long-${'x'.repeat(70)}`;

async function expectExit(line: string, code: number, message = '') {
  const result = await lease(line);
  expect(result.code, `${line}: ${result.stderr}`).to.equal(code);
  expect(result.stderr).to.include(message);
}

function testCommonForms(release: Release) {
  const { recorded, restoreLease, restorePod } = recordOf(release);
  useNamespace({ user: 'alice' });

  it('is listed whole, without its tickets', async () => {
    const names = ['broken', 'held', 'member', 'released', 'slots', 'slots-slot-1'];
    const stored = await Promise.all([restorePod('backed'), ...names.map(restoreLease)]);
    await restoreLease(/^held-ticket-/);

    const lines = (await succeed(lease('list -o wide'))).trim().split('\n');
    const [header, ...rows] = lines.map((line) => line.split(/ {2,}/));
    const columns = ['NAME', 'STATE', 'HOLDER', 'POD', 'REASON', 'TTL', 'TRANSITIONS'];
    const cells = rows.map((row) => columns.map((name) => row[header!.indexOf(name)]).join(' '));
    const holder = (name: string) => recorded('Lease', name).spec.holderIdentity;
    expect(cells).to.deep.equal([
      'backed Live <none> backed <none> 60m 0',
      'broken Live broken-by:admin <none> stuck 60m 2',
      'held Live carol <none> release-4.2 60m 1',
      'member Live member <none> <none> 60m 0',
      'released Free <none> <none> <none> 1s 1',
      `slots Live ${holder('slots')} <none> <none> 60m 0`,
      `slots-slot-1 Live ${holder('slots-slot-1')} <none> <none> 60m 0`,
    ]);
    const { items } = JSON.parse(await succeed(lease('list -o json')));
    for (const [index, { metadata, spec }] of stored.entries()) {
      expect(items[index].spec).to.deep.equal(spec);
      expect(items[index].metadata).to.deep.include(metadata);
    }
  });

  it('keeps a held lock for its holder, who can renew and release it', async () => {
    const before = await restoreLease('held');
    await expectExit('acquire held --holder bob', 75, 'carol');
    await expectExit('renew held --holder carol', 0);
    const after = await read('lease/held');
    expect({ ...after.spec, renewTime: '' }).to.deep.equal({ ...before.spec, renewTime: '' });
    expect(after.metadata.labels).to.include(before.metadata.labels);
    expect(after.metadata.annotations).to.include(before.metadata.annotations);
    await expectExit('release held --holder carol', 0);
    expect((await read('lease/held')).spec.holderIdentity).to.equal('');
  });

  it('gives a released lock to the next holder, and goes on counting', async () => {
    await restoreLease('released');
    await expectExit('acquire released --holder bob', 0);
    const { spec } = await read('lease/released');
    expect(spec).to.include({ holderIdentity: 'bob', leaseTransitions: 2 });
  });

  it('keeps a broken lock from everyone until its ttl has passed', async () => {
    await restoreLease('broken');
    await expectExit('acquire broken --holder carol', 75, 'admin');
    await expectExit('renew broken --holder carol', 75);
  });

  it('counts the holders of its slots', async () => {
    await Promise.all(['slots', 'slots-slot-1'].map(restoreLease));
    await expectExit('run slots --slots 2 --no-wait -- true', 75);
    const holder = recorded('Lease', 'slots').spec.holderIdentity;
    await expectExit(`release slots --holder ${holder}`, 0);
    // The other slot is still held, so the lock cannot be had alone.
    const alone = await lease('run slots --no-wait -- echo ran');
    expect(alone.stdout).to.equal('');
    expect(alone.stderr).to.include('slots');
    const slot = await succeed(
      lease('run slots --slots 2 --no-wait -- printenv KUBECTL_LEASE_SLOT'),
    );
    expect(slot).to.equal('0\n');
  });

  it('counts a member as live, and keeps it from gc', async () => {
    await restoreLease('member');
    await expectExit('wait -l app=agent --for live=1 --timeout 0', 0);
    await expectExit('gc -l app=agent', 0);
    await expectExit('renew member', 0);
  });

  it("renews a pod's Lease, and can save the pod", async () => {
    const before = await restorePod('backed');
    await expectExit('renew pod/backed', 0);
    const after = await read('lease/backed');
    expect(after.metadata.ownerReferences).to.deep.equal(before.metadata.ownerReferences);
    expect(after.metadata.labels).to.include(before.metadata.labels);
    expect(after.spec.leaseDurationSeconds).to.equal(3600);
    await expectExit('keep pod/backed', 0);
    const { uid, annotations } = (await read('pod/backed')).metadata;
    expect(annotations['kubectl-lease.io/armed-by']).to.equal(`${uid} kept`);
    expect((await lease('create pod/backed')).stderr).to.contain('will not be reaped');
  });

  for (const [what, lock, ticketName] of [
    ['a lock', 'held', /^held-ticket-/],
    ['a lock with a long name', LONG, /^long-.*-ticket-/],
  ] as const) {
    it(`keeps the place of a waiter for ${what}`, async () => {
      await restoreLease(lock);
      const ticket = recorded('Lease', ticketName);
      // Nobody keeps renewing it here, and a busy machine must not outlast it.
      ticket.spec.leaseDurationSeconds = 600;
      const arrival = 'kubectl-lease.io/arrival';
      expect(ticket.metadata.annotations[arrival]).to.match(/^\d+$/);
      delete ticket.metadata.annotations[arrival];
      const created = await write('create', ticket);

      const waiter = startLease(`acquire ${lock} --wait --holder bob`);
      await until(async () => (await read('leases -l kubectl-lease.io/ticket')).items.length === 2);
      // After this renewal, only the annotation says that the old ticket came first.
      created.metadata.annotations[arrival] = created.metadata.resourceVersion;
      await write('replace', { ...created, spec: { ...created.spec, renewTime: microTime() } });
      await expectExit(`release ${lock} --holder carol`, 0);

      await expectExit(`acquire ${lock} --holder latecomer`, 75);
      expect(await succeed(lease(`describe ${lock}`))).to.match(/1 +frank .*next\n +2 +bob/);
      expect((await read(`lease/${lock}`)).spec.holderIdentity).to.equal('');
      await succeed(kubectl(`delete lease ${ticket.metadata.name}`));
      await succeed(waiter.exited);
    });
  }
}

/** Owners, records, keys, steps, freezes and pauses, none of which the first release had. */
function testLaterForms(release: Release) {
  const { recorded, restore, restoreLease } = recordOf(release);
  useNamespace({ user: 'alice' });
  const described = async (what: string) =>
    JSON.parse(await succeed(lease(`describe ${what} -o json`)));

  async function restoreOwner() {
    await restoreLease('env');
    await Promise.all([
      restore('ConfigMap', 'owned'),
      restore('ConfigMap', 'saved'),
      restore('Deployment', 'web'),
    ]);
  }

  it("finds an owner's dependents, guards them, and can keep them", async () => {
    await restoreOwner();
    expect((await described('env')).dependents).to.eql(['configmap/owned', 'deployment.apps/web']);
    await expectExit('renew deployment/web', 0);
    await expectExit('adopt env configmap/saved', 1, '--force');
    await expectExit('acquire env --holder bob', 1);
    await expectExit('keep env', 0);
    for (const name of ['configmap/owned', 'deployment/web'])
      expect((await read(name)).metadata.ownerReferences ?? []).to.eql([]);
  });

  it('finds the Lease of one object by the name of the object', async () => {
    const { metadata } = await restoreLease('configmap.alone');
    await restore('ConfigMap', 'alone');
    await expectExit('create configmap/alone --ttl 2h', 0);
    const { items } = await read('leases');
    expect(items).to.have.length(1);
    expect(items[0]).to.nested.include({
      'metadata.uid': metadata.uid,
      'spec.leaseDurationSeconds': 7200,
    });
  });

  it('skips the values of --once that succeeded, and adds to them and to the history', async () => {
    const { metadata } = await restoreLease('migrate');
    expect(await succeed(lease('run migrate --once v1 -- echo ran'))).to.equal('');
    expect(await succeed(lease('run migrate --once v3 --rm -- echo ran'))).to.equal('ran\n');
    const { succeededOnce, recentHolders } = await described('migrate');
    expect(succeededOnce).to.eql(['v3', 'v2', 'v1']);
    const history = JSON.parse(metadata.annotations['kubectl-lease.io/history']);
    expect(history).to.have.length(3);
    expect(recentHolders.slice(1)).to.eql(
      history.map((past: object) => ({ reason: null, ...past })),
    );
  });

  it('finds a lock by its key', async () => {
    await restoreLease(/^preview-/);
    expect(await described('preview --key Feature/X')).to.include({ key: 'Feature/X' });
    await expectExit('acquire preview --key Feature/X --holder bob', 75, 'carol');
    await expectExit('acquire preview --key feature/x --holder bob', 0);
  });

  it('waits for a listed step, before and after its hold was released', async () => {
    await Promise.all(['stepping', 'stopping'].map(restoreLease));
    await expectExit('release stepping --holder job', 0);
    for (const name of ['stepping', 'stopping']) {
      expect((await read(`lease/${name}`)).spec).to.include({
        holderIdentity: 'released-by:job',
        leaseDurationSeconds: 600,
      });
      await expectExit(`acquire ${name} --holder bob`, 75, 'released-by:job');
    }
  });

  it('keeps the callers of every slot out of a freeze', async () => {
    await restoreLease('frozen');
    await expectExit('run frozen --slots 3 --no-wait -- true', 75, 'incident');
  });

  it('gives a Lease that had no duration back without one', async () => {
    await restoreLease('untimed');
    await expectExit('release untimed --holder carol', 0);
    expect((await read('lease/untimed')).spec).to.eql({ leaseTransitions: 1 });
  });

  it('shows a pause, and ends it', async () => {
    await restoreLease('kubectl-lease-pause');
    const status = async () => JSON.parse(await succeed(lease('reaper status -o json')));
    const { holderIdentity: by } = recorded('Lease', 'kubectl-lease-pause').spec;
    const { state, pauses } = await status();
    expect(state).to.equal('paused');
    expect(pauses[0]).to.include({ by, reason: 'maintenance' });
    expect(pauses[0].endsInSeconds).to.be.within(3000, 3610);
    await expectExit('reaper resume', 0);
    expect((await status()).pauses).to.eql([]);
  });
}

for (const release of RELEASES) describe(`what ${release} stored`, () => testCommonForms(release));
for (const release of RELEASES.slice(1))
  describe(`what else ${release} stored`, () => testLaterForms(release));

describe('the lists of clients that c217f45 stored', () => {
  const { restorePod } = recordOf('c217f45');
  useNamespace({ user: 'alice' });
  const clientsIn = ({ metadata }) =>
    Object.keys(JSON.parse(metadata.annotations['kubectl-lease.io/clients']));

  it('keep a pod from the --rm of another heartbeat, and outlast its writes', async () => {
    const before = await restorePod('shared');
    expect(clientsIn(before)).to.have.length(2);
    await expectExit('renew pod/shared', 0);
    await expectExit('heartbeat pod/shared --ttl 1h --rm -- true', 0);
    expect(clientsIn(await read('lease/shared'))).to.have.members(clientsIn(before));
    expect((await read('pod/shared')).metadata).to.not.have.property('deletionTimestamp');
  });

  it('let --rm delete a pod whose last heartbeat ended cleanly', async () => {
    expect(clientsIn(await restorePod('ended'))).to.eql([]);
    await expectExit('heartbeat pod/ended --ttl 1h --rm -- true', 0);
    expect((await read('pods')).items).to.eql([]);
  });
});
