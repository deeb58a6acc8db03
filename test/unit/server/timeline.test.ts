import { expect } from 'chai';
import { Timeline } from '../../../webhook/controllers/timeline.js';
import { VirtualClock } from '../../virtual/clock.js';

const at = (revision: number) => ({ metadata: { name: 'x', resourceVersion: String(revision) } });

/** Each renewal takes 100 ms, and the next is sent a second later. Times count from the first. */
async function renewedAt(revisions: number[]) {
  const clock = new VirtualClock();
  const [timeline, startMs] = [new Timeline(clock), clock.monotonicMs()];
  for (const revision of revisions) {
    const sentMs = clock.monotonicMs();
    await clock.advance(100);
    timeline.add(at(revision), sentMs);
    await clock.advance(900);
  }
  return (revision: number) => {
    const period = timeline.periodOf(at(revision));
    return period && [period.fromMs - startMs, period.toMs - startMs];
  };
}

describe("the leader's timeline", () => {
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
