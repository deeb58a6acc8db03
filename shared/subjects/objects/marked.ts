// An object may be marked to be kept after it was adopted. Kubernetes does not read such marks, and
// the server may not read the objects, so each client that can read one obeys it.

import type { OwnerReference } from '../../kube/objects.js';
import type { Lease } from '../../lease/lease.js';
import { Client } from '../../store/client.js';
import { dependentKindsOf, markAgainst, referenceTo } from '../owner/rules/ownership.js';
import {
  changeOwners,
  findDependents,
  objectScope,
  titleOf,
  type Dependent,
  type ObjectScope,
} from './dependents.js';

/** Takes the object from this one owner. */
export function disown(
  scope: ObjectScope,
  object: Dependent,
  owner: OwnerReference,
): Promise<unknown> {
  return changeOwners(scope, object, ({ metadata }) => {
    const rest = metadata.ownerReferences?.filter(({ uid }) => uid !== owner.uid) ?? [];
    return Promise.resolve({ ownerReferences: rest.length > 0 ? rest : null });
  });
}

/** Call this before deleting a Lease or a Namespace that has adopted objects. Returns lines to tell the user. */
export async function releaseMarked(client: Client, lease: Lease): Promise<string[]> {
  if (dependentKindsOf(lease).length === 0) return [];
  const scope = objectScope({ client, namespace: lease.metadata.namespace ?? '' });
  const { dependents } = await findDependents(scope, [lease]);
  const notes: string[] = [];
  for (const object of dependents.get(lease.metadata.uid) ?? []) {
    const title = titleOf(object);
    const mark = markAgainst(lease, title, object.metadata);
    if (!mark) continue;
    await disown(scope, object, referenceTo(lease));
    notes.push(`${title} is marked "${mark}", so it stays.`);
  }
  return notes;
}
