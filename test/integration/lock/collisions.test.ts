// Where two features meet on one Lease.

import { expect } from 'chai';
import {
  GC_LABEL,
  POD_BACKED_LABEL,
  REAP_LABEL,
  SLOTS_ANNOTATION,
} from '../../../shared/lease/labels.js';
import { newTicket } from '../../../shared/lock/rules/tickets.js';
import {
  isAlive,
  kubectl,
  leases,
  makeObject,
  makePod,
  microTime,
  namespace,
  startLease,
  startProxy,
  succeed,
  until,
  useNamespace,
} from '../../support/index.js';
import { create, manifest, ownersOf, owningSecrets } from '../plugin/environments.js';
import { age, exits, leaseNames, makeLive, renewals, snapshot } from '../plugin/scenery.js';
import { holderOf, sh, startHolder, untilQueued } from './holders.js';

const LOCK = { labels: { [POD_BACKED_LABEL]: 'false' } };

/** A run is killed in slot 1 of 2, which then expires. Returns the variables that its script has. */
async function abandonSecondSlot() {
  const first = await startHolder('x --slots 2');
  const second = await startHolder(
    'x --slots 2 --ttl 60s',
    'echo "holds=$KUBECTL_LEASE_HOLDS"; echo up $$; read line',
  );
  second.kill('SIGKILL');
  await Promise.all([first.finish(), second.exited]);
  await age(await leases().get('x-slot-1'), 3600);
  return { KUBECTL_LEASE_HOLDS: /holds=(.*)/.exec(second.stdout)![1] };
}

describe('heartbeat on a lock', () => {
  useNamespace({ user: 'alice' });

  it('ends the hold with --rm as release does, so a waiter starts only after the step', async () => {
    const env = { KUBECTL_LEASE_HOLDER: 'h' };
    await exits(0, 'acquire x', { env });
    const step = await startHolder(
      'x --reentrant',
      'trap "sleep 1; exit" TERM; echo up $$; read line',
      { env },
    );
    const waiter = startLease([
      'run',
      'x',
      ...sh(`kill -0 ${step.pids[0]} 2>/dev/null && echo overlap; true`),
    ]);
    await untilQueued(1);
    expect((await exits(0, 'heartbeat x --rm -- true', { env })).stderr).to.include('x released');
    expect(await succeed(waiter.exited)).to.equal('');
    expect((await step.exited).code).to.equal(76);
    expect(isAlive(step.pids[0])).to.equal(false);
  });

  it('leaves a record of --once, and does not offer it for collection', async () => {
    await exits(0, 'run m --once v -- true');
    await exits(0, 'heartbeat m --rm -- true');
    expect((await leases().get('m')).metadata.labels).to.not.have.property(GC_LABEL);
    expect((await exits(0, 'run m --once v -- echo again')).stdout).to.equal('');
  });

  it('does not give a new hold the slots of one that has just ended', async () => {
    await exits(0, 'acquire x --slots 2 --holder h');
    const proxy = await startProxy({ user: 'alice' });
    const held = proxy.hold(({ write }) => write).times(1);
    const creating = exits(0, 'create x --holder h', proxy);
    await until(() => held.caught.length);
    await exits(0, 'release x --holder h');
    held.release();
    await creating;
    expect((await exits(1, 'run x --slots 2 -- true')).stderr).to.include('with 1 slot(s)');
  });

  it('does not take it past a waiter, or past another slot', async () => {
    await exits(0, 'run q -- true');
    await leases().save(
      newTicket(
        { namespace: namespace(), name: 'q' },
        'a',
        { holder: 'w', ttlSeconds: 15 },
        Date.now(),
      ),
    );
    expect((await exits(75, 'heartbeat q --holder h -- true')).stderr).to.include(
      '1 earlier waiter',
    );
    const first = await startHolder('x --slots 2');
    await startHolder('x --slots 2');
    await first.finish();
    expect((await exits(1, 'heartbeat x --holder h -- true')).stderr).to.include('2 slot(s)');
    await exits(0, 'delete x');
    expect((await exits(1, 'create x --holder h')).stderr).to.include('2 slot(s)');
    expect((await exits(1, 'run x-slot-1 -- true')).stderr).to.include('one slot of another lock');
  });
});

describe("a dead run's step", () => {
  useNamespace({ user: 'alice' });

  it('does not revive its slot under a freeze, or beside a run with one slot', async () => {
    const env = await abandonSecondSlot();
    const step = 'run x --slots 2 --reentrant --no-wait -- echo ran';
    await exits(0, 'acquire x --next --holder freeze');
    const before = await snapshot();
    expect((await exits(75, step, { env })).stderr).to.include('held by "freeze"');
    expect(await snapshot()).to.eql(before);
    await exits(0, 'release x --holder freeze');
    const plain = await startHolder('x');
    expect((await exits(1, step, { env })).stderr).to.include('in use with 1 slot(s)');
    await plain.finish();
    expect((await exits(0, step, { env })).stdout).to.equal('ran\n');
  });
});

