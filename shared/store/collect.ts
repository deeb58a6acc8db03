// Deletes one Lease if its expiry is proven. The delete is conditional on the version that was
// judged, so a renewal that lands first always saves the Lease.

import { KubeClient } from '../kube/client.js';
import { hasStatus, isConflict } from '../kube/errors.js';
import { msUntilAvailable, remainderMs, type ObservedLease } from '../lease/state.js';
import type { Leases } from './client.js';
import { confirmServerTime } from './server-time.js';

export type Collection =
  | 'deleted'
  /** It was renewed or deleted after it was read. */
  | 'changed'
  /** It may be expired, but the proof would take more than a short wait. */
  | 'unproven';

/** Whether the Lease is free or proven expired, if need be after a short wait. */
export async function awaitExpiry(
  client: KubeClient,
  seen: ObservedLease,
  maxSkewMs: number | undefined,
): Promise<boolean> {
  await confirmServerTime(client, [seen]);
  if (remainderMs(seen, client.now(), maxSkewMs) === undefined) return false;
  for (let waitMs; (waitMs = msUntilAvailable(seen, client.now(), maxSkewMs)) > 0;) {
    await client.clock.sleep(waitMs);
  }
  return true;
}

export async function collect(
  leases: Leases,
  seen: ObservedLease,
  maxSkewMs: number | undefined,
): Promise<Collection> {
  if (!(await awaitExpiry(leases.client, seen, maxSkewMs))) return 'unproven';
  try {
    await leases.delete(seen.lease);
    return 'deleted';
  } catch (error) {
    if (isConflict(error) || hasStatus(error, 404)) return 'changed';
    throw error;
  }
}
