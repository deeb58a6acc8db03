// How the attempts at one renewal are spaced. Pure.
//
// A server that hangs and one that is slow look alike. The first needs a second attempt, which may
// reach another server. The other must not get more requests than usual, or it may never catch up.
// So silence costs one more request, and after that one in each interval, as if all were well.

import { clamp } from '../math/clamp.js';

/** A connection has been set aside as silent by then, so the second attempt takes another. */
const MIN_HEDGE_MS = 500;
/** A pause is a quarter of the interval, within these bounds, and never more than half of it. */
const MIN_PAUSE_MS = 2000;
/** The brake takes a heartbeat that is 20 s late for silent. */
const MAX_PAUSE_MS = 10_000;
/** The API server gives up on a request after this long. */
const REQUEST_TIMEOUT_MS = 60_000;

export interface AttemptPace {
  /** From the first attempt to the second, if there is no answer. */
  readonly hedgeMs: number;
  /** From then on, between attempts. */
  readonly repeatMs: number;
  /** The longest pause after an error. */
  readonly maxBackoffMs: number;
  /** How long a reply is awaited. After three intervals the Lease would have expired anyway. */
  readonly lateMs: number;
}

/** `tookMs` is how long the last renewal took. Up to twice that is slowness, and not a hang. */
export function attemptPace(intervalMs: number, tookMs: number): AttemptPace {
  const pauseMs = Math.min(intervalMs / 2, clamp(intervalMs / 4, MIN_PAUSE_MS, MAX_PAUSE_MS));
  const repeatMs = clamp(intervalMs, MIN_HEDGE_MS, REQUEST_TIMEOUT_MS);
  return {
    hedgeMs: clamp(Math.max(pauseMs, 2 * tookMs), MIN_HEDGE_MS, repeatMs),
    repeatMs,
    maxBackoffMs: pauseMs,
    lateMs: Math.min(3 * intervalMs, 2 * REQUEST_TIMEOUT_MS),
  };
}
