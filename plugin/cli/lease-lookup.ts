// Finds the Lease that a command's first argument means.

import type { KubeObject } from '../../shared/kube/objects.js';
import { unlessForbidden } from '../../shared/kube/retry.js';
import { isKind } from '../../shared/lease/kind.js';
import { NAMESPACE_LEASE } from '../../shared/lease/labels.js';
import { LeaseError } from '../../shared/store/errors.js';
import {
  isKept,
  objectScope,
  readObject,
  titleOf,
  type ObjectScope,
} from '../../shared/subjects/objects/dependents.js';
import { isDependent, isLeaseType } from '../../shared/subjects/owner/rules/ownership.js';
import { mayBackItsPod } from '../../shared/subjects/pod/rules/stamp.js';
import { openCluster, type Cluster } from './cluster.js';
import type { Invocation } from './command.js';
import {
  namesAnObject,
  parseNamespace,
  parseReference,
  parseTarget,
  type Target,
} from './target.js';

async function findOwningLease(
  scope: ObjectScope,
  object: KubeObject,
): Promise<Target | undefined> {
  const name = object.metadata.ownerReferences?.find(isLeaseType)?.name;
  const lease = name && (await scope.client.leases(scope.namespace).find(name));
  return lease && isKind(lease, 'owner') && isDependent(object, lease)
    ? { name, forPod: false }
    : undefined;
}

/** Reads the first argument. KIND/NAME means the Lease that owns that object, as pod/NAME may. */
export async function openTarget(
  invocation: Invocation,
  key: string | undefined,
): Promise<[Target, Cluster]> {
  const [text = ''] = invocation.args;
  const inside = key === undefined && parseNamespace(text);
  if (inside)
    return [
      { name: NAMESPACE_LEASE, forPod: false },
      { ...openCluster(invocation), namespace: inside },
    ];
  if (key === undefined && namesAnObject(text)) {
    const reference = parseReference(text);
    const scope = objectScope(openCluster(invocation));
    const object = await readObject(scope, reference);
    const target = await findOwningLease(scope, object);
    if (target) return [target, scope];
    throw new LeaseError(
      'LOST',
      `${titleOf(object)} ${isKept(object) ? 'is kept, and ' : ''}has no Lease`,
    );
  }
  const target = parseTarget(text, key);
  const scope = objectScope(openCluster(invocation));
  const { client, namespace } = scope;
  const own = target.forPod && (await client.leases(namespace).find(target.name));
  if (!target.forPod || (own && mayBackItsPod(own))) return [target, scope];
  const pod = await client.pods(namespace).find(target.name).catch(unlessForbidden);
  return [(pod && (await findOwningLease(scope, pod))) ?? target, scope];
}
