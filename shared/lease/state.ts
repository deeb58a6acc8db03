import type { Now } from '../time/now.js';
import { estimate, observe, type Estimate, type Observation } from './expiry.js';
import { REASON_ANNOTATION } from './labels.js';
import type { Lease } from './lease.js';
import { isPodBacked, isReleasedHeartbeat } from '../heartbeat/rules/stamp.js';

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
