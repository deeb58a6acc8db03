import { expect } from 'chai';
import { OwnWrites } from '../../../webhook/controllers/own-writes.js';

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
        else {
          timeMs = entry;
          writes.succeeded();
        }
      }
      timeMs = nowMs;
      expect(writes.unbrokenSinceMs()).to.equal(sinceMs);
    });
  }
});
