import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { resolveConnection } from '../../../shared/kube/config/context.js';
import { Transport } from '../../../shared/kube/http/transport.js';
import { acquire } from '../../../shared/lock/acquire.js';
import { releaseLock } from '../../../shared/lock/release.js';
import { Client } from '../../../shared/store/client.js';
import {
  afterTest,
  sandbox,
  cluster,
  enterSandbox,
  kubectl,
  lease,
  leases,
  namespace,
  startLease,
  startProxy,
  succeed,
  tempDirectory,
  until,
  useNamespace,
} from '../../support/index.js';
import { renewals } from '../plugin/scenery.js';
import { holderOf, sh, startHolder, tickets, untilQueued } from './holders.js';

async function queueUp(names: string[], log: string, flags: string[] = [], lock = 'x') {
  const waiters = [];
  for (const [index, name] of names.entries()) {
    waiters.push(
      startLease(['run', lock, '--holder', name, ...flags, ...sh(`printf ${name} >>${log}`)]),
    );
    await waiters[index].waitFor(`You are number ${index + 1} in the queue.`);
  }
  return waiters;
}

describe('waiting', () => {
  useNamespace({ user: 'alice' });

  it('serves waiters in arrival order, also after their tickets were renewed', async () => {
    const log = join(tempDirectory(), 'log');
    const holder = await startHolder('x');
    const waiters = await queueUp([...'fbeadc'], log, ['--ttl', '9s']);
    await until(async () =>
      (await tickets()).every(({ metadata }) => metadata.annotations?.['kubectl-lease.io/arrival']),
    );
    expect(await succeed(lease('describe x'))).to.match(
      /Waiters:\n.*\n +1 +f_.*\n +2 +b_.*\n +3 +e_/,
    );
    expect(await succeed(lease('list -o name'))).to.equal('lease.coordination.k8s.io/x\n');
    await holder.finish();
    await Promise.all(waiters.map(({ exited }) => succeed(exited)));
    expect(readFileSync(log, 'utf8')).to.equal('fbeadc');
    expect(await tickets()).to.deep.equal([]);
  });

  it('keeps the order of a queue that is too long to read whole, and tells each its place', async () => {
    const { namespace, kubeconfig } = sandbox();
    const holder = await startHolder('x');
    const client = new Client(new Transport(resolveConnection({ kubeconfig }, {})));
    afterTest(() => client.transport.close());
    const served = [];
    const places = [];
    const all = [];
    for (let index = 0; index < 32; index++) {
      const request = {
        namespace,
        name: 'x',
        spec: { holder: `w${index}`, ttlSeconds: 15 },
      };
      const onWait = ({ place }) => (places[index] ??= place);
      const serve = async () => {
        const { lease } = await acquire(client, request, { waitMs: Infinity, onWait });
        served.push(index + 1);
        await releaseLock(client.leases(namespace), lease);
      };
      all.push(serve());
      await until(() => places[index], { intervalMs: 5 });
    }
    expect(await client.leases(namespace).count({ limit: 1 })).to.equal(33);
    await holder.finish();
    await Promise.all(all);
    const inOrder = all.map((_, index) => index + 1);
    expect({ places, served }).to.eql({ places: inOrder, served: inOrder });
  });

  it('tells a waiter when it moves up', async () => {
    await startHolder('x');
    const [first, second] = await queueUp(['a', 'b'], '/dev/null');
    first.kill('SIGINT');
    await second.waitFor('You are number 1');
    expect(second.stderr).to.match(
      /^Waiting: lock x is held by ".*", and expires in \d+s unless renewed\. You are number 2/,
    );
  });

  it("keeps a dead waiter's place until its ticket expires, and then the server collects it", async () => {
    const log = join(tempDirectory(), 'log');
    const holder = await startHolder('x');
    const [dead, alive] = await queueUp(['a', 'b'], log, ['--ttl', '6s']);
    dead.kill('SIGKILL');
    await holder.finish();
    const newcomer = await lease('acquire x');
    expect(newcomer.code).to.equal(75);
    expect(newcomer.stderr).to.contain('earlier waiter');
    await succeed(alive.exited);
    expect(readFileSync(log, 'utf8')).to.equal('b');
    await untilQueued(0);
  });

  it('keeps its place when its ticket is deleted', async () => {
    const log = join(tempDirectory(), 'log');
    const holder = await startHolder('x');
    const waiters = await queueUp(['a', 'b'], log, ['--ttl', '6s']);
    const ticket = (await tickets()).find(({ spec }) => spec?.holderIdentity?.startsWith('a_'))!;
    await succeed(kubectl(`delete lease ${ticket.metadata.name}`));
    await untilQueued(2);
    await until(() => waiters[1].stderr.endsWith('number 2 in the queue.\n'));
    await holder.finish();
    await Promise.all(waiters.map(({ exited }) => succeed(exited)));
    expect(readFileSync(log, 'utf8')).to.equal('ab');
  });

  it('queues for a lock whose name is too long for a label', async () => {
    const name = 'a'.repeat(253);
    const holder = await startHolder(name);
    const [waiter] = await queueUp(['w'], '/dev/null', [], name);
    await holder.finish();
    expect((await waiter.exited).code).to.equal(0);
  });

  it('writes nothing but its ticket while it waits, and reads only now and then', async () => {
    await startHolder('x --ttl 5s');
    const proxy = await startProxy({ user: 'alice' });
    startLease('run x --ttl 5s -- true', proxy);
    await until(() => proxy.openWatches().length === 2);
    const from = proxy.requests.length;
    const since = (write: boolean) =>
      proxy.requests.slice(from).filter((request) => request.write === write);
    await until(() => since(true).length >= 3);
    for (const { method, path } of since(true))
      expect(`${method} ${path}`).to.match(/^PUT .*\/x-ticket-/);
    expect(since(false).filter(({ watch }) => !watch).length).to.be.within(1, 10);
  });

  it('gets the lock though its watches have gone silent', async () => {
    const holder = await startHolder('x --ttl 5s');
    const proxy = await startProxy({ user: 'alice' });
    const waiter = startLease(['run', 'x', ...sh('echo ran')], proxy);
    await until(() => proxy.openWatches().length === 2);
    proxy.stallWatches();
    await renewals('x', 6);
    expect(waiter.stdout).to.equal('');
    await holder.finish();
    expect(await waiter.exited).to.include({ code: 0, stdout: 'ran\n' });
  });

  it('leaves the queue at once though it may not delete its ticket', async () => {
    const holder = await startHolder('x');
    const proxy = await startProxy({ user: 'alice' });
    proxy.answer(({ method }) => method === 'DELETE', 403);
    const waiter = startLease('run x -- true', proxy);
    await untilQueued(1);
    await holder.finish();
    await succeed(waiter.exited);
    await succeed(lease('run x --no-wait -- true'));
    await untilQueued(0);
  });

  for (const verbs of ['get,update,list,watch', 'get,update']) {
    it(`waits unordered for a caller who may only ${verbs} the one Lease`, async () => {
      await enterSandbox({ editors: ['alice'] });
      await succeed(
        kubectl(
          `create role one --verb ${verbs} --resource leases --resource-name x --context admin`,
        ),
      );
      await succeed(kubectl('create rolebinding one --role one --user bob --context admin'));
      const permission = {
        verb: 'update',
        group: 'coordination.k8s.io',
        resource: 'leases',
        name: 'x',
        namespace: namespace(),
      };
      await until(() => cluster().allows('bob', permission));
      const holder = await startHolder('x');
      const waiter = startLease(['run', 'x', '--context', 'bob', ...sh('echo ran')]);
      await waiter.waitFor('Waiting');
      await holder.finish();
      const { code, stdout, stderr } = await waiter.exited;
      expect({ code, stdout }).to.deep.equal({ code: 0, stdout: 'ran\n' });
      expect(stderr.match(/^Warning.*|number \d+/gm)).to.eql([
        'Warning: waiting unordered, with no place in the queue: you may not list Leases',
      ]);
    });
  }
});

