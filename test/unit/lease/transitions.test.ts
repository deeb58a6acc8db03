import { expect } from 'chai';
import { blankLease } from '../../../shared/lease/lease.js';
import { reasonOf } from '../../../shared/lease/state.js';
import { isSameAcquisition, released, renewed, taken } from '../../../shared/lease/transitions.js';
import { broken, isBroken } from '../../../shared/lock/rules/placeholders.js';
import { sample, specEntry } from './samples.js';

const terms = (holder: string, reason?: string) => ({ holder, ttlSeconds: 15, reason });
const blank = blankLease('ns', 'x');
const stored = {
  ...blank,
  metadata: { ...blank.metadata, uid: 'u' },
  spec: { strategy: 'Unknown', leaseTransitions: 4, leaseDurationSeconds: 1 },
};
const held = taken(stored, terms('a', 'why'), 1000);

describe('lock transitions', () => {
  const cases = [
    ['a new Lease', taken(blank, terms('a'), 1000), 'a', 15, 0, undefined],
    ['a takeover', taken(held, terms('b'), 2000), 'b', 15, 6, undefined],
    ['the same holder again', taken(held, terms('a'), 2000), 'a', 15, 5, 'why'],
    ['a renewal', renewed(held, 2000), 'a', 15, 5, 'why'],
    ['a release', released(held, 2000), '', 1, 5, undefined],
    ['a break', broken(held, 'bob', 'stuck', 2000), 'broken-by:bob', 30, 6, 'stuck'],
  ] as const;
  for (const [
    title,
    lease,
    holderIdentity,
    leaseDurationSeconds,
    leaseTransitions,
    reason,
  ] of cases) {
    it(`writes what client-go expects for ${title}`, () => {
      expect(lease.spec).to.include({ holderIdentity, leaseDurationSeconds, leaseTransitions });
      expect(lease.spec?.renewTime).to.match(/:0\d\.000000Z$/);
      expect(reasonOf(lease)).to.equal(reason);
      expect(isBroken(lease)).to.equal(title === 'a break');
      if (lease.metadata.uid) expect(lease.spec).to.include({ strategy: 'Unknown' });
    });
  }

  it("keeps a placeholder for one ttl after our own holder, and two after another program's", () => {
    const seconds = (manager: string) =>
      broken(sample(0, {}, { managedFields: [specEntry(manager, 0)] }), 'bob', undefined, 0).spec
        ?.leaseDurationSeconds;
    expect([seconds('kubectl-lease'), seconds('scheduler')]).to.eql([30, 60]);
  });

  it('never lets the count of transitions overflow its int32', () => {
    const full = { ...stored, spec: { leaseTransitions: 2 ** 31 - 1 } };
    expect(taken(full, terms('a'), 0).spec?.leaseTransitions).to.equal(2 ** 31 - 1);
  });

  it('tells a tenure from a later one of the same holder, and from another Lease', () => {
    expect(isSameAcquisition(renewed(held, 2000), held)).to.equal(true);
    expect(isSameAcquisition(taken(released(held, 2000), terms('a'), 3000), held)).to.equal(false);
    expect(isSameAcquisition({ ...held, metadata: { name: 'x', uid: 'other' } }, held)).to.equal(
      false,
    );
  });
});
