// When is a Lease expired? `renewTime` comes from the holder's clock, so alone it decides nothing.
// `estimate` is for showing a Lease. Only `msUntilProven` may justify taking or deleting one.

import { digest } from '../text/digest.js';
import { clocksDisagree, clusterTimeMs, parseTime, ROUNDING_MS, type Now } from '../time/now.js';
import { isKind, isReleasedHeartbeat } from './kind.js';
import { DEFAULT_TTL_SECONDS, UNTIMED_ANNOTATION } from './labels.js';
import { holdNote, type Lease } from './lease.js';
import { isForeign, newestWriteTimeMs, specWriters } from './writers.js';

/** How far the clocks of API server replicas may be apart. */
export const DEFAULT_MAX_SKEW_MS = 2000;

/**
 * client-go leads on for up to its renew deadline plus its retry period after a renewal. It accepts
 * only settings in which each of the two is shorter than the duration.
 */
export const FOREIGN_FACTOR = 2;

export interface Timing {
  /** Changes with every renewal. It is short, however long the holder is. */
  readonly fingerprint: string;
  /** Infinity for a Lease that never expires. */
  readonly durationMs: number;
  /** The last renewal, on the holder's clock. */
  readonly renewMs: number | undefined;
  /** The last renewal, on the API server's clock: the time in managedFields. */
  readonly writeTimeMs: number | undefined;
  /** Another program wrote the spec, so the deadline that it keeps is unknown. */
  readonly foreign: boolean;
}

/** A Lease's timing, which this process has seen unchanged since `observedAtMs` (monotonic). */
export interface Observation extends Timing {
  readonly observedAtMs: number;
}

/** Its program has taken it back from us, and has left in place the times that we wrote. */
function hasLeftoverTimes({ metadata, spec }: Lease): boolean {
  const note = metadata.annotations?.[UNTIMED_ANNOTATION];
  return note !== undefined && note.startsWith(`${spec?.acquireTime} `) && note !== holdNote(spec);
}

/** Its program writes a holder and no times, as Terraform does, and knows nothing of expiry. */
export function isUntimed(lease: Lease): boolean {
  const { metadata, spec } = lease;
  if (metadata.annotations?.[UNTIMED_ANNOTATION]?.startsWith(`${spec?.acquireTime} `)) return true;
  return metadata.uid !== undefined && spec?.leaseDurationSeconds === undefined;
}

export function durationMsOf(lease: Lease): number {
  if (hasLeftoverTimes(lease) || isReleasedHeartbeat(lease)) return Infinity;
  const fallback = isKind(lease, 'pod') ? DEFAULT_TTL_SECONDS : Infinity;
  return (lease.spec?.leaseDurationSeconds ?? fallback) * 1000;
}

export function timingOf(lease: Lease): Timing {
  const { holderIdentity = '', leaseDurationSeconds, renewTime } = lease.spec ?? {};
  return {
    fingerprint: [lease.metadata.uid, leaseDurationSeconds, renewTime, digest(holderIdentity)].join(
      '|',
    ),
    durationMs: durationMsOf(lease),
    renewMs: parseTime(renewTime),
    writeTimeMs: newestWriteTimeMs(specWriters(lease)),
    foreign: isForeign(lease),
  };
}

/** Records a reading that arrived at `monotonicMs`. Any change starts the observation again. */
export function observe(
  lease: Lease,
  previous: Observation | undefined,
  monotonicMs: number,
): Observation {
  const timing = timingOf(lease);
  const unchanged = previous?.fingerprint === timing.fingerprint;
  return { ...timing, observedAtMs: unchanged ? previous.observedAtMs : monotonicMs };
}

function observedRemainingMs(observation: Observation, now: Now): number {
  return observation.observedAtMs + observation.durationMs - now.monotonicMs;
}

/**
 * How long the Lease must stay as it is before its expiry is proven; 0 or less once it is.
 * The caller's write must be conditional, or follow a fresh read, to show that it did stay so.
 */
export function msUntilProven(
  observation: Observation,
  now: Now,
  purpose: 'take' | 'reap',
  maxSkewMs: number = DEFAULT_MAX_SKEW_MS,
): number {
  const { writeTimeMs, renewMs, durationMs, foreign } = observation;
  const silenceMs = foreign && purpose === 'take' ? FOREIGN_FACTOR * durationMs : durationMs;
  const observedMs = observation.observedAtMs + silenceMs - now.monotonicMs;
  if (writeTimeMs === undefined || now.serverMs === undefined) return observedMs;
  // The write time is set before the write commits, and a client can send back an old one. So
  // `renewTime` must show the expiry too.
  const renewedMs = Math.max(writeTimeMs, renewMs ?? writeTimeMs);
  return Math.min(observedMs, renewedMs + silenceMs + ROUNDING_MS + maxSkewMs - now.serverMs);
}

export interface Estimate {
  /** Undefined if the Lease shows no renewal. */
  readonly silentMs: number | undefined;
  /** 0 or less once expired. */
  readonly remainingMs: number;
  /** It rests on a clock other than the API server's. */
  readonly guess: boolean;
}

function renewedAtMs({ writeTimeMs, renewMs }: Timing): number | undefined {
  if (writeTimeMs === undefined) return renewMs;
  // The write time is in whole seconds. If the holder's clock agrees, `renewTime` is more exact.
  const agrees = renewMs !== undefined && Math.abs(renewMs - writeTimeMs) < ROUNDING_MS;
  return agrees ? Math.max(renewMs, writeTimeMs) : writeTimeMs + ROUNDING_MS;
}

export function estimate(lease: Lease, observation: Observation, now: Now): Estimate {
  const renewedMs = renewedAtMs(observation);
  const nowMs = clusterTimeMs(now);
  const startMs = renewedMs ?? parseTime(lease.metadata.creationTimestamp) ?? nowMs;
  return {
    silentMs: renewedMs === undefined ? undefined : Math.max(0, nowMs - renewedMs),
    remainingMs: Math.min(
      startMs + observation.durationMs - nowMs,
      observedRemainingMs(observation, now),
    ),
    guess:
      observation.writeTimeMs === undefined || (now.serverMs === undefined && clocksDisagree(now)),
  };
}

/** How far the holder's clock is ahead of the API server's; 0 within the write time's rounding. */
export function holderSkewMs({ writeTimeMs, renewMs }: Timing): number | undefined {
  if (writeTimeMs === undefined || renewMs === undefined) return undefined;
  const skewMs = renewMs - writeTimeMs - ROUNDING_MS / 2;
  return Math.abs(skewMs) < 1.5 * ROUNDING_MS ? 0 : Math.round(skewMs / 1000) * 1000;
}
