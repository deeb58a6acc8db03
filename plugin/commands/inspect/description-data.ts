// `describe -o json|yaml`. Scripts read these fields, so they may be added to but not changed.

import { holderSkewMs } from '../../../shared/lease/expiry.js';
import { isKind } from '../../../shared/lease/kind.js';
import { holderOf, reasonOf, statusOf, type ObservedLease } from '../../../shared/lease/state.js';
import { recentHoldersOf } from '../../../shared/lock/rules/history.js';
import { keyTextOf } from '../../../shared/lock/rules/hold.js';
import { successesOf } from '../../../shared/lock/rules/once.js';
import { slotsOf } from '../../../shared/lock/rules/slots.js';
import { queueOf } from '../../../shared/lock/rules/tickets.js';
import { clusterTimeMs, type Now } from '../../../shared/time/now.js';
import {
  eventsInOrder,
  ownedIn,
  summaryText,
  timeOfEvent,
  type Description,
} from './description.js';
import { heldMs } from './lease-table.js';

function seconds(ms: number | undefined): number | null {
  return ms === undefined || !Number.isFinite(ms) ? null : Math.round(ms) / 1000;
}

function holding(seen: ObservedLease, now: Now): object {
  const { lease } = seen;
  const status = statusOf(seen, now);
  const remainingMs = status.state === 'Free' ? Infinity : status.remainingMs;
  return {
    name: lease.metadata.name,
    state: status.state,
    guess: status.guess && status.state !== 'Free',
    holder: holderOf(lease) || null,
    reason: reasonOf(lease) || null,
    acquireTime: lease.spec?.acquireTime ?? null,
    heldSeconds: seconds(heldMs(seen, status)),
    renewedSecondsAgo: seconds(status.silentMs),
    expiresInSeconds: seconds(remainingMs),
    expireTime: new Date(clusterTimeMs(now) + remainingMs).toJSON() as string | null,
    ttlSeconds: seconds(seen.observation.durationMs),
  };
}

function ownership(description: Description): object {
  const owned = ownedIn(description);
  return {
    dependents: owned?.titles ?? [],
    staying: owned?.staying ?? [],
    unlistedKinds: owned?.unread ?? [],
  };
}

/** Every field is always there. It is null if it has no value, or the caller may not read it. */
export function descriptionData(description: Description, now: Now): object {
  const { seen, holderPod, slotsAndTickets, events } = description;
  const { lease } = seen;
  const { name, namespace, labels = {}, ownerReferences = [], creationTimestamp } = lease.metadata;
  const slots = slotsAndTickets && [
    seen,
    ...slotsAndTickets.filter((it) => !isKind(it.lease, 'ticket')),
  ];
  const waiters = slotsAndTickets && queueOf(slotsAndTickets, now);
  return {
    name,
    namespace,
    summary: summaryText(description, now),
    ...holding(seen, now),
    holderPod: holderPod ?? null,
    holderSkewSeconds: seconds(holderSkewMs(seen.observation)),
    transitions: lease.spec?.leaseTransitions ?? 0,
    key: keyTextOf(lease) ?? null,
    succeededOnce: successesOf(lease),
    owners: ownerReferences.map(({ kind, name }) => ({ kind, name })),
    ...ownership(description),
    labels,
    creationTimestamp,
    slotCount: slotsOf(lease),
    slots: slots?.map((slot) => holding(slot, now)) ?? null,
    waiters:
      waiters?.map(({ lease: ticket }) => ({
        holder: holderOf(ticket),
        reason: reasonOf(ticket) || null,
        since: ticket.metadata.creationTimestamp,
      })) ?? null,
    recentHolders: recentHoldersOf(lease).map((past) => ({
      holder: past.holder,
      reason: past.reason || null,
      acquireTime: past.acquireTime ?? null,
      endTime: past.endTime ?? null,
      how: past.how,
      exitCode: past.exitCode ?? null,
    })),
    events:
      eventsInOrder(events)?.map((event) => ({
        reason: event.reason ?? null,
        message: event.message ?? null,
        time: timeOfEvent(event),
      })) ?? null,
  };
}
