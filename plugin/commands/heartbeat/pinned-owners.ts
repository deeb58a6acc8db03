// A server-side apply drops a field that it no longer names, unless another manager has set it too.
// So an owner that we put into an apply gets a manager of its own, which pins it.

import type { OwnerReference } from '../../../shared/kube/objects.js';
import { FIELD_MANAGER } from '../../../shared/product.js';
import {
  resourceOf,
  type Dependent,
  type ObjectScope,
} from '../../../shared/subjects/objects/dependents.js';
import { APPLY_PATCH } from './write-body.js';

/** With one manager for all, each heartbeat that shares an object would unpin the last. */
function managerOf({ uid }: OwnerReference): string {
  return `${FIELD_MANAGER}-${uid}`;
}

export function isPinned({ metadata }: Dependent, owner: OwnerReference): boolean {
  return metadata.managedFields?.some(({ manager }) => manager === managerOf(owner)) ?? false;
}

export async function pinOwner(
  scope: ObjectScope,
  { type, metadata: { name, uid } }: Dependent,
  owner: OwnerReference,
): Promise<void> {
  const { apiVersion, kind } = type;
  await scope.client.json({
    method: 'PATCH',
    path: resourceOf(scope, type).path(name),
    query: { fieldManager: managerOf(owner) },
    contentType: APPLY_PATCH,
    body: { apiVersion, kind, metadata: { name, uid, ownerReferences: [owner] } },
  });
}
