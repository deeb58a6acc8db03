import { expect } from 'chai';
import { recentHoldersOf } from '../../../shared/lock/rules/history.js';
import { successesOf } from '../../../shared/lock/rules/once.js';
import { scheduleFor } from '../../../shared/lock/rules/schedule.js';
import { stepsOf } from '../../../shared/lock/rules/steps.js';
import { acquire } from '../../../shared/lock/acquire.js';
import { holdIdOf } from '../../../shared/lock/enclosing.js';
import { releaseLock } from '../../../shared/lock/release.js';
import { LockSession } from '../../../shared/lock/session.js';
import { taken } from '../../../shared/lease/transitions.js';
import { virtualCluster } from '../../virtual/link.js';

const isWrite = ({ method }) => method !== 'GET';

function setUp(seed?: number) {
  const { clock, server, connect } = virtualCluster(seed);
  const requestOf = (holder: string, { ttlSeconds = 15, ...more }) => ({
    namespace: 'ns',
    name: 'x',
    spec: { holder, ttlSeconds, ttlIsDefault: ttlSeconds === 15 },
    ...more,
  });
  /** Like `run`, with a command that takes all of its time to stop. */
  function run(holder: string, workMs: number, { exitCode = 0, waitMs = Infinity, ...more } = {}) {
    const { client, link } = connect();
    const state = { startMs: NaN, endMs: NaN, held: undefined, warnings: [], link };
    const go = async () => {
      await clock.sleep(0);
      const held = (state.held = await acquire(client, requestOf(holder, more), { waitMs }));
      if (!held) return 'skipped';
      const schedule = scheduleFor(held.ttlSeconds);
      const onReleaseError = (error) => state.warnings.push(error.message);
      const work = async (signal) => {
        state.startMs = clock.monotonicMs();
        await clock.sleep(workMs, signal);
        if (signal.aborted) await clock.sleep(schedule.killAfterMs - schedule.stopAfterMs);
        state.endMs = clock.monotonicMs();
      };
      const session = new LockSession(client, held, { schedule, onReleaseError });
      await session.run(work, undefined, () => exitCode);
      return 'ran';
    };
    return Object.assign(state, { outcome: go().catch((error) => error.code ?? error.message) });
  }
  /** Like `acquire`. */
  async function take(holder: string, more = {}) {
    const { client } = connect();
    const request = requestOf(holder, { ttlSeconds: 1800, reentrant: true, ...more });
    const held = await acquire(client, request, { waitMs: Infinity });
    const parting = { ending: { how: 'released' } } as const;
    const release = () => clock.settle(releaseLock(client.leases('ns'), held.lease, parting));
    return { held, release, atMs: clock.monotonicMs() };
  }
  const lock = (name = 'x') => server.get('leases', name);
  const names = () => [...server.objects.keys()].filter((key) => key.startsWith('leases/'));
  const outcomes = (runs) => clock.settle(Promise.all(runs.map(({ outcome }) => outcome)));
  const during = (forMs: number, fault, match = (request) => Boolean(request)) => {
    const endMs = clock.monotonicMs() + forMs;
    return (request) => clock.monotonicMs() < endMs && match(request) && fault;
  };
  /** Starts each a little after the last, so that they queue in order. */
  async function inTurn(count: number, start: (index: number) => ReturnType<typeof run>) {
    const runs = [];
    for (let index = 0; index < count; index++) {
      runs.push(start(index));
      await clock.advance(300);
    }
    return runs;
  }
  return { clock, run, take, lock, names, outcomes, during, inTurn };
}

const under = ({ held }) => [{ id: holdIdOf(held.lease), ...held }];

