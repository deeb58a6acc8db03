// The whole of the writes that begin and end a hold: the transition, and the records that go with it.

import { withAnnotation, withLabels, withMetadata } from '../../kube/objects.js';
import { isUsedAsLock } from '../../lease/kind.js';
import {
  GC_LABEL,
  JOB_ANNOTATION,
  KEY_ANNOTATION,
  KEY_OF_LABEL,
  USED_AS_LOCK_ANNOTATION,
} from '../../lease/labels.js';
import type { Lease } from '../../lease/lease.js';
import { holderOf } from '../../lease/state.js';
import {
  isSameAcquisition,
  released,
  renewed,
  storedTtlSeconds,
  taken,
  type LockSpec,
} from '../../lease/transitions.js';
import { hasOurOwner, isForeign } from '../../lease/writers.js';
import { withEnding, type Ending } from './history.js';
import { withSuccess } from './once.js';
import { isStopping, stopping } from './placeholders.js';
import { MIN_RUN_TTL_SECONDS } from './schedule.js';
import { asExclusive, asSlot, lockLabelValue, notingSlots } from './slots.js';
import { coveringSteps, stepsOf, withSteps } from './steps.js';

export interface Claim {
  readonly namespace: string;
  readonly name: string;
  readonly spec: LockSpec;
  readonly slots?: number | undefined;
  /** The text that `name` was made from. */
  readonly key?: string | undefined;
  /** With a key: the lock that was named. A freeze of that lock covers this one. */
  readonly parent?: string | undefined;
  /** Tells this caller from others that have the same holder's name by default. */
  readonly job?: string | undefined;
  /** Wait at the head of the queue, and then keep out the callers of every slot and key. */
  readonly next?: boolean | undefined;
  /** Delete the lock's Leases afterwards, unless they are still needed. */
  readonly remove?: boolean | undefined;
}

export interface Step {
  readonly id: string;
  readonly ttlSeconds: number;
}

/** What a holder has to record when its work has ended. */
export interface ReleaseOptions {
  /** Undefined for a hold that was never used. */
  readonly ending?: Ending | undefined;
  /** The `--once` value that has succeeded. */
  readonly success?: string | undefined;
  /** The hold is another's, and only this step leaves it. */
  readonly step?: Step | undefined;
  /** The holder has not made sure that the lock has no other slots. */
  readonly notesSlots?: boolean | undefined;
}

export function keyTextOf(lease: Lease): string | undefined {
  return lease.metadata.annotations?.[KEY_ANNOTATION];
}

/**
 * Kubernetes deletes a Lease with its owner, whoever holds it. So one of ours that becomes a lock
 * loses the owner that we gave it, and is marked so that it gets no other.
 */
function asLock(lease: Lease): Lease {
  const disowned = hasOurOwner(lease) ? withMetadata(lease, { ownerReferences: [] }) : lease;
  if (isUsedAsLock(lease) || isForeign(lease)) return disowned;
  return withAnnotation(disowned, USED_AS_LOCK_ANNOTATION, 'true');
}

/** `current` is free, proven expired, or with `isReentry` already held in the claim's name. */
export function claimed(
  current: Lease | undefined,
  claim: Claim,
  slot: number,
  isReentry: boolean,
  wallMs: number,
): Lease {
  const { spec, key, slots = 1 } = claim;
  let lease = asLock(asSlot(current, claim, slot, slots));
  // The server collects the Lease of a holder that dies before it can delete it.
  if (claim.remove && !current) lease = withLabels(lease, { [GC_LABEL]: 'true' });
  const hasOurName = holderOf(lease) === spec.holder;
  if (!hasOurName || !isReentry) lease = withEnding(lease, { how: 'expired' }, wallMs);
  // The holder name equals ours, but we did not ask for re-entry: two scripts can share user@host.
  // Write a new acquisition.
  if (hasOurName && !isReentry) lease = released(lease, wallMs);
  lease = coveringSteps(taken(lease, spec, wallMs));
  if (key !== undefined) lease = withAnnotation(lease, KEY_ANNOTATION, key);
  if (claim.parent) lease = withLabels(lease, { [KEY_OF_LABEL]: lockLabelValue(claim.parent) });
  if (claim.job) lease = withAnnotation(lease, JOB_ANNOTATION, claim.job);
  return claim.next ? asExclusive(lease) : lease;
}

/** Frees a Lease whose hold is proven expired, so that its holder cannot renew it. */
export function expired(lease: Lease, wallMs: number): Lease {
  return released(withEnding(lease, { how: 'expired' }, wallMs), wallMs);
}

/** A step keeps within the hold's own ttl, so that the two never write different durations. */
export function stepTtlSeconds(hold: Lease, wantedSeconds: number): number {
  return Math.max(MIN_RUN_TTL_SECONDS, Math.min(wantedSeconds, storedTtlSeconds(hold) ?? Infinity));
}

export function renewedHold(lease: Lease, wallMs: number, ttlSeconds?: number): Lease {
  return coveringSteps(renewed(lease, wallMs, ttlSeconds));
}

/** Renews another's hold, and lists the step in it. */
export function renewedByStep(lease: Lease, { id, ttlSeconds }: Step, wallMs: number): Lease {
  const steps = new Map(stepsOf(lease)).set(id, ttlSeconds);
  return renewedHold(withSteps(asLock(lease), steps), wallMs);
}

/** Ends the hold. If steps run under it, the last of them to stop frees the lock. */
export function givenUp(lease: Lease, ending: Ending | undefined, wallMs: number): Lease {
  const ended = ending ? withEnding(lease, ending, wallMs) : lease;
  return stepsOf(lease).size > 0 ? stopping(ended, wallMs) : released(ended, wallMs);
}

function withoutStep(lease: Lease, { id }: Step, wallMs: number): Lease {
  const steps = new Map(stepsOf(lease));
  if (!steps.delete(id)) return lease;
  return steps.size === 0 && isStopping(lease) ? released(lease, wallMs) : withSteps(lease, steps);
}

/**
 * The Lease once the holder of `ours` has left it, or `current` itself if nothing is left to do.
 * A success is recorded even if the lock has passed on since the work ended.
 */
export function afterRelease(
  current: Lease,
  ours: Lease,
  options: ReleaseOptions,
  wallMs: number,
): Lease {
  const { ending, success, step, notesSlots } = options;
  let lease = current;
  if (step) lease = withoutStep(current, step, wallMs);
  else if (isSameAcquisition(current, ours)) lease = givenUp(current, ending, wallMs);
  if (notesSlots && lease !== current) lease = notingSlots(lease);
  return success === undefined ? lease : withSuccess(lease, success);
}
