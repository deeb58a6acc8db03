import type { Now } from '../time/now.js';
import { estimate, msUntilProven, observe, type Estimate, type Observation } from './expiry.js';
import { isKind, isReleasedHeartbeat } from './kind.js';
import { REASON_ANNOTATION } from './labels.js';
import type { Lease } from './lease.js';

export const STATES = ['Live', 'Expired', 'Free'] as const;
export type State = (typeof STATES)[number];

export interface ObservedLease {
  readonly lease: Lease;
  readonly observation: Observation;
}

export interface Status extends Estimate {
  readonly state: State;
}

export function observed(
  lease: Lease,
  previous: ObservedLease | undefined,
  monotonicMs: number,
): ObservedLease {
  return { lease, observation: observe(lease, previous?.observation, monotonicMs) };
}

export function firstObserved(lease: Lease, now: Now): ObservedLease {
  return observed(lease, undefined, now.monotonicMs);
}

export function holderOf(lease: Lease): string {
  return lease.spec?.holderIdentity ?? '';
}

export function reasonOf(lease: Lease): string | undefined {
  return lease.metadata.annotations?.[REASON_ANNOTATION];
}

export function isFree(lease: Lease): boolean {
  return holderOf(lease) === '' && !isKind(lease, 'pod');
}

export function statusOf({ lease, observation }: ObservedLease, now: Now): Status {
  const times = estimate(lease, observation, now);
  if (isFree(lease) || isReleasedHeartbeat(lease)) return { ...times, state: 'Free' };
  return { ...times, state: times.remainingMs > 0 ? 'Live' : 'Expired' };
}

/** How long until the Lease may be taken from its holder; 0 or less if it may be now. */
export function msUntilAvailable(
  seen: ObservedLease | undefined,
  now: Now,
  maxSkewMs?: number,
): number {
  if (!seen || isFree(seen.lease)) return 0;
  return msUntilProven(seen.observation, now, 'take', maxSkewMs);
}

/** A one-shot command waits this long for the proof that a Lease which looks expired is so. */
export const MAX_REMAINDER_MS = 5000;

/** How long a one-shot command should wait to take this Lease. Undefined if it should give up. */
export function remainderMs(seen: ObservedLease, now: Now, maxSkewMs?: number): number | undefined {
  const waitMs = msUntilAvailable(seen, now, maxSkewMs);
  if (waitMs <= 0) return 0;
  return statusOf(seen, now).state === 'Expired' && waitMs <= MAX_REMAINDER_MS ? waitMs : undefined;
}
