// An object may be marked to be kept after it was adopted. Kubernetes does not read such marks, and
// the server may not read the objects, so each client that can read one obeys it.

import { KubeError } from '../../kube/config/errors.js';
import { hasStatus } from '../../kube/errors.js';
import type { KubeObject, OwnerReference } from '../../kube/objects.js';
import { isKind } from '../../lease/kind.js';
import type { Lease } from '../../lease/lease.js';
import { Client } from '../../store/client.js';
import { wasArmed } from '../namespace/rules/mark.js';
import {
  dependentKindsOf,
  isHeartbeatType,
  isLeaseType,
  markAgainst,
} from '../owner/rules/ownership.js';
import {
  changeOwners,
  findDependents,
  objectScope,
  readOwnerObject,
  titleOf,
  type Dependent,
  type ObjectScope,
} from './dependents.js';

/** Whether a Lease or a Namespace owns objects by our rules, or is gone and may have done. */
export function isHeartbeatOwner(
  reference: OwnerReference,
  owner: KubeObject | undefined,
): boolean {
  return !owner || (isLeaseType(reference) ? isKind(owner, 'owner') : wasArmed(owner.metadata));
}

/** Takes the object from every heartbeat that owns it. */
export function disown(scope: ObjectScope, object: Dependent): Promise<unknown> {
  const isHeartbeat = async (owner: OwnerReference): Promise<boolean> =>
    isHeartbeatType(owner) && isHeartbeatOwner(owner, await readOwnerObject(scope, owner));
  return changeOwners(scope, object, async ({ metadata }) => {
    const owners = metadata.ownerReferences ?? [];
    const verdicts = await Promise.all(owners.map(isHeartbeat));
    const rest = owners.filter((_, index) => !verdicts[index]);
    return { ownerReferences: rest.length > 0 ? rest : null };
  });
}

/** Takes from a Lease or its Namespace whatever is now marked. Returns lines to tell the user. */
export async function releaseMarked(client: Client, lease: Lease): Promise<string[]> {
  if (dependentKindsOf(lease).length === 0) return [];
  const scope = objectScope({ client, namespace: lease.metadata.namespace ?? '' });
  const { dependents, unread } = await findDependents(scope, [lease]);
  // A kind that the caller may never list is no reason to wait. One that it could not list just now is.
  for (const cause of unread.values())
    if (cause instanceof KubeError && !hasStatus(cause, 403, 404, 405)) throw cause;
  const notes: string[] = [];
  for (const object of dependents.get(lease.metadata.uid) ?? []) {
    const title = titleOf(object);
    const mark = markAgainst(lease, title, object.metadata);
    if (!mark) continue;
    await disown(scope, object);
    notes.push(`${title} is marked "${mark}", so it stays.`);
  }
  return notes;
}
