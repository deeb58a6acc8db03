// Writes whose caller counts on what they say, and so must see that it was stored.

import type { Call } from '../kube/http/transport.js';
import { keyOf, type KubeObject } from '../kube/objects.js';
import { alterationOf } from '../lease/alteration.js';
import type { Lease } from '../lease/lease.js';
import { Client, type Leases } from './client.js';
import { Refusal } from './errors.js';

/** `how` follows "the cluster stores it". */
export function alteredError(kind: string, object: KubeObject, how: string): Refusal {
  const { name, namespace } = object.metadata;
  return new Refusal(
    `the cluster stores ${kind} ${namespace ? keyOf(object) : name} ${how}: an admission policy or webhook changes it, so ask for what that allows, or have it exempted`,
  );
}

export function checkIntact(sent: Lease, stored: Lease, minTtlSeconds?: number): Lease {
  const how = alterationOf(sent, stored, minTtlSeconds);
  if (how) throw alteredError('lease', stored, how);
  return stored;
}

/** If it throws a Refusal, the write stands as the cluster made it. */
export async function saveIntact(leases: Leases, lease: Lease, call?: Call): Promise<Lease> {
  return checkIntact(lease, await leases.save(lease, call));
}

/** For a write that would do harm if it were altered: a dry run comes first. */
export async function saveOnlyIntact(leases: Leases, lease: Lease, call?: Call): Promise<Lease> {
  const dryRun = new Client(leases.client.transport, true);
  await saveIntact(dryRun.leases(leases.namespace), lease, call);
  return saveIntact(leases, lease, call);
}
