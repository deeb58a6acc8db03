import { expect } from 'chai';
import fc from 'fast-check';
import { observe } from '../../../shared/lease/expiry.js';
import { hostSlotOf } from '../../../shared/lock/request.js';
import { slotName } from '../../../shared/lock/rules/slots.js';
import { decideTurn } from '../../../shared/lock/rules/turn.js';
import { specEntry } from './samples.js';

const now = { monotonicMs: 100_000, wallMs: 0, serverMs: undefined };

/** A 10s Lease that we have watched stay the same for `silentMs`. */
function seen(name: string, holderIdentity: string, silentMs: number, metadata = {}) {
  const lease = {
    metadata: { name, managedFields: [specEntry('kubectl-lease', 0)], ...metadata },
    spec: { holderIdentity, leaseDurationSeconds: 10 },
  };
  return { lease, observation: observe(lease, undefined, now.monotonicMs - silentMs) };
}
const slot = (index: number, holder: string, slots: number, silentMs = 0) =>
  seen(slotName('x', index), holder, silentMs, {
    annotations: { 'kubectl-lease.io/slots': String(slots) },
  });
const ticket = (arrival: number, silentMs = 0) =>
  seen(`t${arrival}`, 'w', silentMs, {
    labels: { 'kubectl-lease.io/ticket': 'true' },
    resourceVersion: String(arrival),
  });
const me = { name: 'x', holder: 'me', slots: 1, reentrant: false, maxSkewMs: undefined };

describe('whose turn it is', () => {
  const cases = [
    ['a missing Lease', {}, [], undefined, { kind: 'take', slot: 0 }],
    ['a free Lease', {}, [seen('x', '', 0)], undefined, { kind: 'take' }],
    [
      'a Lease 1ms short of expiry',
      {},
      [seen('x', 'a', 9999)],
      undefined,
      { kind: 'wait', forMs: 1 },
    ],
    ['an expired Lease', {}, [seen('x', 'a', 10_000)], undefined, { kind: 'take' }],
    ['our name by chance', {}, [seen('x', 'me', 0)], undefined, { kind: 'wait' }],
    [
      'our name on purpose',
      { reentrant: true },
      [seen('x', 'me', 0), ticket(1)],
      undefined,
      { kind: 'take' },
    ],
    [
      'a queue that we are not in',
      {},
      [ticket(5)],
      undefined,
      { kind: 'wait', ahead: 1, place: undefined },
    ],
    ['an earlier ticket', {}, [ticket(9), ticket(10)], 10n, { kind: 'wait', place: 2 }],
    ['only later tickets', {}, [ticket(9), ticket(10)], 9n, { kind: 'take' }],
    ['an earlier ticket that expired', {}, [ticket(1, 10_000)], 2n, { kind: 'take' }],
    ['a second slot', { slots: 2 }, [slot(0, 'a', 2)], undefined, { kind: 'take', slot: 1 }],
    ['a live holder with other slots', {}, [slot(1, 'a', 2)], undefined, { kind: 'mismatch' }],
    [
      'an expired holder with other slots',
      {},
      [slot(1, 'a', 2, 10_000)],
      undefined,
      { kind: 'take', slot: 0 },
    ],
  ] as const;
  for (const [title, changes, leases, arrival, expected] of cases) {
    it(`is "${expected.kind}" for ${title}`, () => {
      const turn = decideTurn({ ...me, ...changes }, leases, arrival, now);
      expect({ ...turn, ahead: turn.ahead?.length }).to.include(expected);
    });
  }

  it('takes a slot exactly when one is open, and never a live one', () => {
    const states = fc.array(
      fc.record({ holder: fc.constantFrom('', 'a', 'me'), silentMs: fc.nat(20_000) }),
      { minLength: 1, maxLength: 5 },
    );
    const property = fc.property(states, (slots) => {
      const leases = slots.map(({ holder, silentMs }, index) =>
        slot(index, holder, slots.length, silentMs),
      );
      const open = slots.map(({ holder, silentMs }) => holder === '' || silentMs >= 10_000);
      const turn = decideTurn({ ...me, slots: slots.length }, leases, undefined, now);
      expect(turn.kind === 'take' ? open[turn.slot] : !open.includes(true)).to.equal(true);
    });
    fc.assert(property, { seed: 1 });
  });
});

describe('the hold that a step runs under', () => {
  it("is in one of its own lock's slots, and never another lock that has such a name", () => {
    const request = { name: 'x', asStep: { holder: 'me' } } as never;
    const ours = seen('x-slot-1', 'me', 0, { labels: { 'kubectl-lease.io/lock': 'x' } });
    const namesake = seen('x-slot-1', 'me', 0);
    expect(hostSlotOf(request, [ours])).to.equal(ours);
    expect(hostSlotOf(request, [namesake])).to.equal(undefined);
  });
});
