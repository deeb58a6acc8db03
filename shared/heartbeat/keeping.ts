// Taking an object back from the Lease that owns it.

import type { OwnerReference } from '../kube/objects.js';
import { isKind } from '../lease/kind.js';
import { REAP_LABEL } from '../lease/labels.js';
import { LeaseError, Refusal } from '../store/errors.js';
import {
  changeOwners,
  readReferenced,
  titleOf,
  type Dependent,
  type ObjectScope,
} from './dependents.js';
import { stillExists } from './owner-lease.js';
import { isLeaseType } from './rules/ownership.js';

/** The references to Leases that own objects by our rules, or may have done. */
async function leaseOwners(
  { client, namespace }: ObjectScope,
  { metadata }: Dependent,
): Promise<OwnerReference[]> {
  const owners: OwnerReference[] = [];
  for (const owner of (metadata.ownerReferences ?? []).filter(isLeaseType)) {
    const lease = await client.leases(namespace).find(owner.name);
    if (!lease || lease.metadata.uid !== owner.uid || isKind(lease, 'owner')) owners.push(owner);
  }
  return owners;
}

/** Refuses if the object would still go with an owner that was itself adopted. */
export async function checkOwnersStay(scope: ObjectScope, object: Dependent): Promise<void> {
  const line = new Map(object.metadata.ownerReferences?.map((owner) => [owner.uid, owner]));
  for (const reference of line.values()) {
    const owner = isLeaseType(reference) ? undefined : await readReferenced(scope, reference);
    if (!owner) continue;
    const [lease] = await leaseOwners(scope, owner);
    if (lease) {
      throw new Refusal(
        `${titleOf(object)} goes with ${titleOf(owner)}, which goes with lease ${lease.name}: "kubectl lease keep ${titleOf(owner)}" saves both`,
      );
    }
    for (const next of owner.metadata.ownerReferences ?? []) line.set(next.uid, next);
  }
}

/**
 * Removes the owner reference, and labels the object so that no later `create` ties it again.
 * Kubernetes reads a dependent afresh once its owner is gone. So if the Lease outlasts this change,
 * the object is safe.
 */
export async function keepObject(scope: ObjectScope, object: Dependent): Promise<Dependent> {
  let removed: OwnerReference[] = [];
  const kept = await changeOwners(scope, object, async (current) => {
    removed = await leaseOwners(scope, current);
    const rest = current.metadata.ownerReferences?.filter((owner) => !removed.includes(owner));
    return { ownerReferences: rest?.length ? rest : null, labels: { [REAP_LABEL]: 'false' } };
  });
  const late = (why: string): LeaseError => new LeaseError('LOST', `${titleOf(object)} ${why}`);
  if (!kept) throw late('is gone, or was replaced');
  if (kept.metadata.deletionTimestamp) throw late('is already terminating');
  for (const { name, uid } of removed) {
    if (await stillExists(scope.client, { namespace: scope.namespace, name, uid })) continue;
    throw late(
      `may be deleted yet, because lease ${name} went first: see whether it is still there`,
    );
  }
  return kept;
}
