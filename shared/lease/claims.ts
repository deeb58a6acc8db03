// A claim keeps a subject from a heartbeat's `--rm` until a set time. Running heartbeats need none,
// since they are listed as clients. A claim is for those who have no process to speak for them:
//
// | Claim          | Is made by                         | Stops the `--rm` of                    |
// | -------------- | ---------------------------------- | -------------------------------------- |
// | `given TIME`   | a write that gives the Lease time  | a heartbeat that began before it       |
// | `ousted`       | ending a hold that heartbeats have | all, until those have found that out   |
// | `unlisted`     | making a Lease again               | all, until the others have renewed too |
//
// No client's clock is trusted. A writer makes its claim with no time, and the next one fills it in.

import { isMap, jsonAnnotation, withAnnotation } from '../kube/objects.js';
import { ROUNDING_MS, type Now } from '../time/now.js';
import { DEFAULT_MAX_SKEW_MS, timingOf } from './expiry.js';
import { CLAIMS_ANNOTATION, CLIENTS_ANNOTATION, NO_CLIENTS } from './labels.js';
import type { Lease } from './lease.js';
import { isForeign } from './writers.js';

const GIVEN = 'given ';
const OUSTED = 'ousted';
export const UNLISTED = 'unlisted';
/** Anyone who may write the Lease can add more. */
const MAX_CLAIMS = 20;

/** By id, when each ends on the API server's clock. Null: one ttl after the last write. */
type Claims = Map<string, number | null>;

function storedClaims(lease: Lease): Claims {
  const stored = jsonAnnotation(lease, CLAIMS_ANNOTATION);
  const entries = isMap(stored) ? Object.entries(stored) : [];
  return new Map(entries.map(([id, time]) => [id, typeof time === 'number' ? time : null]));
}

function withClaims(lease: Lease, claims: Iterable<[string, number | null]>): Lease {
  const entries = [...claims].slice(-MAX_CLAIMS);
  const text = entries.length > 0 ? JSON.stringify(Object.fromEntries(entries)) : undefined;
  if (text === lease.metadata.annotations?.[CLAIMS_ANNOTATION]) return lease;
  return withAnnotation(lease, CLAIMS_ANNOTATION, text);
}

export function withClaim(lease: Lease, id: string): Lease {
  return withClaims(lease, storedClaims(lease).set(id, null));
}

/** For a Lease that has replaced `last`. Others may be running on it unseen, and what they claimed holds. */
export function withClaimsOf(lease: Lease, last: Lease): Lease {
  const claims = new Map([...storedClaims(last), ...storedClaims(lease)]);
  return withClaims(lease, claims.set(UNLISTED, null));
}

/** The Lease's last renewal was a gift of time. That replaces any earlier one. */
export function withTimeGiven(lease: Lease): Lease {
  const others = [...storedClaims(lease)].filter(([id]) => !id.startsWith(GIVEN));
  return withClaim(withClaims(lease, others), GIVEN + lease.spec?.renewTime);
}

/** Fills in the times, and drops what has ended. Call it on a Lease as it was read. */
function dated(lease: Lease, serverMs = -Infinity): Lease {
  const { writeTimeMs, durationMs } = timingOf(lease);
  const endMs = (writeTimeMs ?? Infinity) + durationMs + ROUNDING_MS + DEFAULT_MAX_SKEW_MS;
  const nowMs = Math.max(serverMs, writeTimeMs ?? -Infinity);
  const claims = [...storedClaims(lease)]
    .map(([id, time]): [string, number] => [id, time ?? endMs])
    .filter(([, time]) => time >= nowMs);
  return withClaims(lease, claims);
}

/** As `dated`, for a heartbeat. What another program has written since its last write gave time. */
export function withCurrentClaims(lease: Lease, now: Now, isFirstWrite = false): Lease {
  const isGift = !isFirstWrite && isForeign(lease);
  return dated(isGift ? withTimeGiven(lease) : lease, now.serverMs);
}

/** Call this as a hold ends. Its heartbeats go on if they find their own name there again, or no Lease. */
export function withoutClients(lease: Lease): Lease {
  const clients = lease.metadata.annotations?.[CLIENTS_ANNOTATION];
  if (clients === undefined) return lease;
  const earlier = dated(lease);
  const claimed = dated(withClaim(lease, OUSTED));
  const endOf = (each: Lease): number => storedClaims(each).get(OUSTED) ?? -Infinity;
  // An earlier hold may have had a longer ttl.
  const isNeeded = clients !== NO_CLIENTS && endOf(claimed) > endOf(earlier);
  return withAnnotation(isNeeded ? claimed : earlier, CLIENTS_ANNOTATION);
}

/** What stops the `--rm` of a heartbeat whose first write was `first`. The claims must be current. */
export function claimAgainst(
  lease: Lease,
  first: Lease,
): 'given' | 'ousted' | 'unlisted' | undefined {
  const claims = storedClaims(lease);
  const known = storedClaims(first);
  if ([...claims.keys()].some((id) => id.startsWith(GIVEN) && !known.has(id))) return 'given';
  if (claims.has(OUSTED)) return OUSTED;
  return claims.has(UNLISTED) ? 'unlisted' : undefined;
}
