// The little that the reaper keeps of each Lease and Pod. Pure.

import type { KubeObject } from '../../shared/kube/objects.js';
import { consentIn, type Consent } from '../../shared/lease/consent.js';
import { newestWriteTimeMs, timingOf, type Observation } from '../../shared/lease/expiry.js';
import type { Lease } from '../../shared/lease/lease.js';
import { backingOf, type Backing } from '../../shared/lease/stamp.js';
import { parseTime } from '../../shared/time/now.js';

export interface LeaseRecord extends Observation {
  readonly uid: string | undefined;
  readonly backing: Backing;
}

export interface PodRecord {
  readonly uid: string | undefined;
  /** What the Pod's own label says. */
  readonly consent: Consent | undefined;
  readonly terminating: boolean;
  /** When this leader first saw it consent, or last saw its Lease disappear (monotonic). */
  observedAtMs: number;
}

/** The last write of any kind, so that adding a stamp or a label starts the count again. */
function lastWriteMs({ metadata }: Lease): number | undefined {
  return newestWriteTimeMs([
    ...(metadata.managedFields ?? []),
    { time: metadata.creationTimestamp },
  ]);
}

/** Returns `previous` itself if nothing that matters has changed. */
export function recordLease(
  lease: Lease,
  previous: LeaseRecord | undefined,
  monotonicMs: number,
): LeaseRecord {
  const { fingerprint, durationMs, renewMs, writeTimeMs, foreign } = timingOf(lease);
  const backing = backingOf(lease);
  if (
    previous?.fingerprint === fingerprint &&
    previous.backing.podUid === backing.podUid &&
    previous.backing.labelled === backing.labelled &&
    previous.backing.excluded === backing.excluded
  ) {
    return previous;
  }
  return {
    uid: lease.metadata.uid,
    backing,
    fingerprint,
    durationMs,
    renewMs,
    foreign,
    observedAtMs: monotonicMs,
    // A client can send back an old stamp, but cannot hide a change that we saw. So the API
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
  const consent = consentIn(metadata.labels);
  const terminating = metadata.deletionTimestamp !== undefined;
  const same =
    previous?.uid === uid && previous?.consent === consent && previous?.terminating === terminating;
  return previous && same ? previous : { uid, consent, terminating, observedAtMs: monotonicMs };
}

/** Both times are the API server's, in whole seconds, so a tie proves nothing. */
export function renewedSinceCreation(lease: Lease, pod: KubeObject): boolean {
  const createdMs = parseTime(pod.metadata.creationTimestamp) ?? Infinity;
  return (timingOf(lease).writeTimeMs ?? -Infinity) > createdMs;
}
