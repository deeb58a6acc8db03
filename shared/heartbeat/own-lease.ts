import type { Client } from '../kube/client.js';
import type { Call } from '../kube/http/transport.js';
import type { Lease } from '../lease/lease.js';
import { holderOf } from '../lease/state.js';
import { withLease } from '../store/update.js';

/** Deletes a member's Lease if it is still that member's. Returns whether it did. */
export function deleteOwnLease(client: Client, ours: Lease, call: Call): Promise<boolean> {
  const leases = client.leases(ours.metadata.namespace);
  return withLease(
    leases,
    ours.metadata.name,
    async (seen) => {
      if (!seen || holderOf(seen.lease) !== holderOf(ours)) return false;
      await leases.delete(seen.lease, call);
      return true;
    },
    call,
  );
}
