// A ticket is a short-lived Lease that keeps a waiter's place. Tickets give order, never safety.

import { withLabels } from '../../kube/objects.js';
import { isKind, newLease } from '../../lease/kind.js';
import {
  ARRIVAL_ANNOTATION,
  GC_LABEL,
  LOCK_LABEL,
  NEXT_LABEL,
  TICKET_LABEL,
} from '../../lease/labels.js';
import type { Lease } from '../../lease/lease.js';
import { statusOf, type ObservedLease } from '../../lease/state.js';
import { renewed, taken, type LockSpec } from '../../lease/transitions.js';
import type { Now } from '../../time/now.js';
import { MIN_RUN_TTL_SECONDS, RUN_TTL_SECONDS } from './schedule.js';
import { lockLabelValue } from './slots.js';

const SPENT = 'spent';
/** The arrival of a waiter that goes next. It is before every resourceVersion. */
export const HEAD_OF_QUEUE = 0n;

function ticketTtlSeconds(lockTtlSeconds: number): number {
  return Math.min(Math.max(lockTtlSeconds, MIN_RUN_TTL_SECONDS), RUN_TTL_SECONDS);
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
    ...(lock.next && { [NEXT_LABEL]: 'true' }),
  });
  return taken(blank, { ...spec, ttlSeconds: ticketTtlSeconds(spec.ttlSeconds) }, wallMs);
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

/** Narrows a user's selector to hide tickets, unless it asks for them. */
export function withoutTickets(selector: string | undefined): string {
  if (selector?.includes(TICKET_LABEL)) return selector;
  return selector ? `${selector},!${TICKET_LABEL}` : `!${TICKET_LABEL}`;
}
