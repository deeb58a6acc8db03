import { expect } from 'chai';
import { until } from '../../../scripts/control-plane/until.js';
import { systemClock } from '../../../shared/time/clock.js';
import { WorkQueue } from '../../../webhook/controllers/work-queue.js';

const nowMs = () => systemClock.monotonicMs();

describe('the deadline queue', () => {
  let stop: AbortController;
  beforeEach(() => (stop = new AbortController()));
  afterEach(() => stop.abort());

  function start(perSecond: number, succeeds = true) {
    const deadlines = new Map<string, number>();
    const attempts: { key: string; atMs: number }[] = [];
    const failures: string[] = [];
    const work = {
      dueInMs: (key: string) => (deadlines.get(key) ?? Infinity) - nowMs(),
      async attempt(key: string) {
        attempts.push({ key, atMs: nowMs() });
        if (!succeeds) throw new Error('refused');
        deadlines.delete(key);
      },
      failed: (key: string) => failures.push(key),
    };
    const queue = new WorkQueue(work, perSecond, systemClock, stop.signal);
    void queue.run();
    function dueIn(key: string, delayMs: number) {
      deadlines.set(key, nowMs() + delayMs);
      queue.review(key);
      return deadlines.get(key)!;
    }
    return { attempts, failures, dueIn };
  }

  it('follows a deadline that moves later, earlier or away', async () => {
    const { attempts, dueIn } = start(100);
    dueIn('later', 10);
    dueIn('earlier', 3_600_000);
    dueIn('away', 10);
    const laterMs = dueIn('later', 200);
    dueIn('earlier', 20);
    dueIn('away', Infinity);
    await until(() => attempts.length >= 2);
    expect(attempts.map(({ key }) => key)).to.have.members(['earlier', 'later']);
    expect(attempts.find(({ key }) => key === 'later')!.atMs).to.be.at.least(laterMs);
  });

  it('starts no more than its limit in any second, in the order that keys fell due', async () => {
    const { attempts, dueIn } = start(2);
    for (const key of 'abcd') dueIn(key, 0);
    await until(() => attempts.length === 4);
    expect(attempts.map(({ key }) => key).join('')).to.equal('abcd');
    expect(attempts[2].atMs - attempts[0].atMs).to.be.above(900);
  });

  it('backs off from a key that stays due', async () => {
    const { attempts, failures, dueIn } = start(100, false);
    dueIn('a', 0);
    await until(() => failures.length >= 3);
    expect(attempts[2].atMs - attempts[0].atMs).to.be.at.least(300);
  });
});
