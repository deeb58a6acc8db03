// The note that we keep on a pod or a Namespace, in an annotation. It names the object's UID, so a
// copy's means nothing. It is `UID kept`, or else `UID VERSION TTL`, of the Lease that last armed it.
//
// Each write of the note changes the object. So whoever read the object before that Lease was renewed,
// and meant to delete it, fails on its resourceVersion. And since only those who may patch the object
// can write it, its ttl is one that the right to write Leases cannot shorten.

import type { Labels, Metadata } from '../../kube/objects.js';
import { UNLISTED, withClaim } from '../../lease/claims.js';
import { ARMED_BY_ANNOTATION } from '../../lease/labels.js';
import type { Lease } from '../../lease/lease.js';

type Noted = Pick<Metadata, 'uid' | 'annotations'>;

function wordsOf({ uid, annotations }: Noted): string[] {
  const [owner, ...words] = annotations?.[ARMED_BY_ANNOTATION]?.split(' ', 3) ?? [];
  return owner === uid ? words : [];
}

export function hasNote(object: Noted): boolean {
  return wordsOf(object).length > 0;
}

export function isNotedKept(object: Noted): boolean {
  return wordsOf(object)[0] === 'kept';
}

/** 0 if the note gives none. */
export function notedTtlSeconds(object: Noted): number {
  const [, ttl = ''] = wordsOf(object);
  return /^\d{1,10}$/.test(ttl) ? Number(ttl) : 0;
}

export function keptNote({ uid }: Noted): Labels {
  return { [ARMED_BY_ANNOTATION]: `${uid} kept` };
}

/** A write that asked for a ttl. `earlier` is the object's own Lease as it was read, if it had one. */
export interface Retiming {
  readonly earlier: Lease | undefined;
  readonly force: boolean | undefined;
}

/**
 * Whoever may write Leases can cut, delete or replace one, while others count on the time that is
 * noted. A write that follows has not weighed its ttl against that time, so only force shortens it.
 */
export function mayShorten(object: Noted, { earlier, force }: Retiming): boolean {
  return force === true || (earlier?.spec?.leaseDurationSeconds ?? 0) >= notedTtlSeconds(object);
}

export function armedNote(object: Noted, lease: Lease, shortens: boolean): Labels {
  const stored = lease.spec?.leaseDurationSeconds ?? 0;
  const ttl = shortens ? stored : Math.max(stored, notedTtlSeconds(object));
  return { [ARMED_BY_ANNOTATION]: `${object.uid} ${lease.metadata.resourceVersion} ${ttl}` };
}

/** All that the reaper needs of the note. It stays the same when the object is armed again. */
export function trimmedNote(object: Noted): Labels {
  if (isNotedKept(object)) return keptNote(object);
  return { [ARMED_BY_ANNOTATION]: `${object.uid} - ${notedTtlSeconds(object)}` };
}

/**
 * For a client's first write, which lasts as long as the note unless it may shorten that. Heartbeats
 * may be running on a Lease that is gone, so nobody removes the object until they have had time to
 * list themselves.
 */
export function asSuccessor(lease: Lease, object: Noted, retiming: Retiming): Lease {
  if (!hasNote(object) || isNotedKept(object)) return lease;
  const asked = lease.spec?.leaseDurationSeconds ?? 0;
  const least = mayShorten(object, retiming) ? 0 : notedTtlSeconds(object);
  const spec = { ...lease.spec, leaseDurationSeconds: Math.max(asked, least) };
  return retiming.earlier ? { ...lease, spec } : withClaim({ ...lease, spec }, UNLISTED);
}
