// Whether a contender may take a lock now: a pure decision over the lock's slots and tickets.

import { isKind } from '../../lease/kind.js';
import { isExclusive, type Lease } from '../../lease/lease.js';
import { holderOf, msUntilAvailable, statusOf, type ObservedLease } from '../../lease/state.js';
import type { Now } from '../../time/now.js';
import { slotName, slotNumberOf, slotsOf } from './slots.js';
import { aheadOf, arrivalOf, HEAD_OF_QUEUE, queueOf } from './tickets.js';

export interface Contender {
  readonly name: string;
  readonly holder: string;
  readonly slots: number;
  /** The holder was named on purpose, so a Lease in that name is already ours. */
  readonly reentrant: boolean;
  readonly maxSkewMs: number | undefined;
  /** Wait for the holders of every slot, whatever number they asked for. */
  readonly exclusive?: boolean | undefined;
  /** The slot whose hold we would run under, as a step. */
  readonly host?: ObservedLease | undefined;
  /** For a key, the freeze that covers it. For a freeze, the keys that are held. */
  readonly opposed?: readonly ObservedLease[] | undefined;
  /** For a key, the tickets of the freezes that wait. They keep out all but those who are in. */
  readonly freezes?: readonly ObservedLease[] | undefined;
}

export interface Waiting {
  readonly kind: 'wait';
  /** The held Lease that will expire first, if one is in the way. */
  readonly blocker: ObservedLease | undefined;
  /** The other slots, or keys, that are in the way. */
  readonly others: readonly ObservedLease[];
  /** The tickets of the waiters who came earlier, first come first. */
  readonly ahead: readonly ObservedLease[];
  /** Our place in the queue, from 1. Undefined without a ticket. */
  readonly place: number | undefined;
  /** When time alone may change the answer. */
  readonly forMs: number;
}

export type Turn =
  /** `spare`: the other slots that would do as well. */
  | { readonly kind: 'take'; readonly slot: number; readonly spare?: readonly number[] }
  | { readonly kind: 'join'; readonly slot: number; readonly host: Lease }
  /** A live holder asked for another number of slots. */
  | { readonly kind: 'mismatch'; readonly rival: ObservedLease }
  | Waiting;

/** Holders that asked for another number of slots, and are not proven gone. */
export function rivalsOf(
  me: { readonly slots: number; readonly maxSkewMs?: number | undefined },
  leases: readonly ObservedLease[],
  now: Now,
): ObservedLease[] {
  return leases.filter(
    (seen) =>
      !isKind(seen.lease, 'ticket') &&
      slotsOf(seen.lease) !== me.slots &&
      msUntilAvailable(seen, now, me.maxSkewMs) > 0,
  );
}

/** Others take a lock past a slot that has expired, and leave its Lease as it is. */
function mayJoin(
  { maxSkewMs }: Contender,
  host: ObservedLease,
  leases: readonly ObservedLease[],
  now: Now,
): boolean {
  const slots = slotsOf(host.lease);
  if (slots > 1 && msUntilAvailable(host, now, maxSkewMs) <= 0) return false;
  return rivalsOf({ slots, maxSkewMs }, leases, now).length === 0;
}

/** The lowest open slots are for those who are ahead, one each, so that all can write at once. */
function leftOver(
  open: readonly number[],
  ahead: readonly ObservedLease[],
  slots: readonly (ObservedLease | undefined)[],
): number[] {
  if (ahead.some(({ lease }) => arrivalOf(lease) === HEAD_OF_QUEUE)) return [];
  // A waiter deletes its ticket only after it has taken a slot.
  const served = new Set(
    slots.flatMap((seen, slot) => (seen && !open.includes(slot) ? [holderOf(seen.lease)] : [])),
  );
  return open.slice(ahead.filter(({ lease }) => !served.has(holderOf(lease))).length);
}

/** `arrival` is that of our own ticket. Without one we stand behind every waiter. */
export function decideTurn(
  me: Contender,
  leases: readonly ObservedLease[],
  arrival: bigint | undefined,
  now: Now,
): Turn {
  const remaining = (seen: ObservedLease | undefined): number =>
    msUntilAvailable(seen, now, me.maxSkewMs);
  const opposed = me.opposed?.filter((seen) => remaining(seen) > 0) ?? [];
  if (me.host && mayJoin(me, me.host, leases, now) && opposed.length === 0)
    return { kind: 'join', slot: slotNumberOf(me.name, me.host.lease), host: me.host.lease };

  const byName = new Map(leases.map((seen) => [seen.lease.metadata.name, seen]));
  const slots = Array.from({ length: me.slots }, (_, slot) => byName.get(slotName(me.name, slot)));

  const rivals = rivalsOf(me, leases, now);
  const rival = rivals.find(
    (seen) => statusOf(seen, now).state === 'Live' && !isExclusive(seen.lease),
  );
  if (rival && !me.exclusive) return { kind: 'mismatch', rival };

  const own = slots.findIndex((seen) => seen && holderOf(seen.lease) === me.holder);
  const isClear = rivals.length + opposed.length === 0;
  if (me.reentrant && own >= 0 && isClear) return { kind: 'take', slot: own };

  const ahead = aheadOf(leases, arrival, now);
  const freezes = queueOf(me.freezes ?? [], now);
  const open = slots.flatMap((seen, slot) => (remaining(seen) <= 0 ? [slot] : []));
  const held = open.length === 0 ? slots.filter((seen) => seen !== undefined) : rivals;
  const inTheWay = [opposed, held, freezes].find((some) => some.length > 0) ?? [];
  const [blocker, ...others] = inTheWay.toSorted((a, b) => remaining(a) - remaining(b));
  const [slot, ...rest] = leftOver(open, ahead, slots);
  // With a ticket, the rest are for those behind us.
  const spare = arrival === undefined ? rest : [];
  if (!blocker && slot !== undefined) return { kind: 'take', slot, spare };

  const ticketsMs = [...freezes, ...ahead].map((seen) => statusOf(seen, now).remainingMs);
  const forMs = Math.min(blocker ? remaining(blocker) : Infinity, ...ticketsMs);
  const place = arrival === undefined ? undefined : ahead.length + 1;
  return { kind: 'wait', blocker, others, ahead, place, forMs };
}
