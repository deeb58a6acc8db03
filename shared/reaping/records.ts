// The little that the reaper keeps of each Lease and Pod, however large they are. Pure.

import type { KubeObject } from '../kube/objects.js';
import { DEFAULT_MAX_SKEW_MS, timingOf, type Observation } from '../lease/expiry.js';
import { backingOf, type Backing } from '../lease/kind.js';
import { KEPT_ANNOTATION } from '../lease/labels.js';
import type { Lease } from '../lease/lease.js';
import { newestWriteTimeMs } from '../lease/writers.js';
import { namespaceUidOf } from '../subjects/namespace/rules/mark.js';
import { isReapableOwner } from '../subjects/owner/rules/reaping.js';
import { podConsentOf } from '../subjects/rules/consent.js';
import { notedTtlSeconds } from '../subjects/rules/note.js';
import type { LeaseClaims, PodRecord } from '../subjects/rules/reaping.js';
import { digest } from '../text/digest.js';
import { parseTime, ROUNDING_MS } from '../time/now.js';
import { followPace, type Cadence, type Pace } from './cadence.js';

export type LeaseRecord = Observation & LeaseClaims & Cadence & Pace;

/** The last write of any kind, so that adding a stamp or a label starts the count again. */
function lastWriteMs({ metadata }: Lease): number | undefined {
  return newestWriteTimeMs([
    ...(metadata.managedFields ?? []),
    { time: metadata.creationTimestamp },
  ]);
}

/** The latest that a write with this time in managedFields can have been made, on the monotonic clock. */
export function writtenAtMs(
  writeTimeMs: number | undefined,
  monotonicMs: number,
  serverMs: number | undefined,
): number {
  if (writeTimeMs === undefined || serverMs === undefined) return monotonicMs;
  return monotonicMs - Math.max(0, serverMs - writeTimeMs - ROUNDING_MS);
}

/** Undefined for a Lease that is no heartbeat, and so is nothing to the brake. */
export function cadenceOf(lease: LeaseRecord | undefined): Cadence | undefined {
  return lease?.basis && lease;
}

/** The API server takes any text for an owner's UID. */
function boundedBackingOf(lease: Lease): Backing {
  const backing = backingOf(lease);
  return { ...backing, podUid: backing.podUid && digest(backing.podUid) };
}

function isSameBacking(a: Backing, b: Backing): boolean {
  return a.podUid === b.podUid && a.labelled === b.labelled && a.excluded === b.excluded;
}

/**
 * Returns `previous` itself if nothing that matters has changed. `isEvent`: no version came between
 * that one and this.
 */
export function recordLease(
  lease: Lease,
  previous: LeaseRecord | undefined,
  monotonicMs: number,
  serverMs?: number,
  isEvent = false,
  maxSkewMs = DEFAULT_MAX_SKEW_MS,
): LeaseRecord {
  const timing = timingOf(lease);
  const { fingerprint, durationMs, renewMs, writeTimeMs, foreign } = timing;
  const backing = boundedBackingOf(lease);
  const isOwner = isReapableOwner(lease);
  const namespaceUid = lease.metadata.deletionTimestamp ? undefined : namespaceUidOf(lease);
  const saysKept = lease.metadata.annotations?.[KEPT_ANNOTATION] !== undefined;
  if (
    previous?.fingerprint === fingerprint &&
    previous.isOwner === isOwner &&
    previous.namespaceUid === namespaceUid &&
    previous.saysKept === saysKept &&
    isSameBacking(previous.backing, backing)
  ) {
    return previous;
  }
  const { uid, creationTimestamp } = lease.metadata;
  const past = previous?.uid === uid ? previous : undefined;
  const isJustRenewed = isEvent && past?.renewMs !== renewMs;
  const writtenMs = writtenAtMs(writeTimeMs, monotonicMs, serverMs);
  // An event comes as the write is made, unless its own time shows that the watch was behind.
  const heardMs = isJustRenewed ? Math.min(monotonicMs, writtenMs + maxSkewMs) : writtenMs;
  const beganMs = past?.beganMs ?? writtenAtMs(parseTime(creationTimestamp), monotonicMs, serverMs);
  const { basis, intervalMs, beatMs, gapMs } = followPace(lease, timing, past, heardMs, isEvent);
  return {
    uid,
    backing,
    isOwner,
    namespaceUid,
    saysKept,
    fingerprint,
    durationMs,
    renewMs,
    foreign,
    heardMs,
    beganMs,
    basis,
    intervalMs,
    beatMs,
    gapMs,
    observedAtMs: monotonicMs,
    // A client can send back an old write time, but cannot hide a change that we saw. So the API
    // server's clock speaks only for the time before we first saw the Lease.
    writeTimeMs: previous || writeTimeMs === undefined ? undefined : lastWriteMs(lease),
  };
}

/** Returns `previous` itself if nothing that matters has changed. */
export function recordPod(
  { metadata }: KubeObject,
  previous: PodRecord | undefined,
  monotonicMs: number,
): PodRecord {
  const { uid } = metadata;
  const consent = podConsentOf(metadata);
  const notedMs = notedTtlSeconds(metadata) * 1000;
  const terminating = metadata.deletionTimestamp !== undefined;
  const same =
    previous?.uid === uid &&
    previous?.consent === consent &&
    previous?.notedMs === notedMs &&
    previous.terminating === terminating;
  return same ? previous : { uid, consent, notedMs, terminating, observedAtMs: monotonicMs };
}

/** Both times are the API server's, in whole seconds, so a tie proves nothing. */
export function renewedSinceCreation(lease: Lease, pod: KubeObject): boolean {
  const createdMs = parseTime(pod.metadata.creationTimestamp) ?? Infinity;
  return (timingOf(lease).writeTimeMs ?? -Infinity) > createdMs;
}
