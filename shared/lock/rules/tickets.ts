// A ticket is a short-lived Lease that keeps a waiter's place. Tickets give order, never safety.

import { withAnnotation, withLabels } from '../../kube/objects.js';
import { isKind, newLease } from '../../lease/kind.js';
import {
  ARRIVAL_ANNOTATION,
  GC_LABEL,
  LOCK_LABEL,
  NEXT_LABEL,
  RANK_LABEL,
  TICKET_LABEL,
} from '../../lease/labels.js';
import type { Lease } from '../../lease/lease.js';
import { statusOf, type ObservedLease } from '../../lease/state.js';
import { renewed, taken, type LockSpec } from '../../lease/transitions.js';
import { clamp } from '../../math/clamp.js';
import type { Now } from '../../time/now.js';
import { MIN_RUN_TTL_SECONDS, RUN_TTL_SECONDS } from './schedule.js';
import { lockLabelValue, slotsAndTicketsSelector } from './slots.js';

const SPENT = 'spent';
/** The arrival of a waiter that goes next. It is before every resourceVersion. */
export const HEAD_OF_QUEUE = 0n;

function ticketTtlSeconds(lockTtlSeconds: number): number {
  return clamp(lockTtlSeconds, MIN_RUN_TTL_SECONDS, RUN_TTL_SECONDS);
}

export function newTicket(
  lock: { readonly namespace: string; readonly name: string; readonly next?: boolean | undefined },
  id: string,
  spec: LockSpec,
  wallMs: number,
): Lease {
  const label = lockLabelValue(lock.name);
  const blank = withLabels(newLease('ticket', lock.namespace, `${label}-ticket-${id}`), {
    [LOCK_LABEL]: label,
    [TICKET_LABEL]: 'true',
    [GC_LABEL]: 'true',
    [RANK_LABEL]: '0',
    ...(lock.next && { [NEXT_LABEL]: 'true' }),
  });
  return taken(blank, { ...spec, ttlSeconds: ticketTtlSeconds(spec.ttlSeconds) }, wallMs);
}

/** Saves the arrival, which the ticket's resourceVersion tells only until it is written again. */
export function withArrival(ticket: Lease, arrival: bigint | undefined): Lease {
  if (arrival === undefined) return ticket;
  const ranked = withLabels(ticket, { [RANK_LABEL]: String(arrival) });
  return withAnnotation(ranked, ARRIVAL_ANNOTATION, String(arrival));
}

/** Selects the ranked tickets that came before `arrival`, and those too young to say. */
export function rankedSelector(lock: string, arrival: bigint | undefined): string {
  const rank = arrival === undefined ? RANK_LABEL : `${RANK_LABEL}<${arrival}`;
  return `${slotsAndTicketsSelector(lock)},${rank}`;
}

/** Selects the rest: the further slots, and the tickets of releases that wrote no rank. */
export function unrankedSelector(lock: string): string {
  return `${slotsAndTicketsSelector(lock)},!${RANK_LABEL}`;
}

/** Out of the queue at once, and still held, so that it expires and is collected. */
export function spent(ticket: Lease, wallMs: number): Lease {
  return withLabels(renewed(ticket, wallMs, 1), { [TICKET_LABEL]: SPENT });
}

/** The resourceVersion that created the ticket. Its first renewal saves that in an annotation. */
export function arrivalOf({ metadata }: Lease): bigint {
  const text = metadata.annotations?.[ARRIVAL_ANNOTATION] ?? metadata.resourceVersion ?? '';
  return /^\d{1,40}$/.test(text) ? BigInt(text) : 0n;
}

/** The live tickets among `leases`, first come first. */
export function queueOf(leases: readonly ObservedLease[], now: Now): ObservedLease[] {
  return leases
    .filter(
      ({ lease }) => isKind(lease, 'ticket') && lease.metadata.labels?.[TICKET_LABEL] !== SPENT,
    )
    .filter((seen) => statusOf(seen, now).state === 'Live')
    .map((seen) => ({ seen, arrival: arrivalOf(seen.lease) }))
    .sort((a, b) => Number(a.arrival - b.arrival))
    .map(({ seen }) => seen);
}

/** The live tickets that came before `arrival`. Without one, all of them. */
export function aheadOf(
  leases: readonly ObservedLease[],
  arrival: bigint | undefined,
  now: Now,
): ObservedLease[] {
  return queueOf(leases, now).filter(
    ({ lease }) => arrival === undefined || arrivalOf(lease) < arrival,
  );
}

/** Narrows a user's selector to hide tickets, unless it asks for them. */
export function withoutTickets(selector: string | undefined): string {
  if (selector?.includes(TICKET_LABEL)) return selector;
  return selector ? `${selector},!${TICKET_LABEL}` : `!${TICKET_LABEL}`;
}
