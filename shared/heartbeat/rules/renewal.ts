// What to write so that a Lease says "alive": the decision behind `create` and every heartbeat.

import {
  withAnnotation,
  withLabels,
  withMetadata,
  type Labels,
  type Metadata,
  type OwnerReference,
} from '../../kube/objects.js';
import { isShared, whyRefused, type LeaseAction } from '../../lease/guards.js';
import { backingOf, isKind, isUsedAsLock } from '../../lease/kind.js';
import {
  DEFAULT_TTL_SECONDS,
  GC_LABEL,
  POD_BACKED_LABEL,
  REASON_ANNOTATION,
} from '../../lease/labels.js';
import { blankLease, type Lease } from '../../lease/lease.js';
import { holderOf, statusOf, type ObservedLease } from '../../lease/state.js';
import { storedTtlSeconds, taken } from '../../lease/transitions.js';
import { renewedHold } from '../../lock/rules/hold.js';
import { everHadSlots } from '../../lock/rules/slots.js';
import type { Now } from '../../time/now.js';
import { withClients, type Writer } from './clients.js';
import { forNamespace } from './namespace.js';
import { owning, type Ownership } from './ownership.js';
import { mayBack, stamped } from './stamp.js';

export interface HeartbeatSpec extends Writer {
  readonly namespace: string;
  readonly name: string;
  /** The Lease backs the pod of its name. */
  readonly forPod?: boolean;
  /** The Lease keeps alive the Namespace that it is in, which has this UID. */
  readonly namespaceUid?: string | undefined;
  /** By default the Lease's own name, or none for a pod. */
  readonly holder?: string | undefined;
  /** With no `holder`, a lock that is held in this name is the caller's, and is renewed. */
  readonly lockHolder?: string | undefined;
  /** By default what is stored. */
  readonly ttlSeconds?: number | undefined;
  readonly labels?: Labels | undefined;
  readonly owner?: OwnerReference | undefined;
  readonly reason?: string | undefined;
  /** The caller will delete it afterwards. If the caller dies first, the server may. */
  readonly remove?: boolean | undefined;
  /** The Lease is to own objects. */
  readonly owns?: Ownership | undefined;
  readonly force?: boolean | undefined;
}

export type HeartbeatDecision =
  | { readonly kind: 'write'; readonly lease: Lease }
  /** It is owned by another pod of the same name. */
  | { readonly kind: 'other-pod'; readonly seen: ObservedLease }
  /** It has the name that the subject's Lease needs, but is somebody's lock, or has another owner. */
  | { readonly kind: 'unrelated' }
  /** It is, or may be, a lock, so the lock's rules decide who holds it. */
  | { readonly kind: 'contend'; readonly holder: string };

/** Undefined where the caller may not read the pod. */
export type KnownPod = Pick<Metadata, 'uid' | 'labels'> | undefined;

export function actionOf({ namespaceUid }: HeartbeatSpec): LeaseAction {
  return namespaceUid ? 'arm' : 'beat';
}

/** A Lease that others share is shortened only by force. */
export function ttlFor(
  { ttlSeconds, force }: Pick<HeartbeatSpec, 'ttlSeconds' | 'force'>,
  seen: ObservedLease | undefined,
  now: Now,
): number | undefined {
  const stored = seen && storedTtlSeconds(seen.lease);
  if (ttlSeconds === undefined || stored === undefined || force) return ttlSeconds ?? stored;
  const isInUse =
    seen?.lease.spec?.renewTime && isShared(seen.lease) && statusOf(seen, now).state === 'Live';
  return isInUse ? Math.max(ttlSeconds, stored) : ttlSeconds;
}

/** Adds all that a heartbeat writes beside its hold. `before` is the Lease as it was read. */
export function marked(
  spec: HeartbeatSpec,
  lease: Lease,
  before: Lease | undefined,
  now: Now,
): Lease {
  let next = withLabels(lease, spec.labels ?? {});
  const isOurs = !before || (isKind(before, 'member', 'owner') && !whyRefused(before, 'remove'));
  if (spec.remove && !spec.forPod && !spec.namespaceUid && isOurs)
    next = withLabels(next, { [GC_LABEL]: 'true' });
  if (spec.owner && !lease.metadata.ownerReferences?.length && !isUsedAsLock(lease))
    next = withMetadata(next, { ownerReferences: [spec.owner] });
  if (spec.owns) next = owning(next, spec.owns);
  if (spec.reason !== undefined) next = withAnnotation(next, REASON_ANNOTATION, spec.reason);
  return withClients(next, spec, now);
}

/** `isHeld`: the caller is known to hold the Lease, from an earlier write. */
export function decideHeartbeat(
  spec: HeartbeatSpec,
  seen: ObservedLease | undefined,
  pod: KnownPod,
  now: Now,
  isHeld = false,
): HeartbeatDecision {
  const current = seen?.lease ?? blankLease(spec.namespace, spec.name);
  const ttlSeconds = ttlFor(spec, seen, now) ?? DEFAULT_TTL_SECONDS;
  const write = (lease: Lease): HeartbeatDecision => ({
    kind: 'write',
    lease: marked(spec, lease, seen?.lease, now),
  });
  if (spec.forPod) {
    const backing = backingOf(current);
    if (seen && pod && isKind(current, 'pod') && (backing.podUid ?? pod.uid) !== pod.uid)
      return { kind: 'other-pod', seen };
    if (!mayBack(backing, pod ?? { uid: backing.podUid })) return { kind: 'unrelated' };
    const lease =
      spec.holder === undefined || holderOf(current) !== ''
        ? renewedHold(current, now.wallMs, ttlSeconds)
        : withLabels(taken(current, { holder: spec.holder, ttlSeconds }, now.wallMs), {
            [POD_BACKED_LABEL]: 'true',
          });
    return write(pod?.uid ? stamped(lease, pod.uid) : lease);
  }
  if (spec.namespaceUid) {
    if (![spec.name, ''].includes(holderOf(current))) return { kind: 'unrelated' };
    return write(
      forNamespace(
        taken(current, { holder: spec.name, ttlSeconds }, now.wallMs),
        spec.namespaceUid,
      ),
    );
  }
  const isOurLock = Boolean(spec.lockHolder) && holderOf(current) === spec.lockHolder;
  const holder = spec.holder ?? (isOurLock ? holderOf(current) : spec.name);
  const isPlain =
    isHeld || (holder === spec.name && !everHadSlots(current)) || isKind(current, 'owner');
  if (isKind(current, 'pod') || (isPlain && holderOf(current) === holder))
    return write(renewedHold(current, now.wallMs, ttlSeconds));
  if (isPlain && !seen) return write(taken(current, { holder, ttlSeconds }, now.wallMs));
  return { kind: 'contend', holder };
}
