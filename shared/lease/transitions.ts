// The writes that move a lock between holders. The records match client-go's leader election, so
// each side respects the other's. Every function keeps the fields that it doesn't know.

import { microTime } from './expiry.js';
import { DEFAULT_TTL_SECONDS, REASON_ANNOTATION } from './labels.js';
import { withAnnotation, type Lease } from './objects.js';
import { holderOf, reasonOf } from './state.js';

const PLACEHOLDER_PREFIX = 'broken-by:';
const MAX_INT32 = 2 ** 31 - 1;

export interface Terms {
  readonly holder: string;
  readonly ttlSeconds: number;
  readonly reason?: string | undefined;
}

export function renewed(lease: Lease, wallMs: number, ttlSeconds?: number): Lease {
  const leaseDurationSeconds = ttlSeconds ?? lease.spec?.leaseDurationSeconds;
  return { ...lease, spec: { ...lease.spec, leaseDurationSeconds, renewTime: microTime(wallMs) } };
}

export function taken(lease: Lease, terms: Terms, wallMs: number): Lease {
  if (holderOf(lease) === terms.holder) {
    const reason = terms.reason ?? reasonOf(lease);
    return withAnnotation(renewed(lease, wallMs, terms.ttlSeconds), REASON_ANNOTATION, reason);
  }
  const isNew = lease.metadata.uid === undefined;
  const spec = {
    ...lease.spec,
    holderIdentity: terms.holder,
    leaseDurationSeconds: terms.ttlSeconds,
    acquireTime: microTime(wallMs),
    renewTime: microTime(wallMs),
    leaseTransitions: isNew ? 0 : Math.min((lease.spec?.leaseTransitions ?? 0) + 1, MAX_INT32),
  };
  return withAnnotation({ ...lease, spec }, REASON_ANNOTATION, terms.reason);
}

export function released(lease: Lease, wallMs: number): Lease {
  // As in client-go, a release always has an acquireTime. It shows that the Lease is a lock.
  const spec = {
    acquireTime: microTime(wallMs),
    ...renewed(lease, wallMs, 1).spec,
    holderIdentity: '',
  };
  return withAnnotation({ ...lease, spec }, REASON_ANNOTATION, undefined);
}

/** A placeholder keeps the lock for one duration, in which the old holder must stop. */
export function broken(
  lease: Lease,
  by: string,
  reason: string | undefined,
  wallMs: number,
): Lease {
  const ttlSeconds = lease.spec?.leaseDurationSeconds ?? DEFAULT_TTL_SECONDS;
  return taken(lease, { holder: PLACEHOLDER_PREFIX + by, ttlSeconds, reason }, wallMs);
}

export function isBroken(lease: Lease): boolean {
  return holderOf(lease).startsWith(PLACEHOLDER_PREFIX);
}

/** Whether `current` is still the tenure that `ours` began: same object, holder and acquisition. */
export function isSameTenure(current: Lease, ours: Lease): boolean {
  return (
    (ours.metadata.uid === undefined || current.metadata.uid === ours.metadata.uid) &&
    holderOf(current) === holderOf(ours) &&
    current.spec?.acquireTime === ours.spec?.acquireTime
  );
}