describe('run --once', () => {
  useNamespace({ user: 'alice' });

  it('is not skipped for the success of a lock that has since become one of its slots', async () => {
    await exits(0, 'run x-slot-1 --once v -- true');
    const first = await startHolder('x --slots 2');
    await exits(0, 'run x --slots 2 -- true');
    await first.finish();
    expect((await exits(0, 'run x --once v -- echo ran')).stdout).to.equal('ran\n');
  });

  it('records no success for work that was told to stop, though it exits 0', async () => {
    const first = await startHolder('m --once v', 'trap "exit 0" TERM; echo up $$; read line');
    first.kill('SIGTERM');
    expect((await first.exited).stderr).to.include('"v" is not recorded');
    expect((await exits(0, 'run m --once v -- echo again')).stdout).to.equal('again\n');
  });
});

describe('a command that works on the objects of a Lease', () => {
  useNamespace({ user: 'alice' });

  for (const [line, owners] of [
    ['keep env', []],
    ['adopt env secret/b', ['env']],
    ['create secret/b --ttl 3s', ['secret.b']],
  ] as const) {
    it(`renews it for as long as "${line}" takes`, async () => {
      await Promise.all([owningSecrets('env', '1h', 'a'), create(manifest('Secret', 'b'))]);
      const proxy = await startProxy();
      const slow = proxy.hold(({ method, query }) => method === 'PATCH' && !query.has('dryRun'));
      await leases().patch('env', { spec: { leaseDurationSeconds: 8, renewTime: microTime() } });
      const working = exits(0, line, proxy);
      await until(() => slow.caught.length);
      await renewals(owners[0] ?? 'env');
      slow.release();
      await working;
      expect(await ownersOf(owners.length ? 'secret/b' : 'secret/a')).to.eql(owners);
    });
  }
});

describe('a Lease that was edited by hand', () => {
  useNamespace({ user: 'alice' });

  it('is named if its number of slots cannot be read, and can still be released and taken', async () => {
    await makeLive('x', {}, { ...LOCK, annotations: { [SLOTS_ANNOTATION]: 'abc' } });
    const { stderr } = await exits(1, 'run x -- true');
    expect(stderr).to.include(`lease ${namespace()}/x`).and.include('"abc" is no number of slots');
    expect((await exits(0, 'describe x')).stdout).to.not.match(/NaN|Slots \(0\)/);
    await exits(0, 'release x --holder bob');
    await exits(0, 'run x -- true');
  });

  it('is named if it is a ticket that never expires', async () => {
    const ticket = newTicket(
      { namespace: namespace(), name: 'x' },
      'a',
      { holder: 'w', ttlSeconds: 15 },
      Date.now(),
    );
    await leases().save({ ...ticket, spec: { holderIdentity: 'w' } });
    expect((await exits(75, 'acquire x')).stderr).to.include(
      'the ticket x-ticket-a was edited, and never expires',
    );
    await exits(0, 'delete x-ticket-a --force');
    await exits(0, 'acquire x');
  });

  it('is released although its annotations leave no room for the record of --once', async () => {
    await makeLive(
      'm',
      { holderIdentity: '' },
      { ...LOCK, annotations: { a: 'x'.repeat(256 * 1024 - 1) } },
    );
    const { stderr } = await exits(0, 'run m --once v -- true');
    expect(stderr).to.match(
      /"v" may not be recorded.*"m" is invalid: metadata.annotations: Too long/,
    );
    expect([await holderOf('m'), await leaseNames()]).to.eql(['', ['m']]);
  });
});

describe('a lock and --owner', () => {
  useNamespace({ user: 'alice' });
  let seed;
  beforeEach(async () => {
    seed = await makeObject({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'seed' } });
  });
  const ownerKinds = async (name: string) =>
    ((await leases().get(name)).metadata.ownerReferences ?? []).map(({ kind }) => kind);

  it("drops the owner of a member that it takes, so that the Lease outlasts its holder's work", async () => {
    await exits(0, 'create x --owner configmap/seed');
    expect(await ownerKinds('x')).to.eql(['ConfigMap']);
    await exits(0, 'release x --holder x');
    await exits(0, 'run x --once v -- true');
    expect(await ownerKinds('x')).to.eql([]);
  });

  it('gives no pod a member that has been taken as a lock', async () => {
    await exits(0, 'create x --holder h');
    await exits(0, 'acquire x --holder h');
    await makePod('x', { labels: { [REAP_LABEL]: 'true' } });
    expect((await exits(1, 'create pod/x')).stderr).to.include("somebody's lock");
    expect(await ownerKinds('x')).to.eql([]);
  });

  it('gives no objects to a freeze that is held in its own name, which would lift it', async () => {
    await exits(0, 'create x');
    await exits(0, 'acquire x --next --holder x');
    expect((await exits(1, 'adopt x configmap/seed')).stderr).to.include('it is a lock');
    await exits(75, 'run x --key a --no-wait -- true');
  });

  it('gives no owner to a lock, and says so', async () => {
    await exits(0, 'acquire x --holder h');
    const { stderr } = await exits(0, 'create x --holder h --owner configmap/seed');
    expect(stderr).to.include('--owner is not set: lease x is a lock');
    expect(await ownerKinds('x')).to.eql([]);
  });

  it('leaves the owner that another program gave its Lease', async () => {
    await exits(0, 'run x -- true');
    const owners = [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'seed', uid: seed.metadata.uid }];
    const patch = JSON.stringify({ metadata: { ownerReferences: owners } });
    await succeed(kubectl(['patch', 'lease', 'x', '--type=merge', '-p', patch]));
    await exits(0, 'run x -- true');
    expect(await ownerKinds('x')).to.eql(['ConfigMap']);
  });
});