describe('running once, on virtual time', () => {
  it('runs one of many callers, and lets the others go only after it has succeeded', async () => {
    const { clock, run, outcomes, names } = setUp();
    const runs = Array.from({ length: 9 }, (_, index) => run(`r${index}`, 5000, { once: 'v1' }));
    await clock.settle(Promise.race(runs.map(({ outcome }) => outcome)));
    expect(clock.monotonicMs()).to.be.above(5000);
    expect((await outcomes(runs)).sort()).to.eql(['ran', ...Array(8).fill('skipped')]);
    expect(names()).to.eql(['leases/ns/x']);
  });

  it('is tried again by the next after a failure, and after a holder that died', async () => {
    const { run, outcomes, inTurn, clock } = setUp();
    const runs = await inTurn(4, (index) =>
      run(`r${index}`, 2000, { once: 'v1', exitCode: index === 0 ? 3 : 0 }),
    );
    await clock.advance(2000);
    runs[1].link.fault = () => 'hang';
    await clock.settle(runs[3].outcome);
    expect(await outcomes(runs.slice(2))).to.eql(['ran', 'skipped']);
  });

  for (const [fault, forMs] of [
    ['lose-reply', Infinity],
    ['hang', 8000],
    [500, 8000],
    ['refused', 8000],
    [403, 3000],
  ] as const) {
    it(`is not run again when the release meets "${fault}"`, async () => {
      const { run, outcomes, inTurn, during } = setUp();
      const runs = await inTurn(2, (index) => run(`r${index}`, 1000, { once: 'v1' }));
      runs[0].link.fault = during(forMs, fault, isWrite);
      expect(await outcomes(runs)).to.eql(['ran', 'skipped']);
      expect(runs[0].warnings).to.eql([]);
    });
  }

  it('records a success though the lock has passed on, and leaves the new holder alone', async () => {
    const { run, outcomes, inTurn, during, lock } = setUp();
    const runs = await inTurn(2, (index) =>
      index === 0 ? run('a', 1000, { once: 'v1' }) : run('b', 60_000),
    );
    runs[0].link.fault = during(22_000, 'refused');
    await outcomes([runs[0]]);
    expect([successesOf(lock()), lock().spec.holderIdentity]).to.eql([['v1'], 'b']);
    expect(await outcomes(runs)).to.eql(['ran', 'ran']);
  });

  it('says so when it cannot record a success', async () => {
    const { clock, run } = setUp();
    const first = run('a', 1000, { once: 'v1' });
    await clock.advance(500);
    first.link.fault = () => 'refused';
    await clock.settle(first.outcome);
    expect(first.warnings.join()).to.contain('"v1" may not be recorded');
  });

  it('skips at once while another value runs, and remembers an 11th value', async () => {
    const { clock, run } = setUp();
    for (let index = 0; index < 11; index++)
      await clock.settle(run('a', 0, { once: `v${index}` }).outcome);
    expect(await clock.settle(run('a', 0, { once: 'v0' }).outcome)).to.equal('skipped');
    run('b', Infinity, { once: 'v11' });
    await clock.advance(500);
    expect(await clock.settle(run('c', 0, { once: 'v1', waitMs: 0 }).outcome)).to.equal('skipped');
  });
});

