import { expect } from 'chai';
import fc from 'fast-check';
import { holderSkewMs, msUntilProven, observe, timingOf } from '../../../shared/lease/expiry.js';
import { POD_BACKED_LABEL } from '../../../shared/lease/labels.js';
import type { Lease } from '../../../shared/lease/lease.js';
import { statusOf } from '../../../shared/lease/state.js';
import { isForeign } from '../../../shared/lease/writers.js';
import { PRODUCT } from '../../../shared/product.js';
import { describeHolding } from '../../../shared/store/wording.js';
import { microTime } from '../../../shared/time/now.js';
import { at, podOwner, sample, SEEDED, seen, specEntry, timeAt } from './samples.js';

const YEAR = 365 * 86_400;
const noDuration = { leaseDurationSeconds: undefined };
const writtenBy = (...managedFields: ReturnType<typeof specEntry>[]) => ({ managedFields });

describe('the proof of expiry', () => {
  const foreign = writtenBy(specEntry('scheduler', -40));
  const cases: [string, Lease, { take: number; reap: number }][] = [
    ['is observation for a fresh Lease', sample(0), { take: 30, reap: 30 }],
    ['adds rounding and skew to the stamp', sample(-30), { take: 3, reap: 3 }],
    ['is complete for an old Lease', sample(-100), { take: -67, reap: -67 }],
    [
      "doubles another program's duration to take",
      sample(-40, {}, foreign),
      { take: 23, reap: -7 },
    ],
    [
      "observes another program's Lease for twice as long to take",
      sample(0, {}, writtenBy(specEntry('scheduler', 0))),
      { take: 60, reap: 30 },
    ],
    [
      "never comes for a pod's Lease that was released",
      sample(
        -100,
        { holderIdentity: '', leaseDurationSeconds: 1 },
        { labels: { [POD_BACKED_LABEL]: 'true' } },
      ),
      { take: Infinity, reap: Infinity },
    ],
    [
      'ignores a slow holder clock',
      sample(0, { renewTime: timeAt(-3600) }),
      { take: 30, reap: 30 },
    ],
    [
      'needs observation when renewTime is newer than the stamp',
      sample(-100, { renewTime: timeAt(YEAR) }),
      { take: 30, reap: 30 },
    ],
    ['needs observation with no stamp', sample(-100, {}, writtenBy()), { take: 60, reap: 30 }],
    [
      'needs observation when a co-owner has no time',
      sample(-100, {}, writtenBy(specEntry(PRODUCT, -100), specEntry('applier', undefined))),
      { take: 60, reap: 30 },
    ],
    ['never comes with no duration', sample(-YEAR, noDuration), { take: Infinity, reap: Infinity }],
    [
      'gives a pod-backed Lease with no duration a minute',
      sample(0, noDuration, { labels: { [POD_BACKED_LABEL]: 'true' } }),
      { take: 60, reap: 60 },
    ],
  ];
  for (const [title, lease, expected] of cases) {
    it(title, () => {
      const seconds = (purpose: 'take' | 'reap') =>
        msUntilProven(seen(lease).observation, at(0), purpose) / 1000;
      expect({ take: seconds('take'), reap: seconds('reap') }).to.eql(expected);
    });
  }

  it('needs observation when only a Date header has told the time', () => {
    const now = { ...at(0), serverMs: undefined, headerMs: at(0).wallMs };
    expect(msUntilProven(seen(sample(-100)).observation, now, 'take')).to.equal(30_000);
  });

  it('starts again at any change of UID, holder, duration or renewTime, and no other', () => {
    const observedAtMs = (lease: Lease) =>
      observe(lease, seen(sample(0)).observation, 9000).observedAtMs;
    for (const changed of [
      sample(0, {}, { uid: 'lease-2' }),
      sample(0, { holderIdentity: 'alice' }),
      sample(0, { leaseDurationSeconds: 31 }),
      sample(0, { renewTime: timeAt(-1) }),
    ]) {
      expect(observedAtMs(changed)).to.equal(9000);
    }
    expect(observedAtMs(sample(0, {}, { labels: { a: 'b' }, resourceVersion: '9' }))).to.equal(0);
  });

  it('never comes early, and always comes, whatever the clocks say', () => {
    const anyError = fc.oneof(
      fc.integer({ min: -5, max: 5 }),
      fc.integer({ min: -YEAR, max: YEAR }),
    );
    const facts = fc.record({
      duration: fc.integer({ min: 1, max: 100 }),
      beforeMs: fc.integer({ min: 0, max: 100_000 }),
      replicaErrorMs: fc.integer({ min: -2000, max: 2000 }),
      holderError: anyError,
      ourError: anyError,
      purpose: fc.constantFrom('take' as const, 'reap' as const),
    });
    const property = fc.property(facts, ({ duration, beforeMs, purpose, ...errors }) => {
      const renewed = -beforeMs / 1000;
      const renewTime = timeAt(renewed + errors.holderError);
      const stamp = Math.floor(renewed + errors.replicaErrorMs / 1000);
      const { observation } = seen(sample(stamp, { leaseDurationSeconds: duration, renewTime }));
      const now = { ...at(0), wallMs: at(errors.ourError).wallMs };
      const expiresInMs = duration * 1000 - beforeMs;
      expect(msUntilProven(observation, now, purpose)).to.be.within(expiresInMs, duration * 1000);
    });
    fc.assert(property, SEEDED);
  });

  it("counts a Lease as another program's unless the plugin wrote its spec last", () => {
    const ours = specEntry(PRODUCT, 0);
    const foreignWith = (...entries: (typeof ours)[]) =>
      isForeign(sample(0, {}, writtenBy(...entries)));
    expect(foreignWith(ours, specEntry('helm', -5, 'holderIdentity'))).to.equal(false);
    expect(foreignWith(ours, specEntry('helm', 5, 'holderIdentity'))).to.equal(true);
    expect(foreignWith(ours, specEntry('scheduler', -5))).to.equal(true);
    expect(foreignWith()).to.equal(true);
  });
});

