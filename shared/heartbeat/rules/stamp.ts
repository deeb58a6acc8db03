import { withMetadata, type Labels, type Metadata } from '../../kube/objects.js';
import { PRODUCT } from '../../product.js';
import { forbidsStamp, givesConsent } from '../../reaping/consent.js';
import {
  MANAGED_BY_LABEL,
  OWNER_LABEL,
  POD_BACKED_LABEL,
  SYSTEM_NAMESPACES,
} from '../../lease/labels.js';
import type { Lease } from '../../lease/lease.js';

/** What a Lease says about itself that bears on backing a pod. */
export interface Backing {
  /** Labelled `pod-backed=true`. */
  readonly labelled: boolean;
  /** Labelled `pod-backed=false`, an owner of objects, or owned by something other than a Pod of its name. */
  readonly excluded: boolean;
  /** Held in a name other than its own, so it may be somebody's lock. */
  readonly heldByOther: boolean;
  /** A lock between two holders. Its duration of 1 s is no pod's time to live. */
  readonly released: boolean;
  /** The UID of the same-named Pod that is its only owner. */
  readonly podUid: string | undefined;
}

/** Deleting it deletes other objects. It backs no pod, whatever else it says: see ownership.ts. */
export function isOwning({ metadata }: Lease): boolean {
  return metadata.labels?.[OWNER_LABEL] === 'true';
}

export function backingOf(lease: Lease): Backing {
  const { metadata, spec } = lease;
  const owners = metadata.ownerReferences ?? [];
  const [owner] = owners;
  const ownedByPod =
    owners.length === 1 &&
    owner?.apiVersion === 'v1' &&
    owner.kind === 'Pod' &&
    owner.name === metadata.name;
  return {
    labelled: metadata.labels?.[POD_BACKED_LABEL] === 'true' && !isOwning(lease),
    excluded:
      forbidsStamp(metadata.labels) || isOwning(lease) || (owners.length > 0 && !ownedByPod),
    heldByOther: Boolean(spec?.holderIdentity) && spec?.holderIdentity !== metadata.name,
    released:
      (spec?.holderIdentity === '' || (!spec?.holderIdentity && !spec?.renewTime)) &&
      (spec?.acquireTime ?? spec?.leaseTransitions) !== undefined,
    podUid: ownedByPod ? owner.uid : undefined,
  };
}

/** Going by the Lease alone: it has the label, or its owner is the Pod of its name. */
export function isPodBacked(lease: Lease): boolean {
  const backing = backingOf(lease);
  const isLock = backing.heldByOther || backing.released;
  return backing.labelled || (backing.podUid !== undefined && !backing.excluded && !isLock);
}

/** A pod's Lease that its holder gave up in client-go's way. The duration of 1 s is no time to live. */
export function isReleasedHeartbeat(lease: Lease): boolean {
  const { holderIdentity, leaseDurationSeconds } = lease.spec ?? {};
  return holderIdentity === '' && leaseDurationSeconds === 1 && isPodBacked(lease);
}

/**
 * Whether a Lease may back the Pod of its name. Somebody's lock that merely shares the name may
 * not: with a Pod as its owner, the lock would be deleted under its next holder.
 */
export function mayBack(backing: Backing, pod: Pick<Metadata, 'uid' | 'labels'>): boolean {
  if (backing.excluded || (backing.podUid !== undefined && backing.podUid !== pod.uid))
    return false;
  if (backing.labelled) return true;
  return !backing.released && (!backing.heldByOther || givesConsent(pod.labels));
}

/** Whether `pod/NAME` may mean this Lease, when the pod itself has not been read. */
export function mayBackItsPod(lease: Lease): boolean {
  const backing = backingOf(lease);
  return mayBack(backing, { uid: backing.podUid });
}

/** Adds only what is missing, so that a second pass changes nothing. */
export function stamped(lease: Lease, podUid: string, extraLabels: Labels = {}): Lease {
  const { name, labels, ownerReferences } = lease.metadata;
  return withMetadata(lease, {
    labels: { [MANAGED_BY_LABEL]: PRODUCT, ...extraLabels, ...labels, [POD_BACKED_LABEL]: 'true' },
    ownerReferences: ownerReferences?.length
      ? ownerReferences
      : [{ apiVersion: 'v1', kind: 'Pod', name, uid: podUid }],
  });
}

/** Nothing is stamped in the cluster's own namespaces, or in the server's. */
export function isExempt(namespace: string, serverNamespace: string): boolean {
  return namespace === serverNamespace || SYSTEM_NAMESPACES.includes(namespace);
}
