// What to write so that a Lease says "alive": the decision behind `create` and every heartbeat.

import {
  withAnnotation,
  withLabels,
  withMetadata,
  type Labels,
  type Metadata,
  type OwnerReference,
} from '../../kube/objects.js';
import type { Now } from '../../time/now.js';
import { shortensSharedLease } from '../../lease/guards.js';
import { DEFAULT_TTL_SECONDS, HEARTBEAT_ANNOTATION, POD_BACKED_LABEL } from '../../lease/labels.js';
import { blankLease, type Lease } from '../../lease/lease.js';
import { owning, type Ownership } from './ownership.js';
import { backingOf, isOwning, isPodBacked, mayBack, stamped } from './stamp.js';
import { holderOf, type ObservedLease } from '../../lease/state.js';
import { renewed, storedTtlSeconds, taken } from '../../lease/transitions.js';
import { msUntilAvailable } from '../../lock/rules/turn.js';

export interface HeartbeatSpec {
  readonly namespace: string;
  readonly name: string;
  /** The Lease backs the pod of its name. */
  readonly forPod: boolean;
  /** By default the Lease's own name, or none for a pod. */
  readonly holder?: string | undefined;
  /** With no `holder`, a lock that is held in this name is the caller's, and is renewed. */
  readonly lockHolder?: string | undefined;
  /** By default what is stored. */
  readonly ttlSeconds?: number | undefined;
  readonly labels?: Labels | undefined;
  readonly owner?: OwnerReference | undefined;
  /** The caller will keep renewing it. */
  readonly continuous?: boolean | undefined;
  /** The Lease is to own objects. */
  readonly owns?: Ownership | undefined;
  readonly force?: boolean | undefined;
  readonly maxSkewMs?: number | undefined;
}

export type HeartbeatStep =
  | { readonly kind: 'write'; readonly lease: Lease }
  /** It is owned by another pod of the same name. */
  | { readonly kind: 'other-pod'; readonly seen: ObservedLease }
  /** It has the pod's name, but is somebody's lock, or has another owner. */
  | { readonly kind: 'unrelated' }
  /** It owns objects, and is held in another name than the caller's. */
  | { readonly kind: 'owning' }
  | { readonly kind: 'held'; readonly seen: ObservedLease };

/** Undefined where the caller may not read the pod. */
export type KnownPod = Pick<Metadata, 'uid' | 'labels'> | undefined;

function ttlFor(spec: HeartbeatSpec, seen: ObservedLease | undefined, now: Now): number {
  const stored = (seen && storedTtlSeconds(seen.lease)) ?? DEFAULT_TTL_SECONDS;
  if (spec.ttlSeconds === undefined) return stored;
  const shortens = seen && !spec.force && shortensSharedLease(seen, spec.ttlSeconds, now);
  return shortens ? stored : spec.ttlSeconds;
}

function write(spec: HeartbeatSpec, lease: Lease): HeartbeatStep {
  const labelled = withLabels(lease, spec.labels ?? {});
  const owned = spec.owner && !lease.metadata.ownerReferences?.length;
  const next = owned ? withMetadata(labelled, { ownerReferences: [spec.owner] }) : labelled;
  const marked = spec.owns ? owning(next, spec.owns) : next;
  const isBeating = spec.continuous && isOwning(marked);
  return {
    kind: 'write',
    lease: isBeating ? withAnnotation(marked, HEARTBEAT_ANNOTATION, 'true') : marked,
  };
}

function forPod(
  spec: HeartbeatSpec,
  seen: ObservedLease | undefined,
  pod: KnownPod,
  now: Now,
): HeartbeatStep {
  const current = seen?.lease ?? blankLease(spec.namespace, spec.name);
  const backing = backingOf(current);
  if (seen && pod && isPodBacked(current) && (backing.podUid ?? pod.uid) !== pod.uid) {
    return { kind: 'other-pod', seen };
  }
  if (!mayBack(backing, pod ?? { uid: backing.podUid })) return { kind: 'unrelated' };
  const ttlSeconds = ttlFor(spec, seen, now);
  const lease =
    spec.holder === undefined || holderOf(current) !== ''
      ? renewed(current, now.wallMs, ttlSeconds)
      : withLabels(taken(current, { holder: spec.holder, ttlSeconds }, now.wallMs), {
          [POD_BACKED_LABEL]: 'true',
        });
  const marked = spec.continuous ? withAnnotation(lease, HEARTBEAT_ANNOTATION, 'true') : lease;
  return write(spec, pod?.uid ? stamped(marked, pod.uid) : marked);
}

function forMember(spec: HeartbeatSpec, seen: ObservedLease | undefined, now: Now): HeartbeatStep {
  const current = seen?.lease ?? blankLease(spec.namespace, spec.name);
  const isOurLock = Boolean(spec.lockHolder) && holderOf(current) === spec.lockHolder;
  const holder = spec.holder ?? (isOurLock ? holderOf(current) : spec.name);
  if (isPodBacked(current) || holderOf(current) === holder) {
    return write(spec, renewed(current, now.wallMs, ttlFor(spec, seen, now)));
  }
  // A new holder would inherit the dependents, and the power to delete them.
  if (isOwning(current)) return { kind: 'owning' };
  if (seen && msUntilAvailable(seen, now, spec.maxSkewMs) > 0) return { kind: 'held', seen };
  const ttlSeconds = spec.ttlSeconds ?? DEFAULT_TTL_SECONDS;
  return write(spec, taken(current, { holder, ttlSeconds }, now.wallMs));
}

export function decideHeartbeat(
  spec: HeartbeatSpec,
  seen: ObservedLease | undefined,
  pod: KnownPod,
  now: Now,
): HeartbeatStep {
  return spec.forPod ? forPod(spec, seen, pod, now) : forMember(spec, seen, now);
}
