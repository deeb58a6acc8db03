import { withMetadata, type Labels, type Metadata } from '../../../kube/objects.js';
import { backingOf, type Backing } from '../../../lease/kind.js';
import {
  KIND_LABEL,
  MANAGED_BY_LABEL,
  POD_BACKED_LABEL,
  SYSTEM_NAMESPACES,
} from '../../../lease/labels.js';
import type { Lease } from '../../../lease/lease.js';
import { holderOf } from '../../../lease/state.js';
import { PRODUCT } from '../../../product.js';
import { consentOf, forbidsStamp, isGiven, podConsentOf } from '../../rules/consent.js';

/**
 * Whether a Lease may back the Pod of its name. Somebody's lock that merely shares the name may
 * not: with a Pod as its owner, the lock would be deleted under its next holder.
 */
export function mayBack(backing: Backing, pod: Pick<Metadata, 'uid' | 'labels'>): boolean {
  if (backing.excluded || (backing.podUid !== undefined && backing.podUid !== pod.uid))
    return false;
  if (backing.labelled) return true;
  return !backing.released && (!backing.heldByOther || isGiven(podConsentOf(pod)));
}

/**
 * Whether the server may make it the pod's Lease, though nobody named the pod. One that is held in a
 * name may only share the pod's, so somebody has to say so. For a member, the Namespace cannot.
 */
export function mayStamp(
  lease: Lease,
  pod: Metadata,
  namespace: Labels | undefined,
  isMember: boolean,
): boolean {
  const backing = backingOf(lease);
  if (forbidsStamp(namespace) || !mayBack(backing, pod)) return false;
  if (backing.labelled || backing.podUid !== undefined || !holderOf(lease)) return true;
  return isMember ? isGiven(podConsentOf(pod)) : consentOf(pod, namespace) !== 'none';
}

/** Whether `pod/NAME` may mean this Lease, when the pod itself has not been read. */
export function mayBackItsPod(lease: Lease): boolean {
  const backing = backingOf(lease);
  return mayBack(backing, { uid: backing.podUid });
}

/** Adds only what is missing, so that a second pass changes nothing. */
export function stamped(lease: Lease, podUid: string, extraLabels: Labels = {}): Lease {
  const { name, labels, ownerReferences } = lease.metadata;
  const stamp = {
    [POD_BACKED_LABEL]: 'true',
    ...(labels?.[KIND_LABEL] && { [KIND_LABEL]: 'pod' }),
  };
  return withMetadata(lease, {
    labels: { [MANAGED_BY_LABEL]: PRODUCT, ...extraLabels, ...labels, ...stamp },
    ownerReferences: ownerReferences?.length
      ? ownerReferences
      : [{ apiVersion: 'v1', kind: 'Pod', name, uid: podUid }],
  });
}

/** Nothing is stamped in the cluster's own namespaces, or in the server's. */
export function isExempt(namespace: string, serverNamespace: string): boolean {
  return namespace === serverNamespace || SYSTEM_NAMESPACES.includes(namespace);
}
