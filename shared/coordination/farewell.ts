import type { Client } from '../kube/client.js';
import type { Call } from '../kube/transport.js';
import type { Lease } from '../lease/objects.js';
import { holderOf } from '../lease/state.js';
import { withLease } from './reading.js';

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