describe('a step, on virtual time', () => {
  it('keeps a hold by name renewed past its ttl, and leaves it held', async () => {
    const { clock, run, take, lock } = setUp();
    await clock.settle(take('job', { ttlSeconds: 10 }));
    const [step, waiter] = [run('s', 60_000, { asStep: { holder: 'job' } }), run('w', 0)];
    expect(await clock.settle(step.outcome)).to.equal('ran');
    expect(waiter.startMs).to.eql(NaN);
    expect(lock().spec).to.include({ holderIdentity: 'job', leaseDurationSeconds: 10 });
    expect(stepsOf(lock()).size).to.equal(0);
  });

  it('takes the lock like any run when nobody that it belongs to holds it', async () => {
    const { run, outcomes, inTurn, lock } = setUp();
    const runs = await inTurn(2, (index) => run(`r${index}`, 1000, { asStep: { holder: 'job' } }));
    expect(await outcomes(runs)).to.eql(['ran', 'ran']);
    expect(runs[1].startMs).to.be.above(runs[0].endMs);
    expect(lock().spec.holderIdentity).to.equal('');
  });

  const links = [
    ['hears of it', () => undefined, 500],
    ['has a silent watch', (link) => (link.watchesAreSilent = true), 500],
    [
      'is cut off',
      (link) => Object.assign(link, { fault: () => 'hang', watchesAreSilent: true }),
      8000,
    ],
  ] as const;
  for (const [title, prepare, gapMs] of links) {
    it(`has stopped before a released hold passes on, when it ${title}`, async () => {
      const { clock, run, take, outcomes } = setUp();
      const job = await clock.settle(take('job'));
      const steps = ['s1', 's2'].map((name) => run(name, Infinity, { asStep: { holder: 'job' } }));
      const waiter = run('w', 0);
      await clock.advance(5000);
      prepare(steps[1].link);
      await job.release();
      expect(await outcomes([...steps, waiter])).to.eql(['LOST', 'LOST', 'ran']);
      const lastMs = Math.max(...steps.map(({ endMs }) => endMs));
      expect(waiter.startMs - lastMs).to.be.within(1, gapMs);
    });
  }

  it('has stopped before the lock passes on, when the enclosing run ends first', async () => {
    const { clock, run, outcomes } = setUp();
    const outer = run('outer', 3000);
    await clock.advance(500);
    const [step, waiter] = [
      run('s', Infinity, { asStep: {}, enclosing: under(outer) }),
      run('w', 0),
    ];
    expect(await outcomes([outer, step, waiter])).to.eql(['ran', 'LOST', 'ran']);
    expect(waiter.startMs).to.be.above(step.endMs);
  });

  it('cannot have its hold shortened under it', async () => {
    const { clock, run, take, outcomes } = setUp();
    await clock.settle(take('job'));
    const [step, waiter] = [run('s', Infinity, { asStep: { holder: 'job' } }), run('w', 0)];
    await clock.advance(1000);
    Object.assign(step.link, { fault: () => 'hang', watchesAreSilent: true });
    await clock.settle(take('job', { ttlSeconds: 1 }));
    await outcomes([step, waiter]);
    expect(waiter.startMs).to.be.above(step.endMs);
  });

  for (const [outerTtl, stepTtl, expected] of [
    [60, 15, 60],
    [60, 5, 5],
    [5, 60, 5],
  ]) {
    it(`shares the renewals of a run with a ttl of ${outerTtl}s, asking for ${stepTtl}s, and its token`, async () => {
      const { clock, run, outcomes, lock } = setUp();
      const outer = run('outer', 62_000, { ttlSeconds: outerTtl });
      await clock.advance(500);
      const step = run('s', 60_000, { ttlSeconds: stepTtl, asStep: {}, enclosing: under(outer) });
      await clock.advance(30_000);
      expect(lock().spec.leaseDurationSeconds).to.equal(outerTtl);
      expect(await outcomes([outer, step])).to.eql(['ran', 'ran']);
      expect(step.held).to.include({ ttlSeconds: expected, token: outer.held.token });
      // Two renewers that undid each other's writes would make thousands.
      expect(step.link.requests.length + outer.link.requests.length).to.be.below(400);
      expect(lock().spec.holderIdentity).to.equal('');
    });
  }

  it('renews with one request, as does its run, though each writes between two renewals of the other', async () => {
    const { clock, run, outcomes } = setUp();
    const outer = run('outer', 62_000);
    await clock.advance(1500);
    const step = run('s', 60_000, { asStep: {}, enclosing: under(outer) });
    await clock.advance(1000);
    for (const { link } of [outer, step]) link.requests = [];
    await clock.advance(10 * scheduleFor(15).renewAfterMs);
    for (const { link } of [outer, step]) {
      const aboutLock = link.requests.filter(({ path }) => path.endsWith('/leases/x'));
      expect(aboutLock.map(({ method }) => method)).to.eql(Array(10).fill('PUT'));
    }
    expect(await outcomes([outer, step])).to.eql(['ran', 'ran']);
  });

  it('records its success of "once", and leaves the hold in place', async () => {
    const { clock, run, take, lock } = setUp();
    await clock.settle(take('job'));
    const step = () => clock.settle(run('s', 0, { asStep: { holder: 'job' }, once: 'v1' }).outcome);
    expect([await step(), await step(), lock().spec.holderIdentity]).to.eql([
      'ran',
      'skipped',
      'job',
    ]);
  });

  it('is listed once when the reply to its first write is lost', async () => {
    const { clock, run, take, lock, during } = setUp();
    await clock.settle(take('job'));
    const step = run('s', 0, { asStep: { holder: 'job' } });
    step.link.fault = during(1000, 'lose-reply', isWrite);
    expect(await clock.settle(step.outcome)).to.equal('ran');
    expect(stepsOf(lock()).size).to.equal(0);
  });

  it('is refused at once without the flag, unless another slot is free', async () => {
    const { clock, run } = setUp();
    const outer = run('outer', Infinity, { slots: 2 });
    await clock.advance(500);
    const inner = () => run('inner', Infinity, { slots: 2, enclosing: under(outer) });
    const second = inner();
    await clock.advance(500);
    expect(second.held.slot).to.equal(1);
    expect(await clock.settle(inner().outcome, 200)).to.equal('BUSY');
  });
});

