// A pause is a Lease: held, it stops deletion until it expires. Released, it records a resume.

import { clusterTimeMs, type Now } from '../time/now.js';
import { msUntilProven, observe } from '../lease/expiry.js';
import type { Lease } from '../lease/lease.js';
import { writtenAtMs } from './records.js';
import { holderOf } from '../lease/state.js';
import { released, renewed } from '../lease/transitions.js';

/** Times are monotonic. */
export interface Pause {
  /** When it ends, or ended. Everything has its ttl again from then. */
  readonly untilMs: number;
  /** The last `reaper resume`, which also lets go of the brake. */
  readonly resumedMs: number;
}

export interface PauseRecord extends Pause {
  readonly fingerprint: string;
}

export const NO_PAUSE: Pause = { untilMs: -Infinity, resumedMs: -Infinity };

/** Returns `previous` itself if nothing has changed. A pause ends only once its expiry is proven. */
export function recordPause(
  lease: Lease,
  previous: PauseRecord | undefined,
  now: Now,
  maxSkewMs: number,
  isEvent = false,
): PauseRecord {
  const observation = observe(lease, undefined, now.monotonicMs);
  const { fingerprint, renewMs, writeTimeMs } = observation;
  if (previous?.fingerprint === fingerprint) return previous;
  if (holderOf(lease) === '') {
    // An install may make the Lease empty. Taken for a resume, it would let go of the brake.
    if (renewMs === undefined) return { ...NO_PAUSE, fingerprint };
    const resumedMs = writtenAtMs(writeTimeMs ?? renewMs, now.monotonicMs, clusterTimeMs(now));
    // The API server that stamped it may have a slow clock, which must not shorten anybody's ttl.
    return { fingerprint, untilMs: isEvent ? now.monotonicMs : resumedMs, resumedMs };
  }
  const untilMs = now.monotonicMs + msUntilProven(observation, now, 'reap', maxSkewMs);
  return { fingerprint, untilMs, resumedMs: previous?.resumedMs ?? -Infinity };
}

/** Renews first: a Lease with no times, as an install makes it, would be released with none. */
export function resumed(lease: Lease, wallMs: number): Lease {
  return released(renewed(lease, wallMs, 1), wallMs);
}

/** A namespace's own pause and the cluster's, taken together. */
export function combinePauses(own: Pause = NO_PAUSE, all: Pause = NO_PAUSE): Pause {
  return {
    untilMs: Math.max(own.untilMs, all.untilMs),
    resumedMs: Math.max(own.resumedMs, all.resumedMs),
  };
}
