// Which Leases the brake takes for heartbeats, and how often each is renewed. Pure.
//
// | The Lease                                                  | Is counted | Is delayed |
// | ---------------------------------------------------------- | ---------- | ---------- |
// | lists a client, or has the mark of a 0.1.0 heartbeat       | yes        | yes        |
// | has been renewed steadily by a client that does not say so | yes        | yes        |
// | was left cleanly by its last client                        | no         | no         |
// | was renewed well after it was made                         | no         | yes        |
// | is any other, such as a timer                              | no         | no         |
//
// The fourth row needs no history. So a new leader keeps what the last one kept, and the plugin can
// tell what an engaged brake delays.

import { hasListedClient } from '../heartbeat/rules/clients.js';
import type { Timing } from '../lease/expiry.js';
import { CLIENTS_ANNOTATION, HEARTBEAT_ANNOTATION, NO_CLIENTS } from '../lease/labels.js';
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

export interface Renewals {
  /** Why the brake counts it. Undefined if it does not. */
  readonly basis: 'declared' | 'inferred' | undefined;
  /** The usual time between two renewals. Undefined if the brake does not delay it. */
  readonly intervalMs: number | undefined;
  /** The last renewal that was not just after another (monotonic). */
  readonly beatMs: number;
  /** The time from the one before to that, or 0 if it was not seen. */
  readonly gapMs: number;
}

/** The last version that was seen of the same Lease. */
type Previous = Renewals & Pick<Timing, 'renewMs' | 'durationMs'>;

function isSteady(shorterMs: number, longerMs: number, durationMs: number): boolean {
  return shorterMs > 0 && longerMs < durationMs && longerMs - shorterMs <= MAX_JITTER_MS;
}

/** `isEvent`: no version came between `previous` and this one, which was written at `heardMs`. */
export function followRenewals(
  lease: Lease,
  { durationMs, renewMs, writeTimeMs, foreign }: Timing,
  previous: Previous | undefined,
  heardMs: number,
  isEvent: boolean,
): Renewals {
  const { annotations = {}, creationTimestamp } = lease.metadata;
  const none = { basis: undefined, intervalMs: undefined, beatMs: heardMs, gapMs: 0 };
  const isDeclared = hasListedClient(lease) || annotations[HEARTBEAT_ANNOTATION] !== undefined;
  const wasLeft = !isDeclared && !foreign && annotations[CLIENTS_ANNOTATION] === NO_CLIENTS;
  if (durationMs === Infinity || (wasLeft && previous?.basis === 'declared')) return none;
  const ageMs = (writeTimeMs ?? NaN) - (parseTime(creationTimestamp) ?? NaN);
  const isKeptAlive = !wasLeft && ageMs >= KEPT_ALIVE_SHARE * durationMs;

  // Whoever makes a Lease last longer has set a timer, or begins again at another pace.
  const past = previous && durationMs <= previous.durationMs ? previous : undefined;
  const isNext = previous !== undefined && (isEvent || previous.renewMs === renewMs);
  const last = past && isNext ? past : none;
  const sinceMs = past?.renewMs === renewMs ? 0 : heardMs - last.beatMs;
  const isBeat = sinceMs >= MIN_GAP_SHARE * durationMs;
  const { beatMs, gapMs } = isBeat ? { beatMs: heardMs, gapMs: sinceMs } : last;
  const shorterMs = isBeat ? Math.min(gapMs, last.gapMs) : 0;

  const isPresumed = !isNext && isKeptAlive && (foreign || durationMs <= MAX_PRESUMED_DURATION_MS);
  const isInferred =
    past?.basis === 'inferred' ||
    isPresumed ||
    isSteady(shorterMs, Math.max(gapMs, last.gapMs), durationMs);
  const basis = isDeclared ? 'declared' : isInferred ? 'inferred' : undefined;
  // A third of the duration is the custom. One longer gap is more likely an outage than a pace.
  const usualMs = Math.max(shorterMs < durationMs ? shorterMs : 0, durationMs / 3);
  return { basis, intervalMs: basis || isKeptAlive ? usualMs : undefined, beatMs, gapMs };
}
