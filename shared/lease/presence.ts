// What to write so that a Lease says "alive": the decision behind `create` and every heartbeat.

import { checkMayChange, shortensSharedLease } from './care.js';
import type { Now } from './expiry.js';
import { DEFAULT_TTL_SECONDS, POD_BACKED_LABEL } from './labels.js';
import {
  blankLease,
  keyOf,
  withLabels,
  withMetadata,
  type Labels,
  type Lease,
  type Metadata,
  type OwnerReference,
} from './objects.js';
import { Refusal } from './refusal.js';
import { claimOf, isPodBacked, mayBack, stamped } from './stamp.js';
import { holderOf, type SeenLease } from './state.js';
import { renewed, storedTtlSeconds, taken } from './transitions.js';
import { msUntilAvailable } from './turn.js';

export interface Presence {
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
  readonly force?: boolean | undefined;
  readonly maxSkewMs?: number | undefined;
}

export type PresenceStep =
  | { readonly kind: 'write'; readonly lease: Lease }
  /** It is owned by another pod of the same name. */
  | { readonly kind: 'other-pod'; readonly seen: SeenLease }
  | { readonly kind: 'held'; readonly seen: SeenLease };

/** Undefined where the caller may not read the pod. */
export type KnownPod = Pick<Metadata, 'uid' | 'labels'> | undefined;

function ttlFor(want: Presence, seen: SeenLease | undefined, now: Now): number {
  const stored = (seen && storedTtlSeconds(seen.lease)) ?? DEFAULT_TTL_SECONDS;
  if (want.ttlSeconds === undefined) return stored;
  const shortens = seen && !want.force && shortensSharedLease(seen, want.ttlSeconds, now);
  return shortens ? stored : want.ttlSeconds;
}

function write(want: Presence, lease: Lease): PresenceStep {
  const labelled = withLabels(lease, want.labels ?? {});
  const owned = want.owner && !lease.metadata.ownerReferences?.length;
  return {
    kind: 'write',
    lease: owned ? withMetadata(labelled, { ownerReferences: [want.owner] }) : labelled,
  };
}

function forPod(
  want: Presence,
  seen: SeenLease | undefined,
  pod: KnownPod,
  now: Now,
): PresenceStep {
  const current = seen?.lease ?? blankLease(want.namespace, want.name);
  const claim = claimOf(current);
  if (seen && pod && isPodBacked(current) && (claim.podUid ?? pod.uid) !== pod.uid) {
    return { kind: 'other-pod', seen };
  }
  if (!mayBack(claim, pod ?? { uid: claim.podUid })) {
    throw new Refusal(
      `lease ${keyOf(current)} exists, and is not this pod's: it is somebody's lock, or has another owner`,
    );
  }
  const ttlSeconds = ttlFor(want, seen, now);
  const lease =
    want.holder === undefined || holderOf(current) !== ''
      ? renewed(current, now.wallMs, ttlSeconds)
      : withLabels(taken(current, { holder: want.holder, ttlSeconds }, now.wallMs), {
          [POD_BACKED_LABEL]: 'true',
        });
  return write(want, pod?.uid ? stamped(lease, pod.uid) : lease);
}

function forMember(want: Presence, seen: SeenLease | undefined, now: Now): PresenceStep {
  const current = seen?.lease ?? blankLease(want.namespace, want.name);
  const isOurLock = Boolean(want.lockHolder) && holderOf(current) === want.lockHolder;
  const holder = want.holder ?? (isOurLock ? holderOf(current) : want.name);
  if (isPodBacked(current) || holderOf(current) === holder) {
    return write(want, renewed(current, now.wallMs, ttlFor(want, seen, now)));
  }
  if (seen && msUntilAvailable(seen, now, want.maxSkewMs) > 0) return { kind: 'held', seen };
  const ttlSeconds = want.ttlSeconds ?? DEFAULT_TTL_SECONDS;
  return write(want, taken(current, { holder, ttlSeconds }, now.wallMs));
}

export function decidePresence(
  want: Presence,
  seen: SeenLease | undefined,
  pod: KnownPod,
  now: Now,
): PresenceStep {
  if (seen) checkMayChange(seen.lease, want.force);
  return want.forPod ? forPod(want, seen, pod, now) : forMember(want, seen, now);
}
