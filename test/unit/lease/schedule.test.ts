import { expect } from 'chai';
import fc from 'fast-check';
import { scheduleFor } from '../../../shared/lock/rules/schedule.js';

describe("a holder's schedule", () => {
  it('renews twice, then stops, then kills, all before nine tenths of the ttl', () => {
    const property = fc.property(
      fc.integer({ min: 5, max: 2 ** 31 - 1 }),
      fc.double({ min: 0, max: 0.5, noNaN: true }),
      (ttl, share) => {
        const { renewAfterMs, stopAfterMs, killAfterMs } = scheduleFor(
          ttl,
          Math.floor(share * ttl * 1000),
        );
        expect(renewAfterMs)
          .to.be.above(0)
          .and.below(stopAfterMs / 2);
        expect(stopAfterMs).to.be.at.most(killAfterMs);
        expect(killAfterMs).to.be.below(ttl * 900);
      },
    );
    fc.assert(property, { seed: 1 });
  });

  it('stops a 15s lock after 10.4s of silence, and kills at 13.4s', () => {
    expect(scheduleFor(15)).to.include({ stopAfterMs: 10_400, killAfterMs: 13_400 });
  });
});
