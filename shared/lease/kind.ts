// What a Lease is. Only this file knows how each kind is stored.

import { withLabels } from '../kube/objects.js';
import {
  GC_LABEL,
  KIND_LABEL,
  NAMESPACE_LEASE,
  OWNER_LABEL,
  PAUSE_ALL_LEASE,
  PAUSE_LEASE,
  POD_BACKED_LABEL,
  TICKET_LABEL,
  USED_AS_LOCK_ANNOTATION,
} from './labels.js';
import { blankLease, type Lease } from './lease.js';
import { hasOurLabel, isForeign } from './writers.js';

/** What a heartbeat can keep alive. Each has a folder in shared/subjects/. */
export const SUBJECT_KINDS = ['pod', 'owner', 'namespace', 'member'] as const;
export type SubjectKind = (typeof SUBJECT_KINDS)[number];

export const LEASE_KINDS = ['lock', 'ticket', 'pause', ...SUBJECT_KINDS, 'foreign'] as const;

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
 * A member can become an owner or a pod's Lease. A member or a foreign Lease may also be taken as a
 * lock, which does not change its kind.
 */
export type LeaseKind = (typeof LEASE_KINDS)[number];

/** What a Lease says about itself that bears on backing a pod. */
export interface Backing {
  /** Made by us as a pod's, or labelled `pod-backed=true`. */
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

/** Whether its labels say that it backs a pod. Undefined if they do not say. */
function saysPodBacked({ metadata }: Lease): boolean | undefined {
  // Admission comes before validation, so this may be null.
  const labels = metadata.labels ?? {};
  if (labels[OWNER_LABEL] === 'true' || metadata.name === NAMESPACE_LEASE) return false;
  const label = labels[POD_BACKED_LABEL];
  if (label === 'true' || label === 'false') return label === 'true';
  if (labels[KIND_LABEL] === 'pod') return true;
  return metadata.annotations?.[USED_AS_LOCK_ANNOTATION] ? false : undefined;
}

function isReleasedLock({ spec }: Lease): boolean {
  const { holderIdentity, renewTime, acquireTime, leaseTransitions } = spec ?? {};
  const isFree = holderIdentity === '' || (!holderIdentity && !renewTime);
  return isFree && (acquireTime ?? leaseTransitions) !== undefined;
}

export function backingOf(lease: Lease): Backing {
  const { name, ownerReferences } = lease.metadata;
  const [owner, ...others] = ownerReferences ?? [];
  const isPodsOwn =
    others.length === 0 &&
    owner?.apiVersion === 'v1' &&
    owner.kind === 'Pod' &&
    owner.name === name;
  const said = saysPodBacked(lease);
  const holder = lease.spec?.holderIdentity;
  return {
    labelled: said === true,
    excluded: said === false || (owner !== undefined && !isPodsOwn),
    heldByOther: Boolean(holder) && holder !== name,
    released: isReleasedLock(lease),
    podUid: isPodsOwn ? owner.uid : undefined,
  };
}

/** A Lease that is yet to be created. The webhook and the reaper's watch pass over what no heartbeat renews. */
export function newLease(
  kind: Exclude<LeaseKind, 'foreign'>,
  namespace: string,
  name: string,
): Lease {
  const isHeartbeat = SUBJECT_KINDS.some((subject) => subject === kind);
  const labels = { [KIND_LABEL]: kind, ...(!isHeartbeat && { [POD_BACKED_LABEL]: 'false' }) };
  return withLabels(blankLease(namespace, name), labels);
}

/** The kind of a Lease that does not say what it is: another program's, or an earlier release's. */
function inferredKindOf(lease: Lease): LeaseKind {
  const { labels = {} } = lease.metadata;
  if (labels[TICKET_LABEL] !== undefined) return 'ticket';
  // Another program may set this label too, to opt out of stamping.
  if (labels[POD_BACKED_LABEL] === 'false' && hasOurLabel(lease, POD_BACKED_LABEL)) return 'lock';
  // A Lease that has changed hands may be another program's, which we hold for a while.
  const isOurs =
    !backingOf(lease).heldByOther || !lease.spec?.leaseTransitions || labels[GC_LABEL] === 'true';
  return lease.spec?.holderIdentity && isOurs && !isForeign(lease) ? 'member' : 'foreign';
}

/** What makes a Lease's end delete or pause something counts first, whoever wrote it. */
export function leaseKindOf(lease: Lease): LeaseKind {
  const { name, labels = {} } = lease.metadata;
  if (labels[OWNER_LABEL] === 'true') return 'owner';
  if (name === NAMESPACE_LEASE) return 'namespace';
  const { labelled, excluded, heldByOther, released, podUid } = backingOf(lease);
  if (labelled || (podUid !== undefined && !excluded && !heldByOther && !released)) return 'pod';
  if (name === PAUSE_LEASE || name === PAUSE_ALL_LEASE) return 'pause';
  const said = labels[KIND_LABEL];
  return said === 'lock' || said === 'ticket' || said === 'member' ? said : inferredKindOf(lease);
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
