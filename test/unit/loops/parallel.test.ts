import { expect } from 'chai';
import { coalesced, inParallel } from '../../../shared/kube/parallel.js';
import { VirtualClock } from '../../virtual/clock.js';

const ITEMS = Array.from({ length: 500 }, (_, index) => index);

/** A server that takes requests in order, `seats` at a time, as Priority and Fairness does one user's. */
function queueingServer(clock: VirtualClock, seats: number, serviceMs: number) {
  const freeAtMs = Array<number>(seats).fill(0);
  return () => {
    freeAtMs.sort((a, b) => a - b);
    freeAtMs[0] = Math.max(freeAtMs[0], clock.monotonicMs()) + serviceMs;
    return clock.sleep(freeAtMs[0] - clock.monotonicMs());
  };
}

describe('many requests at once, on virtual time', () => {
  it('take few round trips where the server has room, and never fill a connection', async () => {
    const clock = new VirtualClock();
    let [running, most] = [0, 0];
    const act = async (item: number) => {
      most = Math.max(most, ++running);
      await clock.sleep(40);
      running--;
      return item;
    };
    expect(await clock.settle(inParallel(clock, ITEMS, act))).to.eql(ITEMS);
    expect([clock.monotonicMs() / 40, most]).to.eql([9, 80]);
  });

  for (const [seats, serviceMs, withinMs] of [
    [2, 100, 1300],
    [4, 500, 2500],
    [10, 50, 700],
  ]) {
    it(`delay a renewal by less than ${withinMs} ms behind ${seats} seats of ${serviceMs} ms`, async () => {
      const clock = new VirtualClock();
      const serve = queueingServer(clock, seats, serviceMs);
      let isDone = false;
      void inParallel(clock, ITEMS, serve).then(() => (isDone = true));
      while (!isDone) {
        await clock.advance(700);
        const sentMs = clock.monotonicMs();
        await clock.settle(serve());
        expect(clock.monotonicMs() - sentMs).to.be.at.most(withinMs);
      }
    });
  }

  it('stop at a fault, which is thrown only after those under way have ended', async () => {
    const clock = new VirtualClock();
    const ended: number[] = [];
    const act = async (item: number) => {
      await clock.sleep(item === 3 ? 1 : 100);
      if (item === 3) throw new Error('refused');
      ended.push(item);
    };
    expect(
      String(await clock.settle(inParallel(clock, ITEMS, act).catch((error) => error))),
    ).to.contain('refused');
    expect(ended).to.have.length(9);
  });
});

describe('a coalesced read, on virtual time', () => {
  it('never answers with what was read before the question, nor with an earlier failure', async () => {
    const clock = new VirtualClock();
    const beganAtMs: number[] = [];
    const read = coalesced(async () => {
      const nowMs = clock.monotonicMs();
      beganAtMs.push(nowMs);
      await clock.sleep(40);
      if (nowMs === 0) throw new Error('lost');
      return nowMs;
    });
    const first = read().catch(() => 'failed');
    await clock.advance(10);
    expect(await clock.settle(Promise.all([first, read(), read()]))).to.eql(['failed', 40, 40]);
    expect(beganAtMs).to.eql([0, 40]);
  });
});