describe('run --slots', () => {
  useNamespace({ user: 'alice' });

  const SLOT = 'echo slot $KUBECTL_LEASE_SLOT; echo up $$; read line';

  it('admits N holders, each in a slot of its own, and gives a freed slot to the next', async () => {
    const holders = await Promise.all([1, 2, 3].map(() => startHolder('x --slots 3', SLOT)));
    const slots = holders.map(({ stdout }) => stdout.split('\n')[0]);
    expect(slots).to.have.members(['slot 0', 'slot 1', 'slot 2']);
    const fourth = startLease(['run', 'x', '--slots', '3', ...sh('echo slot $KUBECTL_LEASE_SLOT')]);
    await fourth.waitFor('number 1 in the queue');
    expect(await succeed(lease('describe x'))).to.match(
      /Slots \(3\):\n.*\n +x +held.*\n +x-slot-1 +held.*\n +x-slot-2 +held/,
    );
    await holders[slots.indexOf('slot 1')].finish();
    expect(await fourth.exited).to.include({ code: 0, stdout: 'slot 1\n' });
  });

  it('is not free, and is broken, while only a later slot is held', async () => {
    const first = await startHolder('x --slots 2');
    const second = await startHolder('x --slots 2');
    await first.finish();
    expect(await succeed(lease('describe x'))).to.match(
      /^lease x is free; 1 of its other slots is held/,
    );
    const check = await lease('wait x --timeout 0');
    expect(check.code).to.equal(75);
    expect(check.stderr).to.contain('lease x-slot-1 is held');
    const waiting = startLease('wait x');
    await waiting.waitFor('Waiting');
    expect(await succeed(lease('break x --now'))).to.contain('x-slot-1 broken');
    expect([(await second.exited).code, (await waiting.exited).code]).to.deep.equal([76, 0]);
  });

  it('refuses another N while any holder is live, and takes it once none is', async () => {
    const first = await startHolder('x --slots 2');
    const second = await startHolder('x --slots 2');
    await first.finish();
    for (const args of ['run x -- true', 'run x --slots 3 -- true', 'acquire x']) {
      const { code, stderr } = await lease(args);
      expect(code, args).to.equal(1);
      expect(stderr).to.contain('in use with 2 slot(s)');
    }
    await second.finish();
    const alone = await startHolder('x');
    expect((await lease('run x --slots 2 -- true')).code).to.equal(1);
    await alone.finish();
  });

  it('backs off when a caller with another N writes another slot at the same moment', async () => {
    const first = await startHolder('x --slots 2');
    const proxy = await startProxy({ user: 'alice' });
    const held = proxy.hold(({ method }) => method === 'POST').times(1);
    const late = startLease(['run', 'x', '--slots', '2', ...sh('echo ran')], proxy);
    await until(() => held.caught.length);
    await first.finish();
    await startHolder('x');
    held.release();
    expect(await late.exited).to.include({ code: 1, stdout: '' });
    expect(await holderOf('x-slot-1')).to.equal('');
  });

  it("does not take somebody's lock that has a slot's name", async () => {
    await succeed(lease('acquire x-slot-1 --holder other'));
    await startHolder('x --slots 2');
    expect((await lease('run x --slots 2 --no-wait -- true')).code).to.not.equal(0);
    expect((await leases().get('x-slot-1')).spec?.holderIdentity).to.equal('other');
  });
});
