// Calling a pod's deletion off.

import { whyRefused } from '../../lease/guards.js';
import { isKind } from '../../lease/kind.js';
import type { Lease } from '../../lease/lease.js';
import { withLease } from '../../store/update.js';
import type { ObjectScope } from '../objects/dependents.js';
import { Keeping } from '../owner/keeping.js';

/** Withdraws its consent, takes it from any heartbeat that adopted it, and deletes and returns its own Lease. */
export async function keepPod(
  scope: ObjectScope,
  keeping: Keeping,
  name: string,
  force: boolean,
): Promise<Lease | undefined> {
  const { client, namespace } = scope;
  const pods = client.pods(namespace);
  const { metadata } = await pods.get(name);
  const pod = await keeping.keep({ type: await scope.discovery.find('pods'), metadata });
  await keeping.checkOwnersStay(pod);
  const leases = client.leases(namespace);
  return withLease(leases, name, async (seen) => {
    if (!seen || !isKind(seen.lease, 'pod') || whyRefused(seen.lease, 'delete', force))
      return undefined;
    await leases.delete(seen.lease);
    return seen.lease;
  });
}
