// The changes to a Lease that a command makes only when it is forced.

import type { Now } from '../time/now.js';
import { durationMsOf, isForeign } from './expiry.js';
import { SYSTEM_NAMESPACES } from './labels.js';
import type { Lease } from './lease.js';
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