describe('going next, on virtual time', () => {
  for (const slots of [1, 3]) {
    it(`comes after the holders of ${slots} slot(s), and before all who queued`, async () => {
      const { clock, run, take, outcomes, inTurn } = setUp();
      const running = await inTurn(slots, (index) =>
        run(`r${index}`, 4000 + 1000 * index, { slots }),
      );
      const queued = await inTurn(7, (index) => run(`q${index}`, 100, { slots }));
      const freeze = await clock.settle(take('freeze', { next: true }));
      expect(freeze.atMs - running.at(-1).endMs).to.be.within(1, 500);
      queued.push(run('late', 100, { slots }));
      await clock.advance(6000);
      expect(queued.map(({ startMs }) => startMs)).to.eql(Array(8).fill(NaN));
      await freeze.release();
      expect(await outcomes(queued)).to.eql(Array(8).fill('ran'));
      const starts = queued.map(({ startMs }) => startMs);
      expect(starts).to.eql(starts.toSorted((a, b) => a - b));
    });
  }

  it('gives the lock to one of two, and then to the other, before the queue', async () => {
    const { clock, run, take, inTurn } = setUp();
    const [, queued] = await inTurn(2, (index) => run(`r${index}`, 2000));
    const freezes = ['f1', 'f2'].map((name) => take(name, { next: true, ttlSeconds: 20 }));
    const [first, second] = await clock.settle(Promise.all(freezes));
    expect(Math.abs(first.atMs - second.atMs)).to.be.at.least(20_000);
    expect(queued.startMs).to.eql(NaN);
  });
});

describe('removing a lock, on virtual time', () => {
  for (const slots of [1, 3]) {
    it(`never lets more than ${slots} run, and leaves no Lease`, async () => {
      for (let seed = 1; seed <= 4; seed++) {
        const { clock, run, outcomes, names } = setUp(seed);
        const runs = [];
        for (let index = 0; index < 10; index++) {
          runs.push(run(`r${index}`, clock.random() * 300, { slots, remove: true }));
          await clock.advance(clock.random() * 400);
        }
        expect(await outcomes(runs), `seed ${seed}`).to.eql(Array(10).fill('ran'));
        for (const { startMs, held } of runs) {
          const beside = runs.filter((other) => other.startMs <= startMs && startMs < other.endMs);
          expect(beside.filter((other) => other.held.slot === held.slot)).to.have.length(1);
        }
        expect(names(), `seed ${seed}`).to.eql([]);
      }
    });
  }

  it('keeps the record of a success', async () => {
    const { clock, run } = setUp();
    const go = (more) => clock.settle(run('a', 0, { remove: true, ...more }).outcome);
    const results = [await go({ once: 'v1' }), await go({}), await go({ once: 'v1' })];
    expect(results).to.eql(['ran', 'ran', 'skipped']);
  });

  it('releases, and says so, when it may not delete', async () => {
    const { clock, run, lock } = setUp();
    const holder = run('a', 0, { remove: true });
    holder.link.fault = ({ method }) => method === 'DELETE' && 403;
    await clock.settle(holder.outcome);
    expect(holder.warnings.join()).to.contain('released, but not deleted');
    expect(lock().spec.holderIdentity).to.equal('');
  });
});

describe('the recent holders, on virtual time', () => {
  it('say how each hold ended, at the cost of no write', async () => {
    const { clock, run, take, lock } = setUp();
    await clock.settle(take('dead', { ttlSeconds: 5 }));
    await clock.settle(run('bad', 0, { exitCode: 3 }).outcome);
    const good = run('good', 0);
    await clock.settle(good.outcome);
    expect(good.link.requests.filter(isWrite)).to.have.length(2);
    expect(
      recentHoldersOf(lock()).map(({ holder, how, exitCode }) => [holder, how, exitCode]),
    ).to.eql([
      ['good', 'released', 0],
      ['bad', 'released', 3],
      ['dead', 'expired', undefined],
    ]);
  });
});

