import { expect } from 'chai';
import { whyRefused } from '../../../shared/lease/guards.js';
import { newLease } from '../../../shared/lease/kind.js';
import { recordsSuccess, withoutSuccess, withSuccess } from '../../../shared/lock/rules/once.js';

const values = (count: number) => Array.from({ length: count }, (_, index) => `release-${index}`);
const after = (texts: string[]) => texts.reduce(withSuccess, newLease('lock', 'ns', 'x'));

describe('the record of --once', () => {
  it('has the last 1,000 values, in under 11 kB', () => {
    const lease = after(values(1001));
    const forgotten = values(1002).filter((value) => !recordsSuccess(lease, value));
    expect(forgotten).to.eql(['release-0', 'release-1001']);
    expect(JSON.stringify(lease.metadata.annotations).length).to.be.below(11_000);
  });

  it('forgets only the values that are run again, and keeps the Lease until none is left', () => {
    const [first, second, ...rest] = values(15);
    const lease = [first, ...rest].reduce(withoutSuccess, after(values(15)));
    expect(values(15).filter((value) => recordsSuccess(lease, value))).to.eql([second]);
    expect(whyRefused(lease, 'collect')).to.contain('--once');
    expect(withoutSuccess(lease, second).metadata.annotations).to.eql({});
  });
});
