import { formatDuration, formatWait } from '../text/duration.js';
import { quote } from '../text/input-error.js';
import { estimate, observe, type Estimate, type Now, type Observation } from './expiry.js';
import { REASON_ANNOTATION } from './labels.js';
import type { Lease } from './lease.js';
import { isPodBacked, isReleasedHeartbeat } from './stamp.js';

export const STATES = ['Live', 'Expired', 'Free'] as const;
export type State = (typeof STATES)[number];

export interface ObservedLease {
  readonly lease: Lease;
  readonly observation: Observation;
}

export interface Status extends Estimate {
  readonly state: State;
}

export function firstObserved(lease: Lease, now: Now): ObservedLease {
  return { lease, observation: observe(lease, undefined, now.monotonicMs) };
}

export function holderOf(lease: Lease): string {
  return lease.spec?.holderIdentity ?? '';
}

export function reasonOf(lease: Lease): string | undefined {
  return lease.metadata.annotations?.[REASON_ANNOTATION];
}

export function isFree(lease: Lease): boolean {
  return holderOf(lease) === '' && !isPodBacked(lease);
}

/** Whether anyone may renew it: it is pod-backed, or held in its own name. */
export function isShared(lease: Lease): boolean {
  return isPodBacked(lease) || holderOf(lease) === lease.metadata.name;
}

export function statusOf({ lease, observation }: ObservedLease, now: Now): Status {
  const times = estimate(lease, observation, now);
  if (isFree(lease) || isReleasedHeartbeat(lease)) return { ...times, state: 'Free' };
  return { ...times, state: times.remainingMs > 0 ? 'Live' : 'Expired' };
}

export function describeExpiry(remainingMs: number): string {
  if (remainingMs === Infinity) return 'never expires';
  return remainingMs > 0
    ? `expires in ${formatWait(remainingMs)} unless renewed`
    : `expired ${formatDuration(-remainingMs)} ago`;
}

/** A phrase for messages, such as `held by "ci-7" (release 4.2), expires in 41s`. */
export function describeHolding(seen: ObservedLease, now: Now): string {
  const { state, remainingMs } = statusOf(seen, now);
  if (state === 'Free') return 'free';
  const holder = holderOf(seen.lease);
  const reason = reasonOf(seen.lease);
  const who = holder ? `held by ${quote(holder)}` : `backing pod ${seen.lease.metadata.name}`;
  const why = reason ? ` (${reason})` : '';
  return `${who}${why}, and ${describeExpiry(remainingMs)}`;
}