describe('the state of a Lease', () => {
  const nobody = { holderIdentity: undefined };
  const owned = { ownerReferences: [podOwner('pod-1')] };
  const cases: [Lease, string, string][] = [
    [sample(-10), 'Live', 'held by "bob", and expires in 20s unless renewed'],
    [sample(-30), 'Expired', 'held by "bob", and expired 0s ago'],
    [sample(-YEAR, noDuration), 'Live', 'held by "bob", and never expires'],
    [sample(-10, { renewTime: timeAt(-3600) }), 'Live', 'held by "bob", and expires in 21s'],
    [sample(-99, { renewTime: timeAt(YEAR) }), 'Expired', 'held by "bob", and expired 68s ago'],
    [sample(0, { holderIdentity: '' }), 'Free', 'free'],
    [{ metadata: { name: 'web' } }, 'Free', 'free'],
    [
      sample(-59, { ...nobody, ...noDuration }, owned),
      'Live',
      'backing pod web, and expires in 1s',
    ],
    [sample(-61, { ...nobody, ...noDuration }, owned), 'Expired', 'backing pod web, and expired'],
  ];
  for (const [index, [lease, state, phrase]] of cases.entries()) {
    it(`${index + 1}: is ${state} when ${phrase}`, () => {
      expect(statusOf(seen(lease), at(0)).state).to.equal(state);
      expect(describeHolding(seen(lease), at(0))).to.include(phrase);
    });
  }

  it("does not depend on this machine's clock", () => {
    for (const error of [-YEAR, YEAR]) {
      const now = { ...at(0), wallMs: at(error).wallMs };
      expect(statusOf(seen(sample(-10)), now).remainingMs).to.be.within(19_000, 20_000);
    }
  });

  it("shows a holder's skew only beyond the rounding of the stamp", () => {
    const skew = (seconds: number) =>
      holderSkewMs(timingOf(sample(0, { renewTime: timeAt(seconds) })));
    expect([skew(0.9), skew(-0.5), skew(60.5), skew(-59.5)]).to.eql([0, 0, 60_000, -60_000]);
  });
});

describe('a time in a Lease', () => {
  it('has exactly six fraction digits, and reads back', () => {
    const property = fc.property(fc.double({ min: 0, max: 4e12, noNaN: true }), (ms) => {
      expect(microTime(ms)).to.match(/:\d\d\.\d{6}Z$/);
      expect(Date.parse(microTime(ms))).to.equal(Math.floor(ms));
    });
    fc.assert(property, SEEDED);
  });
});
