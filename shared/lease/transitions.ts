// The writes that move a lock between holders. The records match client-go's leader election, so
// each side respects the other's. Every function keeps the fields that it doesn't know.

import { withAnnotation } from '../kube/objects.js';
import { microTime } from '../time/now.js';
import { withoutClients } from './claims.js';
import { durationMsOf, isUntimed } from './expiry.js';
import { isKind, isReleasedHeartbeat } from './kind.js';
import {
  CLIENTS_ANNOTATION,
  EXCLUSIVE_ANNOTATION,
  FREE_FIELDS_ANNOTATION,
  JOB_ANNOTATION,
  NO_CLIENTS,
  REASON_ANNOTATION,
  STEPS_ANNOTATION,
  UNTIMED_ANNOTATION,
} from './labels.js';
import { holdNote, type Lease } from './lease.js';
import { holderOf, reasonOf } from './state.js';

export const MAX_INT32 = 2 ** 31 - 1;

export interface LockSpec {
  readonly holder: string;
  readonly ttlSeconds: number;
  /** The caller named no ttl, so a hold that is already its own keeps the one that is stored. */
  readonly ttlIsDefault?: boolean;
  readonly reason?: string | undefined;
}

/** With a new ttl, a Lease that may be a lock goes through `renewedHold`, which minds its steps. */
export function renewed(lease: Lease, wallMs: number, ttlSeconds?: number): Lease {
  // Renewing a pod's Lease that was released makes it a heartbeat again.
  const revived = isReleasedHeartbeat(lease) && { holderIdentity: undefined };
  const leaseDurationSeconds = ttlSeconds ?? storedTtlSeconds(lease);
  const spec = { ...lease.spec, ...revived, leaseDurationSeconds, renewTime: microTime(wallMs) };
  const wasLeft = lease.metadata.annotations?.[CLIENTS_ANNOTATION] === NO_CLIENTS;
  return { ...(wasLeft ? withAnnotation(lease, CLIENTS_ANNOTATION) : lease), spec };
}

/** Undefined if the Lease has no duration that counts. */
export function storedTtlSeconds(lease: Lease): number | undefined {
  return durationMsOf(lease) === Infinity ? undefined : lease.spec?.leaseDurationSeconds;
}

export function taken(lease: Lease, lock: LockSpec, wallMs: number): Lease {
  const { holder, ttlSeconds, reason } = lock;
  if (holderOf(lease) === holder) {
    const next = renewed(lease, wallMs, lock.ttlIsDefault ? undefined : ttlSeconds);
    return withAnnotation(next, REASON_ANNOTATION, reason ?? reasonOf(lease));
  }
  const isNew = lease.metadata.uid === undefined;
  const spec = {
    ...lease.spec,
    holderIdentity: holder,
    leaseDurationSeconds: ttlSeconds,
    acquireTime: microTime(wallMs),
    renewTime: microTime(wallMs),
    leaseTransitions: isNew ? 0 : Math.min((lease.spec?.leaseTransitions ?? 0) + 1, MAX_INT32),
  };
  const untimed = isUntimed(lease) && { note: holdNote(spec), fields: freeFieldsOf(lease) };
  return annotated({ ...ended(lease), spec }, reason, untimed || undefined);
}

/**
 * The fields that an untimed Lease has when it is free. Terraform takes only an absent holder as
 * free, and would leave our times under its next hold. Pekko cannot read one that lacks its holder
 * or its `acquireTime`.
 */
function freeFieldsOf({ metadata, spec = {} }: Lease): string[] {
  // The duration is ours, and so are the times.
  if (spec.leaseDurationSeconds !== undefined)
    return metadata.annotations?.[FREE_FIELDS_ANNOTATION]?.split(',') ?? [];
  const times = (['acquireTime', 'renewTime'] as const).filter((time) => spec[time]);
  return times.length > 0 || spec.holderIdentity === '' ? ['holderIdentity', ...times] : [];
}

/** A pod's heartbeats go on, whoever is named as its holder. */
function ended(lease: Lease): Lease {
  return isKind(lease, 'pod') ? lease : withoutClients(lease);
}

/** Replaces the annotations that belong to one hold. */
function annotated(
  lease: Lease,
  reason?: string,
  untimed?: { readonly note: string; readonly fields: readonly string[] },
): Lease {
  const annotations = {
    [REASON_ANNOTATION]: reason,
    [UNTIMED_ANNOTATION]: untimed?.note,
    [FREE_FIELDS_ANNOTATION]: untimed?.fields.join() || undefined,
    [EXCLUSIVE_ANNOTATION]: undefined,
    [STEPS_ANNOTATION]: undefined,
    [JOB_ANNOTATION]: undefined,
  };
  return Object.entries(annotations).reduce((next, pair) => withAnnotation(next, ...pair), lease);
}

/** Writes "free" as the Lease's own program does. */
export function released(lease: Lease, wallMs: number): Lease {
  const ifUsed = (field: string, value: string): string | undefined =>
    freeFieldsOf(lease).includes(field) ? value : undefined;
  const freed = isUntimed(lease)
    ? {
        holderIdentity: ifUsed('holderIdentity', ''),
        leaseDurationSeconds: undefined,
        acquireTime: ifUsed('acquireTime', microTime(wallMs)),
        renewTime: ifUsed('renewTime', microTime(wallMs)),
      }
    : {
        holderIdentity: '',
        leaseDurationSeconds: 1,
        // As in client-go, a release always has an acquireTime. It shows that the Lease is a lock.
        acquireTime: lease.spec?.acquireTime ?? microTime(wallMs),
        renewTime: microTime(wallMs),
      };
  return annotated({ ...ended(lease), spec: { ...lease.spec, ...freed } });
}

/** Whether `current` has the same UID, holder and acquire time as `ours`. */
export function isSameAcquisition(current: Lease, ours: Lease): boolean {
  return (
    (ours.metadata.uid === undefined || current.metadata.uid === ours.metadata.uid) &&
    holderOf(current) === holderOf(ours) &&
    current.spec?.acquireTime === ours.spec?.acquireTime
  );
}
