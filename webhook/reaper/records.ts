// The little that the reaper keeps of each Lease and Pod. Pure.

import { consentIn, type Consent } from '../../shared/lease/consent.js';
import { newestStampMs, parseTime, timingOf, type Sighting } from '../../shared/lease/expiry.js';
import type { KubeObject, Lease } from '../../shared/lease/objects.js';
import { claimOf, type Claim } from '../../shared/lease/stamp.js';

export interface LeaseRecord extends Sighting {
  readonly uid: string | undefined;
  readonly claim: Claim;
}

export interface PodRecord {
  readonly uid: string | undefined;
  /** What the Pod's own label says. */
  readonly consent: Consent | undefined;
  readonly terminating: boolean;
  /** When this leader first saw it consent, or last saw its Lease disappear (monotonic). */
  readonly sinceMs: number;
}

/** The last write of any kind, so that adding a stamp or a label starts the count again. */
function lastWriteMs({ metadata }: Lease): number | undefined {
  return newestStampMs([...(metadata.managedFields ?? []), { time: metadata.creationTimestamp }]);
}

/** Returns `previous` itself if nothing that matters has changed. */
export function recordLease(
  lease: Lease,
  previous: LeaseRecord | undefined,
  monotonicMs: number,
): LeaseRecord {
  const { fingerprint, durationMs, renewMs, stampMs, foreign } = timingOf(lease);
  const claim = claimOf(lease);
  if (
    previous?.fingerprint === fingerprint &&
    previous.claim.podUid === claim.podUid &&
    previous.claim.labelled === claim.labelled &&
    previous.claim.excluded === claim.excluded
  ) {
    return previous;
  }
  return {
    uid: lease.metadata.uid,
    claim,
    fingerprint,
    durationMs,
    renewMs,
    foreign,
    sinceMs: monotonicMs,
    // A client can send back an old stamp, but cannot hide a change that we saw. So the API
    // server's clock speaks only for the time before we first saw the Lease.
    stampMs: previous || stampMs === undefined ? undefined : lastWriteMs(lease),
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
  return previous && same ? previous : { uid, consent, terminating, sinceMs: monotonicMs };
}

/** Both times are the API server's, in whole seconds, so a tie proves nothing. */
export function renewedSinceCreation(lease: Lease, pod: KubeObject): boolean {
  const createdMs = parseTime(pod.metadata.creationTimestamp) ?? Infinity;
  return (timingOf(lease).stampMs ?? -Infinity) > createdMs;
}
