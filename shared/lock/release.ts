import { isConflict, isUnknownOutcome } from '../kube/errors.js';
import type { Call } from '../kube/http/transport.js';
import type { Resource } from '../kube/resource.js';
import type { Lease } from '../lease/lease.js';
import { isSameAcquisition, released } from '../lease/transitions.js';
import { withLease } from '../store/update.js';

/**
 * Frees the lock if `ours` is still its tenure. Our copy may be stale, as when a renewal was
 * applied but never answered, so a conflict is no reason to give up.
 */
export async function releaseLock(leases: Resource<Lease>, ours: Lease, call: Call): Promise<void> {
  const free = async (lease: Lease): Promise<void> => {
    await leases.save(released(lease, leases.transport.clock.wallMs()), call);
  };
  try {
    if (ours.metadata.uid) return await free(ours);
  } catch (error) {
    if (!isConflict(error) && !isUnknownOutcome(error)) throw error;
  }
  await withLease(
    leases,
    ours.metadata.name,
    async (seen) => (seen && isSameAcquisition(seen.lease, ours) ? free(seen.lease) : undefined),
    call,
  );
}
