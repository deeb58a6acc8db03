// What a Lease is. Only this file knows how each kind is stored.

import {
  GC_LABEL,
  NAMESPACE_LEASE,
  OWNER_LABEL,
  PAUSE_ALL_LEASE,
  PAUSE_LEASE,
  POD_BACKED_LABEL,
  TICKET_LABEL,
  USED_AS_LOCK_ANNOTATION,
} from './labels.js';
import type { Lease } from './lease.js';
import { isForeign } from './writers.js';

export const LEASE_KINDS = [
  'lock',
  'ticket',
  'pause',
  'pod',
  'owner',
  'namespace',
  'member',
  'foreign',
] as const;

/**
 * | Kind        | Is                                                                       |
 * | ----------- | ------------------------------------------------------------------------ |
 * | `lock`      | made by us to exclude: a lock's own Lease, or one of its further slots   |
 * | `ticket`    | a waiter's place in a lock's queue                                       |
 * | `pause`     | what stops the reaper in one namespace, or in all                        |
 * | `pod`       | the heartbeat of the pod that has its name                               |
 * | `owner`     | a heartbeat that owns objects, which Kubernetes deletes with it          |
 * | `namespace` | the heartbeat of the Namespace that it is in                             |
 * | `member`    | a heartbeat that only says that its holder is alive                      |
 * | `foreign`   | another program's, or one of which nothing shows that we made it         |
 *
 * A member or a foreign Lease may also be taken as a lock. That does not change its labels.
 */
export type LeaseKind = (typeof LEASE_KINDS)[number];

/** What a Lease says about itself that bears on backing a pod. */
export interface Backing {
  /** Labelled `pod-backed=true`. */
  readonly labelled: boolean;
  /** Labelled `pod-backed=false`, used as a lock, an owner of objects, or owned by something other than a Pod of its name. */
  readonly excluded: boolean;
  /** Held in a name other than its own, so it may be somebody's lock. */
  readonly heldByOther: boolean;
  /** A lock between two holders. Its duration of 1 s is no pod's time to live. */
  readonly released: boolean;
  /** The UID of the same-named Pod that is its only owner. */
  readonly podUid: string | undefined;
}

export function backingOf({ metadata, spec }: Lease): Backing {
  const { name } = metadata;
  // Admission comes before validation, so either may be null.
  const [labels, owners] = [metadata.labels ?? {}, metadata.ownerReferences ?? []];
  const [owner] = owners;
  const ownedByPod =
    owners.length === 1 &&
    owner?.apiVersion === 'v1' &&
    owner.kind === 'Pod' &&
    owner.name === name;
  // These two are labelled pod-backed only for the sake of older programs: see `shielded`.
  const label =
    labels[OWNER_LABEL] === 'true' || name === NAMESPACE_LEASE ? 'false' : labels[POD_BACKED_LABEL];
  const isLock = label ? label === 'false' : metadata.annotations?.[USED_AS_LOCK_ANNOTATION];
  return {
    labelled: label === 'true',
    excluded: Boolean(isLock) || (owners.length > 0 && !ownedByPod),
    heldByOther: Boolean(spec?.holderIdentity) && spec?.holderIdentity !== name,
    released:
      (spec?.holderIdentity === '' || (!spec?.holderIdentity && !spec?.renewTime)) &&
      (spec?.acquireTime ?? spec?.leaseTransitions) !== undefined,
    podUid: ownedByPod ? owner.uid : undefined,
  };
}

export function leaseKindOf(lease: Lease): LeaseKind {
  const { name, labels = {} } = lease.metadata;
  if (labels[OWNER_LABEL] === 'true') return 'owner';
  if (name === NAMESPACE_LEASE) return 'namespace';
  const { labelled, excluded, heldByOther, released, podUid } = backingOf(lease);
  if (labelled || (podUid !== undefined && !excluded && !heldByOther && !released)) return 'pod';
  if (labels[TICKET_LABEL] !== undefined) return 'ticket';
  if (name === PAUSE_LEASE || name === PAUSE_ALL_LEASE) return 'pause';
  // We create every lock with this label, and never add it to another program's Lease.
  if (labels[POD_BACKED_LABEL] === 'false') return 'lock';
  // A Lease that has changed hands may be another program's, which we hold for a while.
  const isOurs = !heldByOther || !lease.spec?.leaseTransitions || labels[GC_LABEL] === 'true';
  return lease.spec?.holderIdentity && isOurs && !isForeign(lease) ? 'member' : 'foreign';
}

/** Commands count on it to exclude, so it must not go with a pod or any other object. */
export function isUsedAsLock(lease: Lease): boolean {
  return isKind(lease, 'lock') || USED_AS_LOCK_ANNOTATION in (lease.metadata.annotations ?? {});
}

export function isKind(lease: Lease, ...kinds: readonly LeaseKind[]): boolean {
  return kinds.includes(leaseKindOf(lease));
}

/** A pod's Lease that its holder gave up in client-go's way. The duration of 1 s is no time to live. */
export function isReleasedHeartbeat(lease: Lease): boolean {
  const { holderIdentity, leaseDurationSeconds } = lease.spec ?? {};
  return holderIdentity === '' && leaseDurationSeconds === 1 && isKind(lease, 'pod');
}
