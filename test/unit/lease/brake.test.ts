import { expect } from 'chai';
import fc from 'fast-check';
import { REPORT_ANNOTATION } from '../../../shared/lease/labels.js';
import {
  applying,
  brakedUntilMs,
  countHeartbeats,
  decideBrake,
  haveReturned,
  isGivenUp,
  type Engagement,
} from '../../../shared/reaping/brake.js';
import type { Cadence } from '../../../shared/reaping/cadence.js';
import { reportOf, withReport } from '../../../shared/reaping/report.js';

/** Each was last heard `age` seconds before time 0. */
function many(count: number, age: number, { ttl = 15, began = 1e6, basis = 'listed' } = {}) {
  const times = { heardMs: -age * 1000, beganMs: -began * 1000 };
  const cadence = { ...times, basis, intervalMs: (ttl * 1000) / 3, durationMs: ttl * 1000 };
  return Array<Cadence>(count).fill(cadence as Cadence);
}
const live = (count: number) => many(count, 1);
const missing = (count: number) => many(count, 6);
const silent = (count: number) => many(count, 8);
const stateOf = (...groups: Cadence[][]) => decideBrake(countHeartbeats(groups.flat(), 0));

describe("the brake's rule", () => {
  const rows: [string, Cadence[][], string][] = [
    ['nobody', [], 'running'],
    ['four silent', [silent(4)], 'running'],
    ['five silent', [silent(5)], 'braked'],
    ['five silent, and four live', [silent(5), live(4)], 'braked'],
    ['five silent, and five live', [silent(5), live(5)], 'waiting'],
    ['four silent, and one missing', [silent(4), missing(1)], 'waiting'],
    ['one silent of five', [silent(1), live(4)], 'running'],
    ['two missing of five', [missing(2), live(3)], 'waiting'],
    ['two missing of ten', [missing(2), live(8)], 'waiting'],
    ['two missing of eleven', [missing(2), live(9)], 'running'],
    [
      'two missing, and a newcomer since',
      [silent(2), live(3), many(1, 1, { began: 1 })],
      'running',
    ],
    [
      'two missing, and a newcomer before',
      [silent(2), live(3), many(1, 1, { began: 4 })],
      'waiting',
    ],
    [
      'one long dead, and two missing',
      [many(1, 9000), missing(2), many(6, 1, { began: 60 })],
      'waiting',
    ],
    ['five silent, and four newcomers', [silent(5), many(4, 1, { began: 1 })], 'braked'],
    ['five of an hour, 19 s late', [many(5, 1219, { ttl: 3600 })], 'waiting'],
    ['five of an hour, 20 s late', [many(5, 1220, { ttl: 3600 })], 'braked'],
    ['five scheduled jobs, 9m late', [many(5, 1740, { ttl: 3600, basis: 'steady' })], 'waiting'],
    ['five scheduled jobs, 10m late', [many(5, 1800, { ttl: 3600, basis: 'steady' })], 'braked'],
  ];
  for (const [what, groups, state] of rows) {
    it(`${what}: ${state}`, () => expect(stateOf(...groups)).to.equal(state));
  }

  const ttls = fc.integer({ min: 3, max: 3600 });
  const share = fc.double({ min: 0, max: 0.99, noNaN: true });

  it('never delays one dead client among any that renew on time', () => {
    const property = fc.property(ttls, fc.array(fc.tuple(ttls, share)), (dead, others) => {
      const living = others.map(([ttl, part]) => many(1, (part * ttl) / 3, { ttl }));
      expect(stateOf(many(1, dead, { ttl: dead }), ...living)).to.equal('running');
    });
    fc.assert(property, { seed: 1, numRuns: 500 });
  });

  it('is braked by the first expiry of five or more that were cut off together', () => {
    const property = fc.property(ttls, fc.array(share, { minLength: 5 }), (ttl, phases) => {
      const cutOff = phases.map((part) => many(1, ttl - (part * ttl) / 3, { ttl }));
      expect(stateOf(...cutOff)).to.equal('braked');
    });
    fc.assert(property, { seed: 1, numRuns: 500 });
  });
});

describe('an engagement', () => {
  const cluster = { silent: 5, onsetMs: 0, sinceMs: 15, untilMs: 100 };
  const own = { ...cluster, namespace: 'a', sinceMs: 5, untilMs: 60 };
  const rows: [string, Engagement[], resumedMs: number, nowMs: number, untilMs: number][] = [
    ['in force', [cluster], -Infinity, 50, 100],
    ['that has run out', [cluster], -Infinity, 100, -Infinity],
    ['whose countdown stands still', [{ ...cluster, leftMs: 70 }], -Infinity, 500, 570],
    ['that ended as clients returned', [{ ...cluster, returned: true }], -Infinity, 101, 100],
    ['that was resumed', [cluster], 20, 50, -Infinity],
    ['that began after the last resume', [cluster], 10, 50, 100],
    ["of a namespace, under the cluster's", [own, cluster], -Infinity, 50, 60],
    ["that ran out under the cluster's", [own, cluster], -Infinity, 70, -Infinity],
    ["that ran out before the cluster's", [{ ...own, untilMs: 10 }, cluster], -Infinity, 70, 100],
    ["that let go under the cluster's", [{ ...own, returned: true }, cluster], -Infinity, 70, 100],
  ];
  for (const [what, engagements, resumedMs, nowMs, untilMs] of rows) {
    it(`${what} brakes until ${untilMs}`, () => {
      expect(brakedUntilMs(applying(engagements, resumedMs, nowMs), nowMs)).to.equal(untilMs);
    });
  }

  const began = { ...cluster, sinceMs: -3000 };
  const returns: [string, Cadence[][], total: number | undefined, boolean][] = [
    ['two of six have renewed', [live(2), silent(4)], undefined, false],
    ['three of six have', [live(3), silent(3)], undefined, true],
    ['none is silent yet, and none has renewed', [many(6, 4)], undefined, false],
    ['three of four have, and eight are gone', [live(3), silent(1)], 12, false],
    ['all that are left have', [live(3)], 12, true],
    ['none is left', [], 12, true],
  ];
  for (const [what, groups, total, expected] of returns) {
    it(`${expected ? 'lets go' : 'stays on'} when ${what}`, () => {
      expect(haveReturned(groups.flat(), { ...began, total }, 0)).to.equal(expected);
    });
  }

  it('gives up on what was silent at a resume, or had expired when it ran out', () => {
    const heartbeats = [...missing(1), ...silent(1), ...many(1, 15)];
    expect(heartbeats.map((each) => isGivenUp(each, 0, -Infinity))).to.eql([false, true, true]);
    expect(heartbeats.map((each) => isGivenUp(each, -Infinity, 0))).to.eql([false, false, true]);
  });

  it("is read back from the leader's report, and a report of any other shape is ignored", () => {
    const report = {
      leader: 'a',
      maxSkewMs: 0,
      missingLeaseGraceMs: 1,
      problems: [],
      holds: [own, { ...cluster, total: 9, leftMs: 70 }],
      doubts: [{ namespace: 'a', sinceMs: 1, untilMs: 2 }],
    };
    expect(reportOf(withReport({ metadata: { name: 'x' } }, report))).to.eql(report);
    const changes = [
      { holds: [null] },
      { holds: [{}] },
      { holds: [{ ...cluster, leftMs: 'a' }] },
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
