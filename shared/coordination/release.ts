import { isConflict, isUnknownOutcome } from '../kube/errors.js';
import type { Resource } from '../kube/resource.js';
import type { Call } from '../kube/transport.js';
import type { Lease } from '../lease/objects.js';
import { isSameTenure, released } from '../lease/transitions.js';
import { withLease } from './reading.js';

/**
 * Frees the lock if `ours` is still its tenure. Our copy may be stale, as when a renewal was
 * applied but never answered, so a conflict is no reason to give up.
 */
export async function releaseTenure(
  leases: Resource<Lease>,
  ours: Lease,
  call: Call,
): Promise<void> {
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
    async (seen) => (seen && isSameTenure(seen.lease, ours) ? free(seen.lease) : undefined),
    call,
  );
}
