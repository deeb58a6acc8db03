import { expect } from 'chai';
import { scheduleFor } from '../../../shared/lock/rules/schedule.js';
import { acquire } from '../../../shared/lock/acquire.js';
import { LockSession } from '../../../shared/lock/session.js';
import { virtualCluster } from '../../virtual/link.js';

const SCHEDULE = scheduleFor(15);
const isWrite = ({ method }) => method !== 'GET';
const requestOf = (holder: string) => ({
  namespace: 'ns',
  name: 'x',
  spec: { holder, ttlSeconds: 15 },
});

function setUp() {
  const { clock, server, connect } = virtualCluster();
  const nowMs = () => clock.monotonicMs();
  /** Takes the lock, and works for `workMs` or until told to stop. */
  function start(holder: string, workMs: number, options = {}) {
    const { client, link } = connect();
    const times = { startMs: NaN, endMs: NaN };
    const run = async () => {
      await clock.sleep(0);
      const held = await acquire(client, requestOf(holder), { waitMs: Infinity, ...options });
      await new LockSession(client, held, { schedule: SCHEDULE, onReleaseError() {} }).run(
        async (signal) => {
          times.startMs = nowMs();
          await clock.sleep(workMs, signal);
          times.endMs = nowMs();
        },
      );
    };
    const outcome = run().then(
      () => 'done',
      (error) => error.code ?? error.message,
    );
    return Object.assign(times, { link, client, outcome });
  }
  /** A fault for the requests that match, for `forMs` from now. */
  const during = (forMs: number, fault, match = (request) => Boolean(request)) => {
    const endMs = nowMs() + forMs;
    return (request) => nowMs() < endMs && match(request) && fault;
  };
  return { clock, server, start, during };
}

describe('acquiring, on virtual time', () => {
  const cases = [
    ['a first read that gets a 500', 100, 500, undefined, 20_000, 'done', 1000],
    ['a first read that hangs', 100, 'hang', undefined, 20_000, 'done', 2500],
    ['500s for as long as it may wait', Infinity, 500, undefined, 20_000, 'BUSY', 26_000],
    ['a write whose reply is lost', 100, 'lose-reply', isWrite, 20_000, 'done', 5500],
    ['a server that was never there', Infinity, 'refused', undefined, 20_000, 'refused', 50],
    ['no right to read', Infinity, 403, undefined, Infinity, 'injected 403', 50],
    ['the right to read, but not to write', Infinity, 403, isWrite, Infinity, 'injected 403', 100],
  ] as const;
  for (const [title, forMs, fault, match, waitMs, outcome, withinMs] of cases) {
    it(`ends as "${outcome}" within ${withinMs} ms after ${title}`, async () => {
      const { clock, server, start, during } = setUp();
      const caller = start('a', 0, { waitMs });
      caller.link.fault = during(forMs, fault, match);
      expect(await clock.settle(caller.outcome)).to.equal(outcome);
      expect(clock.monotonicMs()).to.be.at.most(withinMs);
      expect(server.get('leases', 'x')?.spec.holderIdentity ?? '').to.equal('');
    });
  }

  it('takes three round trips for a whole run on a free lock', async () => {
    const { clock, start } = setUp();
    await clock.settle(start('a', 0).outcome);
    const { link, outcome } = start('b', 0);
    await clock.settle(outcome);
    expect(new Set(link.requests.map(({ sentMs }) => sentMs)).size).to.equal(3);
  });

  it('reads once more before it gives up', async () => {
    const { clock, start } = setUp();
    start('a', 1000);
    await clock.advance(500);
    const waiter = start('b', 0, { waitMs: 1000 });
    waiter.link.watchesAreSilent = true;
    expect(await clock.settle(waiter.outcome)).to.equal('done');
  });
});