describe('a slot, on virtual time', () => {
  const request = (holder: string, slots: number) => ({
    namespace: 'ns',
    name: 'x',
    spec: { holder, ttlSeconds: 600 },
    slots,
  });

  it('is not taken from one who got it while the caller was ending an expired key', async () => {
    const { clock, server, connect } = virtualCluster();
    const [other, { client, link }] = [connect().client, connect()];
    const key = { ...request('dead', 1), name: 'x-a', key: 'a', parent: 'x' };
    await clock.settle(
      acquire(other, { ...key, spec: { holder: 'dead', ttlSeconds: 5 } }, { waitMs: 0 }),
    );
    const free = await clock.settle(other.leases('ns').save({ metadata: { name: 'x' } }));
    link.fault = ({ method, path }) => {
      if (method !== 'PUT' || !path.endsWith('/x-a')) return undefined;
      void other.leases('ns').save(taken(free, request('first', 1).spec, clock.wallMs()));
      return 'slow-reply';
    };
    const freezing = acquire(client, { ...request('second', 1), next: true }, { waitMs: 30_000 });
    expect(await clock.settle(freezing.catch((error) => error.code))).to.equal('BUSY');
    expect(server.get('leases', 'x').spec.holderIdentity).to.equal('first');
  });

  it('is not used beside a caller with one slot, whose write to a free slot 0 is on its way', async () => {
    const { clock, connect } = virtualCluster();
    const [other, { client, link }] = [connect().client, connect()];
    const first = await clock.settle(acquire(other, request('first', 1), { waitMs: 0 }));
    const single = acquire(client, request('single', 1), { waitMs: 30_000 }).catch(
      ({ message }) => message,
    );
    await clock.advance(1000);
    link.watchFault = () =>
      link.requests.some(({ method, path }) => method === 'PUT' && path.endsWith('/x')) &&
      'silent-watch';
    link.fault = ({ method, path }) => method === 'PUT' && path.endsWith('/x') && 'slow-request';
    await clock.settle(releaseLock(other.leases('ns'), first.lease));
    const { slot } = await clock.settle(acquire(other, request('pair', 2), { waitMs: 0 }));
    expect(slot).to.equal(1);
    expect(await clock.settle(single)).to.match(/in use with 2 slot/);
  });

  it('does not look expired to a caller whose second look is slow', async () => {
    const { clock, server, connect } = virtualCluster();
    const [other, { client, link }] = [connect().client, connect()];
    const leases = other.leases('ns');
    const pair = { ...request('pair', 2), spec: { holder: 'pair', ttlSeconds: 5 } };
    const first = await clock.settle(acquire(other, request('first', 2), { waitMs: 0 }));
    const second = await clock.settle(acquire(other, pair, { waitMs: 0 }));
    for (const { lease } of [first, second]) await clock.settle(releaseLock(leases, lease));
    const holdSlot = async () => {
      for (;;) {
        await leases.save(taken(server.get('leases', 'x-slot-1'), pair.spec, clock.wallMs()));
        await clock.sleep(1000);
      }
    };
    link.fault = ({ method }) => {
      if (method !== 'PUT') return undefined;
      void holdSlot();
      link.fault = (next) => next.method === 'GET' && next.path.endsWith('/x') && 'slow-reply';
      link.delayMs = (isSlow) => (isSlow ? 16_000 : 50);
      clock.after(10_000, () => (link.fault = () => undefined));
    };
    const taking = acquire(client, request('single', 1), { waitMs: 60_000 });
    expect(await clock.settle(taking.catch(({ message }) => message))).to.match(/with 2 slot/);
  });

  it('is seen by the next caller, after one that made slot 0 has given it back unsure', async () => {
    const { clock, server, connect } = virtualCluster();
    const [other, blind] = [connect().client, [connect(), connect()]];
    const first = await clock.settle(acquire(other, request('first', 2), { waitMs: 0 }));
    await clock.settle(acquire(other, request('second', 2), { waitMs: 0 }));
    await clock.settle(other.leases('ns').delete(first.lease));
    for (const [index, { client, link }] of blind.entries()) {
      link.fault = ({ method, path }) => {
        if (method === 'GET' && path.endsWith('/leases')) return 403;
        return index === 0 && path.endsWith('/x-slot-1') && server.get('leases', 'x') && 'hang';
      };
      const taking = acquire(client, request(`single-${index}`, 1), { waitMs: 5000 });
      expect(
        await clock.settle(
          taking.then(
            () => 'taken',
            () => 'refused',
          ),
        ),
        `caller ${index}`,
      ).to.equal('refused');
    }
  });
});

