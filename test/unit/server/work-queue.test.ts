import { expect } from 'chai';
import { WorkQueue } from '../../../webhook/work-queue.js';
import { VirtualClock } from '../../virtual/clock.js';

let clock: VirtualClock;
const nowMs = () => clock.monotonicMs();

describe('the work queue', () => {
  let stop: AbortController;
  beforeEach(() => ([stop, clock] = [new AbortController(), new VirtualClock()]));
  afterEach(() => stop.abort());

  function start(perSecond: number, succeeds = true) {
    const deadlines = new Map<string, number>();
    const attempts: { key: string; atMs: number }[] = [];
    const failures: string[] = [];
    const work = {
      dueInMs: (key: string) => (deadlines.get(key) ?? Infinity) - nowMs(),
      async reconcile(key: string) {
        attempts.push({ key, atMs: nowMs() });
        if (!succeeds) throw new Error('refused');
        deadlines.delete(key);
      },
      onError: (key: string) => failures.push(key),
    };
    const queue = new WorkQueue(work, perSecond, clock, stop.signal);
    void queue.run();
    function dueIn(key: string, delayMs: number) {
      deadlines.set(key, nowMs() + delayMs);
      queue.enqueue(key);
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
    await clock.advance(3000);
    expect(attempts.map(({ key }) => key)).to.have.members(['earlier', 'later']);
    expect(attempts.find(({ key }) => key === 'later')!.atMs).to.equal(laterMs);
  });

  it('starts no more than its limit in any second, in the order that keys fell due', async () => {
    const { attempts, dueIn } = start(2);
    for (const name of 'abcd') dueIn(`ns/${name}`, 0);
    await clock.advance(3000);
    expect(attempts.map(({ key }) => key.at(-1)).join('')).to.equal('abcd');
    expect(attempts[2].atMs - attempts[0].atMs).to.equal(1000);
  });

  it("lets namespaces take turns, so that one's backlog delays another by a second at most", async () => {
    const { attempts, dueIn } = start(20);
    for (let index = 0; index < 600; index++) dueIn(`a/${index}`, 0);
    const deadlines = ['b/0', 'b/1', 'c/0'].map((key) => [key, dueIn(key, 2100)] as const);
    await clock.advance(31_000);
    for (const [key, dueMs] of deadlines)
      expect(attempts.find((each) => each.key === key)!.atMs - dueMs, key).to.be.below(1000);
    expect(attempts).to.have.length(603);
  });

  it('backs off from a key that stays due', async () => {
    const { attempts, failures, dueIn } = start(100, false);
    dueIn('a', 0);
    await clock.advance(3000);
    expect(failures.length).to.be.within(4, 6);
    expect(attempts[2].atMs - attempts[0].atMs).to.be.at.least(300);
  });
});