describe('the queue, on virtual time', () => {
  async function queueUp(count: number, prepare = (link) => link) {
    const world = setUp();
    const all = [world.start('holder', 500 * count + 1000)];
    for (let index = 0; index < count; index++) {
      await world.clock.advance(500);
      all.push(world.start(`waiter-${index}`, 50));
      prepare(all.at(-1)!.link);
    }
    await world.clock.advance(400);
    return { ...world, all };
  }

  const cases = [
    ['watches that work', () => undefined, 90],
    ['silent watches', (link) => (link.watchesAreSilent = true), 5000],
    ['refused watches', (link) => (link.fault = ({ onChunk }) => onChunk && 403), 5000],
  ] as const;
  for (const [title, prepare, gapMs] of cases) {
    it(`serves waiters in order, each within ${gapMs} ms of the last, with ${title}`, async () => {
      const { clock, server, all } = await queueUp(12, prepare);
      await clock.settle(Promise.all(all.map(({ outcome }) => outcome)));
      for (const [index, { startMs }] of all.slice(1).entries()) {
        expect(startMs - all[index].endMs, `waiter ${index}`).to.be.within(0, gapMs);
      }
      expect([...server.objects.keys()].filter((key) => key.startsWith('leases/'))).to.eql([
        'leases/ns/x',
      ]);
    });
  }

  it('rides out a restart that answers 403 until its roles are loaded', async () => {
    const { clock, all, during } = await queueUp(8);
    const [down, starting] = [during(3000, 'refused'), during(6000, 403)];
    for (const { link } of all.slice(1))
      link.fault = (request) => down(request) || starting(request);
    const outcomes = await clock.settle(Promise.all(all.map(({ outcome }) => outcome)));
    expect(new Set(outcomes)).to.eql(new Set(['done']));
  });

  it("passes over a dead waiter once its ticket's ttl is up, however far back it was", async () => {
    const { clock, all } = await queueUp(9);
    all[6].link.fault = () => 'hang';
    const diedMs = clock.monotonicMs();
    await clock.settle(all[9].outcome);
    expect(all[7].startMs - diedMs).to.be.within(10_000, 16_000);
  });
});

describe('a lock session, on virtual time', () => {
  const cases = [
    ['renewals that hang for 5 s', 5000, 'hang', 'done'],
    ['replies that are lost for 5 s', 5000, 'lose-reply', 'done'],
    ['replies that always take a second', Infinity, 'slow-reply', 'done'],
    ['403s for 5 s', 5000, 403, 'done'],
    ['a server that hangs for good', Infinity, 'hang', 'LOST'],
    ['a server that is gone', Infinity, 'refused', 'LOST'],
  ] as const;
  for (const [title, forMs, fault, outcome] of cases) {
    it(`ends as "${outcome}", with no overlap, after ${title}`, async () => {
      const { clock, start, during } = setUp();
      const holder = start('a', 60_000);
      await clock.advance(3000);
      const waiter = start('b', 0);
      holder.link.fault = during(forMs, fault);
      expect(await clock.settle(holder.outcome)).to.equal(outcome);
      await clock.settle(waiter.outcome);
      // Whoever loses the lock has the whole time to stop before the next begins.
      expect(waiter.startMs - holder.endMs).to.be.above(outcome === 'LOST' ? 4500 : 0);
    });
  }

  it('counts its deadline from when a renewal was sent, and not from the reply', async () => {
    const { clock, start, during } = setUp();
    const holder = start('a', Infinity);
    await clock.advance(3000);
    const slow = during(1000, 'slow-reply');
    holder.link.fault = (request) => slow(request) || 'hang';
    await clock.settle(holder.outcome);
    const { sentMs } = holder.link.requests.find(({ method }) => method === 'PUT');
    expect(holder.endMs).to.equal(sentMs + SCHEDULE.stopAfterMs);
  });

  it('reports the loss to work that was frozen past the deadline', async () => {
    const { clock, start } = setUp();
    const holder = start('a', 1000);
    await clock.advance(500);
    clock.jump(SCHEDULE.stopAfterMs);
    expect(await clock.settle(holder.outcome)).to.equal('LOST');
  });

  it('hears at once that its Lease was deleted, and does not make it again', async () => {
    const { clock, server, start } = setUp();
    const holder = start('a', Infinity);
    await clock.advance(1000);
    void holder.client.leases('ns').delete(server.get('leases', 'x'));
    expect(await clock.settle(holder.outcome, 200)).to.equal('LOST');
    expect(server.get('leases', 'x')).to.equal(undefined);
  });
});
