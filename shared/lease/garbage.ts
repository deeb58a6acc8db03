// Which Leases may be collected, by `gc` and by the server. Proving an expiry is the caller's job.

import { clusterTimeMs, parseTime, type Now } from '../time/now.js';
import { whyRefused } from './guards.js';
import { DEFAULT_TTL_SECONDS } from './labels.js';
import type { Lease } from './lease.js';
import { isFree, statusOf, type ObservedLease } from './state.js';
import { newestWriteTimeMs } from './writers.js';

export interface Sweep {
  /** Since the last write of any kind: some programs show life by an annotation alone. */
  readonly olderThanMs: number;
  readonly free: boolean;
}

/** For how long at least nobody has written it. */
function unwrittenMs(lease: Lease, nowMs: number): number {
  const { managedFields = [], annotations = {} } = lease.metadata;
  if (managedFields.length > 0) return nowMs - (newestWriteTimeMs(managedFields) ?? nowMs);
  // The API server records no writes to a Lease that was created empty.
  return Object.keys(annotations).length > 0 ? 0 : Infinity;
}

/** Whether it may be collected once it has expired or, with `free`, once it has no holder. */
export function isCollectable(lease: Lease, free = false): boolean {
  // Forced: the server's selector is the admin's word, and `gc` says when it skips a system Lease.
  if (whyRefused(lease, 'collect', true) || lease.metadata.deletionTimestamp) return false;
  return free || !isFree(lease);
}

export function isGarbage(seen: ObservedLease, { olderThanMs, free }: Sweep, now: Now): boolean {
  const { lease, observation } = seen;
  const { state, silentMs } = statusOf(seen, now);
  if (state === 'Live' || !isCollectable(lease, free)) return false;
  const nowMs = clusterTimeMs(now);
  const idleMs = silentMs ?? nowMs - (parseTime(lease.metadata.creationTimestamp) ?? nowMs);
  if (olderThanMs > 0 && Math.min(idleMs, unwrittenMs(lease, nowMs)) < olderThanMs) return false;
  if (state === 'Expired') return true;
  // A Lease that never had a holder, and is being renewed, is a heartbeat that was not stamped.
  const isBeating =
    lease.spec?.holderIdentity === undefined &&
    lease.spec?.renewTime !== undefined &&
    idleMs <
      (Number.isFinite(observation.durationMs)
        ? observation.durationMs
        : DEFAULT_TTL_SECONDS * 1000);
  return !isBeating;
}
