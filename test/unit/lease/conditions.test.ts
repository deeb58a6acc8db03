import { expect } from 'chai';
import { msUntilMet, type Condition } from '../../../shared/lease/conditions.js';
import { isGarbage, type Sweep } from '../../../shared/lease/garbage.js';
import { POD_BACKED_LABEL } from '../../../shared/lease/labels.js';
import { at, sample, seen } from './samples.js';

const NEVER = Infinity;
const LEASES = {
  live: sample(-10),
  lapsing: sample(-31),
  stale: sample(-3600),
  released: sample(-10, { holderIdentity: '' }),
  terraform: sample(-3600, { leaseDurationSeconds: undefined }),
  beating: sample(-10, { holderIdentity: undefined, leaseDurationSeconds: undefined }),
  silent: sample(-70, { holderIdentity: undefined, leaseDurationSeconds: undefined }),
  podBacked: sample(-3600, {}, { labels: { [POD_BACKED_LABEL]: 'true' } }),
};
type Name = keyof typeof LEASES;

describe('the seconds until a condition is met', () => {
  const conditions: Condition[] = [
    ...(['live', 'free', 'expired', 'deleted'] as const).map((kind) => ({ kind })),
    { kind: 'count', count: 0 },
    { kind: 'count', count: 1 },
  ];
  const cases: [Name[], number[]][] = [
    [[], [NEVER, 0, NEVER, 0, 0, NEVER]],
    [['live'], [0, 23, 23, NEVER, 20, 0]],
    [['lapsing'], [NEVER, 2, 2, NEVER, 0, NEVER]],
    [['stale'], [NEVER, 0, 0, NEVER, 0, NEVER]],
    [['released'], [NEVER, 0, NEVER, NEVER, 0, NEVER]],
    [['terraform'], [0, NEVER, NEVER, NEVER, NEVER, 0]],
    [
      ['live', 'stale'],
      [NEVER, 23, 23, NEVER, 20, 0],
    ],
  ];
  for (const [names, expected] of cases) {
    it(`are ${expected.join(', ')} for [${names}]`, () => {
      const leases = names.map((name) => seen(LEASES[name]));
      expect(conditions.map((wanted) => msUntilMet(wanted, leases, at(0)) / 1000)).to.eql(expected);
    });
  }
});

describe('garbage', () => {
  const cases: [string, Sweep, Name[]][] = [
    ['is what has expired', { olderThanMs: 0, free: false }, ['lapsing', 'stale']],
    ['can be narrowed by age', { olderThanMs: 60_000, free: true }, ['stale', 'silent']],
    [
      'can include what is free, but never a heartbeat',
      { olderThanMs: 0, free: true },
      ['lapsing', 'stale', 'released', 'silent'],
    ],
  ];
  for (const [title, sweep, expected] of cases) {
    it(title, () => {
      const found = Object.entries(LEASES).filter(([, lease]) =>
        isGarbage(seen(lease), sweep, at(0)),
      );
      expect(found.map(([name]) => name)).to.eql(expected);
    });
  }
});
