import { expect } from 'chai';
import { DialLimiter } from '../../../shared/kube/http/dial-limiter.js';
import type { Clock } from '../../../shared/time/clock.js';

describe('the dial limiter', () => {
  let nowMs: number;
  let limiter: DialLimiter;
  beforeEach(() => {
    nowMs = 0;
    limiter = new DialLimiter({ monotonicMs: () => nowMs } as Clock);
  });
  const takeAll = () => Array.from({ length: 100 }, () => limiter.take()).filter((ms) => ms === 0);

  it('allows 20 dials at once, however long it was idle', () => {
    expect(takeAll()).to.have.length(20);
    nowMs += 3_600_000;
    expect(takeAll()).to.have.length(20);
  });

  it('then allows 50 a second, and says when the next turn is', () => {
    takeAll();
    expect(limiter.take()).to.equal(20);
    let dials = 0;
    while (++nowMs <= 1000) dials += takeAll().length;
    expect(dials).to.equal(50);
  });
});
