import { expect } from 'chai';
import fc from 'fast-check';
import {
  countSince,
  decideBrake,
  haveReturned,
  isExemptFromBrake,
  brakeStateOf,
  countHeartbeats,
  type Cadence,
} from '../../../shared/reaping/brake.js';
import { REPORT_ANNOTATION } from '../../../shared/lease/labels.js';
import { reportOf, withReport } from '../../../shared/reaping/report.js';

const FREE = brakeStateOf([], -Infinity, 0);
const beat = (heard: number, ttl = 15) => ({
  heardMs: heard * 1000,
  intervalMs: (ttl * 1000) / 3,
  durationMs: ttl * 1000,
});
const many = (count: number, heard: number, ttl?: number) => Array(count).fill(beat(heard, ttl));

/** The verdict on `subject`, at its deadline unless a time is given. */
function verdict(
  subject: Cadence,
  others: Cadence[],
  nowMs = subject.heardMs + subject.durationMs,
) {
  return decideBrake(
    countHeartbeats(subject, [{ heartbeats: [subject, ...others], state: FREE }], nowMs),
  );
}

describe("the brake's rule", () => {
  const rows: [string, Cadence[], string, number?][] = [
    ['a lone client', [], 'clear'],
    ['four silent together', many(3, 2), 'clear'],
    ['five silent together', many(4, 2), 'engage'],
    ['five silent, and four live', [...many(4, 2), ...many(4, 14)], 'engage'],
    ['five silent, and five live', [...many(4, 2), ...many(5, 14)], 'clear'],
    ['one silent, and many that were dead before it', many(50, -20), 'clear'],
    ['one silent, and many that died after its deadline', many(50, 20), 'clear', 60_000],
    ['one silent, and many not yet due', many(50, 0, 60), 'clear'],
    ['two silent, and many not yet due', [beat(1), ...many(50, 0, 60)], 'doubt'],
    [
      'two silent, three heard, and many not yet due',
      [beat(1), ...many(3, 14, 60), ...many(50, 0, 60)],
      'clear',
    ],
    ['two silent, and many that are not due for long', [beat(1), ...many(50, 0, 3600)], 'clear'],
    [
      'one silent, and four that have just come back',
      Array(4).fill({ ...beat(24), isReturn: true }),
      'doubt',
      25_000,
    ],
    [
      'one silent, and four that came back an interval ago',
      Array(4).fill({ ...beat(20), isReturn: true }),
      'clear',
      25_000,
    ],
    ['one silent, and many just late', many(50, -6, 60), 'doubt'],
  ];
  for (const [what, others, expected, nowMs] of rows) {
    it(`${what}: ${expected}`, () => expect(verdict(beat(0), others, nowMs)).to.equal(expected));
  }

  it('counts those that were live at the earliest that the subject can have renewed', () => {
    const subject = { ...beat(20), notBeforeMs: 2000 };
    expect(verdict(subject, many(4, 2))).to.equal('engage');
    expect(verdict(beat(20), many(4, 2))).to.equal('clear');
  });

  const waits = [
    [{ silent: 1, late: 3, heard: 0, pending: 9 }, 'clear'],
    [{ silent: 1, late: 4, heard: 4, pending: 9 }, 'engage'],
  ] as const;
  for (const [count, expected] of waits) {
    it(`doubts ${count.late} late ones for 29 s, and then says ${expected}`, () =>
      expect([28_999, 29_000].map((ms) => decideBrake(count, ms))).to.eql(['doubt', expected]));
  }

  const phases = (minLength: number) =>
    fc.array(fc.double({ min: 0, max: 1, noNaN: true }), { minLength, maxLength: 40 });
  const ttls = fc.integer({ min: 1, max: 7200 });

  it('engages by the first deadline when five or more clients of one ttl stop together', () => {
    const property = fc.property(ttls, phases(5), (ttl, ages) => {
      const [first, ...others] = ages
        .toSorted((a, b) => b - a)
        .map((age) => beat((-age * ttl) / 3, ttl));
      expect(verdict(first, others)).to.equal('engage');
    });
    fc.assert(property, { seed: 1, numRuns: 500 });
  });

  it('never delays one dead client among any that renew on time', () => {
    const others = fc.array(fc.tuple(ttls, fc.double({ min: 0, max: 0.99, noNaN: true })));
    const property = fc.property(ttls, others, (ttl, live) => {
      const beats = live.map(([own, age]) => beat(ttl - (age * own) / 3, own));
      expect(verdict(beat(0, ttl), beats)).to.equal('clear');
    });
    fc.assert(property, { seed: 1, numRuns: 500 });
  });

  it('is never in doubt once every client has been heard or has fallen silent', () => {
    const count = fc.nat(30);
    const property = fc.property(count, count, (silent, heard) => {
      const expected = silent >= 5 && silent > heard ? 'engage' : 'clear';
      expect(decideBrake({ silent, heard, late: 0, pending: 0 })).to.equal(expected);
    });
    fc.assert(property, { seed: 1, numRuns: 500 });
  });
});

describe('a hold', () => {
  const hold = { silent: 5, onsetMs: 0, sinceMs: 15_000, untilMs: 100_000 };
  const rows = [
    ['in force', hold, -Infinity, 50, [100_000, false]],
    ['that has run out', hold, -Infinity, 100, [-Infinity, true]],
    [
      'that ended as clients returned',
      { ...hold, returned: true },
      -Infinity,
      101,
      [100_000, false],
    ],
    ['that was resumed', hold, 20_000, 50, [-Infinity, true]],
    ['that began after the last resume', hold, 10_000, 50, [100_000, false]],
  ] as const;
  for (const [what, given, resumedMs, seconds, expected] of rows) {
    it(`${what} brakes until ${expected[0]}, and ${expected[1] ? 'cannot' : 'can'} be repeated`, () => {
      const state = brakeStateOf([undefined, given], resumedMs, seconds * 1000);
      expect([state.brakedUntilMs, isExemptFromBrake(beat(0), state)]).to.eql(expected);
    });
  }

  it('ends once as many have renewed as are still silent, not counting those long dead', () => {
    const after = (heard: number) => {
      const heartbeats = [...many(6 - heard, 0), ...many(heard, 49), ...many(9, -60)];
      return haveReturned(countSince(hold, [{ heartbeats, state: FREE }], 50_000));
    };
    expect([0, 2, 3, 6].map(after)).to.eql([false, false, true, true]);
  });

  it("is read back from the leader's report, and a report of any other shape is ignored", () => {
    const report = {
      leader: 'a',
      maxSkewMs: 0,
      missingLeaseGraceMs: 1,
      problems: [],
      holds: [hold],
    };
    expect(reportOf(withReport({ metadata: { name: 'x' } }, report))).to.eql(report);
    const changes = [
      { holds: [null] },
      { holds: [{}] },
      { namespaces: 'a' },
      { problems: 1 },
      { webhook: 1 },
    ];
    const texts = changes.map((change) => JSON.stringify({ ...report, ...change }));
    for (const text of ['', 'null', '{', ...texts]) {
      const metadata = { name: 'x', annotations: { [REPORT_ANNOTATION]: text } };
      expect(reportOf({ metadata }), text).to.equal(undefined);
    }
  });
});
