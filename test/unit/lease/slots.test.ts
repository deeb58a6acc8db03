import { expect } from 'chai';
import fc from 'fast-check';
import { checkSlots } from '../../../shared/lock/request.js';
import { lockLabelValue } from '../../../shared/lock/rules/slots.js';
import { newTicket } from '../../../shared/lock/rules/tickets.js';
import { isLabelValue, isName } from '../../../shared/text/names.js';

const names = fc.stringMatching(/^[a-z]([-a-z.]{0,251}[a-z])?$/, { size: 'max' }).filter(isName);

describe("a lock's label and tickets", () => {
  it('are valid for every name', () => {
    const property = fc.property(names, (name) => {
      const ticket = newTicket(
        { namespace: 'ns', name },
        '0123456789',
        { holder: 'a', ttlSeconds: 9 },
        0,
      );
      expect([isLabelValue(lockLabelValue(name)), isName(ticket.metadata.name)]).to.deep.equal([
        true,
        true,
      ]);
    });
    fc.assert(property, { seed: 1 });
  });

  it('keep the stored form, and tell apart long names that begin alike', () => {
    expect(lockLabelValue('deploy')).to.equal('deploy');
    expect(lockLabelValue('a'.repeat(64))).to.equal(`${'a'.repeat(47)}db007849f35ebbe5`);
    expect(lockLabelValue(`${'a'.repeat(99)}b`)).to.not.equal(lockLabelValue(`${'a'.repeat(99)}c`));
  });

  it('refuse a name with no room for a slot number', () => {
    expect(checkSlots('a'.repeat(253), 1)).to.equal(1);
    expect(() => checkSlots('a'.repeat(247), 2)).to.throw('too long');
  });
});