describe('a caller who may not list, on virtual time', () => {
  for (const [fault, method, path] of [
    ['lose-reply', 'POST', /leases$/],
    ['hang', 'GET', /x-slot-1$/],
  ] as const) {
    it(`sees a slot that has outlived the lock's own Lease, after "${fault}" of a ${method}`, async () => {
      const { clock, connect } = virtualCluster();
      const [other, { client, link }] = [connect().client, connect()];
      const take = (by, holder: string, slots: number) => {
        const request = { namespace: 'ns', name: 'x', spec: { holder, ttlSeconds: 600 }, slots };
        return clock.settle(acquire(by, request, { waitMs: 120_000 }));
      };
      const first = await take(other, 'a', 2);
      await take(other, 'b', 2);
      await clock.settle(other.leases('ns').delete(first.lease));
      const endMs = clock.monotonicMs() + 40_000;
      link.fault = (request) => {
        if (request.method === 'GET' && request.path.endsWith('/leases')) return 403;
        const isHit = request.method === method && path.test(request.path);
        return isHit && clock.monotonicMs() < endMs && fault;
      };
      const outcome = await take(client, 'c', 1).catch((error) => error.message);
      expect(outcome).to.match(/in use with 2 slot/);
    });
  }
});

describe('a freeze and its keys, on virtual time', () => {
  const keyed = (key: string, more = {}) => ({ name: `x-${key}`, key, parent: 'x', ...more });

  it('never hold at once, however close together they start', async () => {
    for (let leadMs = -130; leadMs <= 130; leadMs += 10) {
      const { clock, run, outcomes } = setUp();
      const starts = [() => run('a', 500, keyed('a')), () => run('f', 500, { next: true })];
      const first = starts[Number(leadMs < 0)]();
      await clock.advance(Math.abs(leadMs));
      const second = starts[Number(leadMs >= 0)]();
      expect(await outcomes([first, second])).to.eql(['ran', 'ran']);
      const [early, late] = [first, second].sort((a, b) => a.startMs - b.startMs);
      expect(late.startMs, `${leadMs} ms apart`).to.be.above(early.endMs);
    }
  });

  it('end an expired hold of the other side, so that it cannot be renewed', async () => {
    const { clock, take, lock } = setUp();
    await clock.settle(take('a', keyed('a', { ttlSeconds: 5 })));
    await clock.settle(take('b', keyed('b', { ttlSeconds: 5, remove: true })));
    const freeze = await clock.settle(take('f', { next: true, ttlSeconds: 5 }));
    expect(freeze.atMs).to.be.above(5000);
    expect([lock('x-a').spec.holderIdentity, lock('x-b')]).to.eql(['', undefined]);
    const key = await clock.settle(take('c', keyed('c')));
    expect(key.atMs - freeze.atMs).to.be.above(4900);
    expect(lock().spec.holderIdentity).to.equal('');
  });

  it('let a job that has a key go on to its steps and other keys while the freeze waits', async () => {
    const { clock, run, outcomes } = setUp();
    const job = run('job', 5000, keyed('a'));
    await clock.advance(500);
    const freeze = run('f', 0, { next: true });
    await clock.advance(500);
    const enclosing = under(job);
    const inner = [
      run('step', 0, keyed('a', { enclosing, asStep: {}, waitMs: 0 })),
      run('other', 0, keyed('b', { enclosing, waitMs: 0 })),
      run('stranger', 0, keyed('c', { waitMs: 0 })),
      run('own freeze', 0, { next: true, enclosing }),
    ];
    expect(await outcomes([...inner, freeze])).to.eql(['ran', 'ran', 'BUSY', 'BUSY', 'ran']);
  });

  it("let the freeze's own holder take a key", async () => {
    const { clock, run, take, outcomes } = setUp();
    await clock.settle(take('me', { next: true }));
    const as = (holder) => run(holder, 0, keyed(holder, { asStep: { holder }, waitMs: 0 }));
    expect(await outcomes([as('me'), as('you')])).to.eql(['ran', 'BUSY']);
  });
});
