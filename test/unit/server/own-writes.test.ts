import { expect } from 'chai';
import { OwnWrites } from '../../../webhook/controllers/own-writes.js';
import { VirtualClock } from '../../virtual/clock.js';

const at = (revision: number) => ({ metadata: { name: 'x', resourceVersion: String(revision) } });

/** Each renewal takes 100 ms, and the next is sent a second later. Times count from the first. */
async function renewedAt(revisions: number[]) {
  const clock = new VirtualClock();
  const [writes, startMs] = [new OwnWrites(clock), clock.monotonicMs()];
  for (const revision of revisions) {
    const sentMs = clock.monotonicMs();
    await clock.advance(100);
    writes.succeeded(at(revision), sentMs);
    await clock.advance(900);
  }
  return (revision: number) => {
    const period = writes.periodOf(at(revision));
    return period && [period.fromMs - startMs, period.toMs - startMs];
  };
}

describe("dating by the leader's own writes", () => {
  const rows: [string, number[], number, number[] | undefined][] = [
    ['between two renewals', [10, 20, 30], 25, [1000, 2100]],
    ['since the last renewal', [10, 20, 30], 35, [2000, 3000]],
    ['before the first renewal', [10, 20, 30], 5, undefined],
    ['after etcd was restored', [10, 20, 30, 15], 25, [3000, 4000]],
    ['before etcd was restored', [10, 20, 30, 15], 12, undefined],
    ['long ago', Array.from({ length: 901 }, (_, index) => 10 * (index + 1)), 15, undefined],
  ];
  for (const [name, renewals, revision, period] of rows) {
    it(`${period ? 'dates' : 'does not date'} a write from ${name}`, async () => {
      expect((await renewedAt(renewals))(revision)).to.eql(period);
    });
  }
});

describe('the proof that writes work', () => {
  const rows: [string, (number | 'failure')[], number, number][] = [
    ['begins with the election', [], 500, 0],
    ['runs from the first of steady successes', [0, 1000, 2000, 4000], 5000, 0],
    ['begins again after a gap of more than two intervals', [0, 1000, 3001], 3500, 3001],
    ['begins again after one failure, however brief', [0, 1000, 'failure', 1100], 1500, 1100],
    ['is broken as soon as a renewal fails', [0, 1000, 'failure'], 1050, 1050],
    ['is broken while a renewal is overdue', [0, 1000], 3001, 3001],
  ];
  for (const [promise, history, nowMs, sinceMs] of rows) {
    it(promise, () => {
      let timeMs = 0;
      const writes = new OwnWrites({ monotonicMs: () => timeMs } as never);
      for (const entry of history) {
        if (entry === 'failure') writes.failed();
        else writes.succeeded(at(entry), (timeMs = entry));
      }
      timeMs = nowMs;
      expect(writes.unbrokenSinceMs()).to.equal(sinceMs);
    });
  }
});
