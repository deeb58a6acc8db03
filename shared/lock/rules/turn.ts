// Whether a contender may take a lock now: a pure decision over the lock's slots and tickets.

import type { Now } from '../../time/now.js';
import { msUntilProven } from '../../lease/expiry.js';
import { isExclusive, slotName, slotsOf } from './slots.js';
import { holderOf, isFree, statusOf, type ObservedLease } from '../../lease/state.js';
import { arrivalOf, isTicket, queueOf } from './tickets.js';

export interface Contender {
  readonly name: string;
  readonly holder: string;
  readonly slots: number;
  /** The holder was named on purpose, so a Lease in that name is already ours. */
  readonly reentrant: boolean;
  readonly maxSkewMs: number | undefined;
  /** Wait for the holders of every slot, whatever number they asked for. */
  readonly exclusive?: boolean | undefined;
}

export interface Waiting {
  readonly kind: 'wait';
  /** The held Lease that will expire first, if one is in the way. */
  readonly blocker: ObservedLease | undefined;
  /** The tickets of the waiters who came earlier, first come first. */
  readonly ahead: readonly ObservedLease[];
  /** Our place in the queue, from 1. Undefined without a ticket. */
  readonly place: number | undefined;
  /** When time alone may change the answer. */
  readonly forMs: number;
}

export type Turn =
  | { readonly kind: 'take'; readonly slot: number }
  /** A live holder asked for another number of slots. */
  | { readonly kind: 'mismatch'; readonly rival: ObservedLease }
  | Waiting;

/** How long until the Lease may be taken from its holder; 0 or less if it may be now. */
export function msUntilAvailable(
  seen: ObservedLease | undefined,
  now: Now,
  maxSkewMs?: number,
): number {
  if (!seen || isFree(seen.lease)) return 0;
  return msUntilProven(seen.observation, now, 'take', maxSkewMs);
}

/** Holders that asked for another number of slots, and are not proven gone. */
export function rivalsOf(
  me: Contender,
  leases: readonly ObservedLease[],
  now: Now,
): ObservedLease[] {
  return leases.filter(
    (seen) =>
      !isTicket(seen.lease) &&
      slotsOf(seen.lease) !== me.slots &&
      msUntilAvailable(seen, now, me.maxSkewMs) > 0,
  );
}

/** `arrival` is that of our own ticket. Without one we stand behind every waiter. */
export function decideTurn(
  me: Contender,
  leases: readonly ObservedLease[],
  arrival: bigint | undefined,
  now: Now,
): Turn {
  const byName = new Map(leases.map((seen) => [seen.lease.metadata.name, seen]));
  const slots = Array.from({ length: me.slots }, (_, slot) => byName.get(slotName(me.name, slot)));
  const remaining = (seen: ObservedLease | undefined): number =>
    msUntilAvailable(seen, now, me.maxSkewMs);

  const rivals = rivalsOf(me, leases, now);
  const rival = rivals.find(
    (seen) => statusOf(seen, now).state === 'Live' && !isExclusive(seen.lease),
  );
  if (rival && !me.exclusive) return { kind: 'mismatch', rival };

  const own = slots.findIndex((seen) => seen && holderOf(seen.lease) === me.holder);
  if (me.reentrant && own >= 0 && rivals.length === 0) return { kind: 'take', slot: own };

  const ahead = queueOf(leases, now).filter(
    ({ lease }) => arrival === undefined || arrivalOf(lease) < arrival,
  );
  const open = slots.findIndex((seen) => remaining(seen) <= 0);
  const [blocker] = (open < 0 ? slots : rivals).toSorted((a, b) => remaining(a) - remaining(b));
  if (!blocker && ahead.length === 0) return { kind: 'take', slot: open };

  const ticketsMs = ahead.map((seen) => statusOf(seen, now).remainingMs);
  const forMs = Math.min(blocker ? remaining(blocker) : Infinity, ...ticketsMs);
  const place = arrival === undefined ? undefined : ahead.length + 1;
  return { kind: 'wait', blocker, ahead, place, forMs };
}

/** A one-shot command waits this long for the proof that a Lease which looks expired is so. */
export const MAX_REMAINDER_MS = 5000;

/** How long a one-shot command should wait to take this Lease. Undefined if it should give up. */
export function remainderMs(seen: ObservedLease, now: Now, maxSkewMs?: number): number | undefined {
  const waitMs = msUntilAvailable(seen, now, maxSkewMs);
  if (waitMs <= 0) return 0;
  return statusOf(seen, now).state === 'Expired' && waitMs <= MAX_REMAINDER_MS ? waitMs : undefined;
}
