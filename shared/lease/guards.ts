// What a command must not do to a Lease unless it is forced.

import { keyOf } from '../kube/objects.js';
import { Refusal } from './errors.js';
import { durationMsOf, isForeign, type Now } from './expiry.js';
import { SYSTEM_NAMESPACES } from './labels.js';
import type { Lease } from './lease.js';
import { isPodBacked } from './stamp.js';
import { isShared, statusOf, type ObservedLease } from './state.js';

/** Another program's Lease in a namespace that belongs to the cluster itself. */
export function isSystemLease(lease: Lease): boolean {
  return SYSTEM_NAMESPACES.includes(lease.metadata.namespace ?? '') && isForeign(lease);
}

/** Whether `ttlSeconds` would cut the time that others, who renew at their own pace, count on. */
export function shortensSharedLease(seen: ObservedLease, ttlSeconds: number, now: Now): boolean {
  return (
    isShared(seen.lease) &&
    seen.lease.spec?.renewTime !== undefined &&
    ttlSeconds * 1000 < durationMsOf(seen.lease) &&
    statusOf(seen, now).state === 'Live'
  );
}

export function checkMayChange(lease: Lease, force: boolean | undefined): void {
  if (force || !isSystemLease(lease)) return;
  throw new Refusal(
    `lease ${keyOf(lease)} belongs to another program in a system namespace: changing it needs --force`,
  );
}

/** A pod-backed Lease is deleted with its pod, and anyone may renew it, so it excludes nobody. */
export function checkIsLock(lease: Lease): void {
  if (!isPodBacked(lease)) return;
  throw new Refusal(`lease ${keyOf(lease)} backs a pod, so it cannot be a lock: use another name`);
}
