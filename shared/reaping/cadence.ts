// Which Leases the brake takes for heartbeats, and how often each is renewed. Pure.
//
// A Lease is a heartbeat while it lists a running client, or once it has been renewed twice at a
// steady pace. Whoever has not seen its renewals presumes that pace of a short Lease that was
// renewed well after it was made.

import { hasListedClient } from '../heartbeat/rules/clients.js';
import type { Timing } from '../lease/expiry.js';
import { CLIENTS_ANNOTATION, NO_CLIENTS } from '../lease/labels.js';
import type { Lease } from '../lease/lease.js';
import { parseTime } from '../time/now.js';

/** Writes that are closer than this share of the duration are one, as are `create` and its `adopt`. */
const MIN_GAP_SHARE = 1 / 6;
/** Two gaps that differ by more than this are from people at work, and not from a loop. */
const MAX_JITTER_MS = 60_000;
/** "Well after it was made" is this share of the duration. */
const KEPT_ALIVE_SHARE = 1 / 4;
/** With no history to go by, a longer Lease of ours is taken for a timer. */
const MAX_PRESUMED_DURATION_MS = 1_800_000;
/** A listed client retries at once, so this much lateness is silence however long its ttl. */
const MAX_LATENESS_MS = 20_000;

/** Times are monotonic. */
export interface Cadence extends Pick<Pace, 'basis' | 'intervalMs'> {
  /** When the Lease was made. */
  readonly beganMs: number;
  /** Its last renewal, as well as can be told. */
  readonly heardMs: number;
  readonly durationMs: number;
}

export function missingAtMs({ heardMs, intervalMs }: Cadence): number {
  return heardMs + intervalMs;
}

export function silentAtMs({ basis, heardMs, intervalMs, durationMs }: Cadence): number {
  const latenessMs = Math.min(intervalMs / 2, basis === 'listed' ? MAX_LATENESS_MS : Infinity);
  return heardMs + Math.min(intervalMs + latenessMs, durationMs);
}

export function expiresAtMs({ heardMs, durationMs }: Cadence): number {
  return heardMs + durationMs;
}

/** What the versions of a Lease have shown so far. */
export interface Pace {
  /** Why it is a heartbeat. Undefined if it is none. */
  readonly basis: 'listed' | 'steady' | undefined;
  /** The usual time between two renewals. */
  readonly intervalMs: number;
  /** The last renewal that was not just after another (monotonic). */
  readonly beatMs: number;
  /** The time from the beat before to that one, or 0 if it was not seen. */
  readonly gapMs: number;
}

function isPresumedSteady(lease: Lease, { durationMs, writeTimeMs, foreign }: Timing): boolean {
  const ageMs = (writeTimeMs ?? NaN) - (parseTime(lease.metadata.creationTimestamp) ?? NaN);
  const isShort = foreign || durationMs <= MAX_PRESUMED_DURATION_MS;
  return isShort && ageMs >= KEPT_ALIVE_SHARE * durationMs;
}

/** Takes in one more renewal, when the one before it was seen too. */
function afterRenewal(last: Pace, heardMs: number, durationMs: number): Pace {
  const gapMs = heardMs - last.beatMs;
  if (gapMs < MIN_GAP_SHARE * durationMs) return last;
  const shorterMs = Math.min(gapMs, last.gapMs);
  const longerMs = Math.max(gapMs, last.gapMs);
  const isSteady = shorterMs > 0 && longerMs < durationMs && longerMs - shorterMs <= MAX_JITTER_MS;
  // A third of the duration is the custom. One longer gap is more likely an outage than a pace.
  const intervalMs = Math.max(isSteady ? shorterMs : 0, durationMs / 3);
  return { basis: isSteady ? 'steady' : last.basis, intervalMs, beatMs: heardMs, gapMs };
}

/** `isEvent`: no version came between `previous` and this one, which was renewed at `heardMs`. */
export function followPace(
  lease: Lease,
  timing: Timing,
  previous: (Pace & Pick<Timing, 'renewMs' | 'durationMs'>) | undefined,
  heardMs: number,
  isEvent: boolean,
): Pace {
  const { durationMs, renewMs, foreign } = timing;
  const fresh = { basis: undefined, intervalMs: durationMs / 3, beatMs: heardMs, gapMs: 0 };
  if (durationMs === Infinity) return fresh;
  // A Lease with another ttl has become a timer, or begins again at another pace.
  const past = previous?.durationMs === durationMs ? previous : undefined;
  let pace: Pace = { ...fresh, basis: past?.basis };
  if (past && past.renewMs === renewMs) pace = past;
  else if (past && isEvent) pace = afterRenewal(past, heardMs, durationMs);

  if (hasListedClient(lease)) return { ...pace, basis: 'listed' };
  if (past?.basis === 'listed') return fresh;
  const wasLeft = !foreign && lease.metadata.annotations?.[CLIENTS_ANNOTATION] === NO_CLIENTS;
  const isUnseen = !previous || (!isEvent && previous.renewMs !== renewMs);
  const isPresumed = isUnseen && !wasLeft && isPresumedSteady(lease, timing);
  return { ...pace, basis: isPresumed ? 'steady' : pace.basis };
}
