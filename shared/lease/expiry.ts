// When is a Lease expired? `renewTime` comes from the holder's clock, so alone it decides nothing.
// `estimate` is for showing a Lease. Only `msUntilProven` may justify taking or deleting one.

import type { ManagedFields } from '../kube/objects.js';
import { DEFAULT_TTL_SECONDS, PRODUCT, UNTIMED_ANNOTATION } from './labels.js';
import type { Lease, LeaseSpec } from './lease.js';
import { isPodBacked, isReleasedHeartbeat } from './stamp.js';

/** The API server cuts its stamps and its Date header to whole seconds. */
const ROUNDING_MS = 1000;
/** How far the clocks of API server replicas may be apart. */
export const DEFAULT_MAX_SKEW_MS = 2000;

/**
 * client-go leads on for up to its renew deadline plus its retry period after a renewal. It accepts
 * only settings in which each of the two is shorter than the duration.
 */
export const FOREIGN_FACTOR = 2;

export interface Now {
  readonly monotonicMs: number;
  /** This machine's clock. It refines what is shown, and proves nothing. */
  readonly wallMs: number;
  /** The API server's clock reads at least this. Undefined unless it has lately said so itself. */
  readonly serverMs: number | undefined;
  /** The same by the Date header. A proxy may have written that, so it proves nothing. */
  readonly headerMs?: number | undefined;
}

export interface Timing {
  /** Changes with every renewal. */
  readonly fingerprint: string;
  /** Infinity for a Lease that never expires. */
  readonly durationMs: number;
  /** The last renewal, on the holder's clock. */
  readonly renewMs: number | undefined;
  /** The last renewal, on the API server's clock. */
  readonly writeTimeMs: number | undefined;
  /** Another program wrote the spec, so the deadline that it keeps is unknown. */
  readonly foreign: boolean;
}

/** A Lease's timing, which this process has seen unchanged since `observedAtMs` (monotonic). */
export interface Observation extends Timing {
  readonly observedAtMs: number;
}

export function parseTime(text: string | undefined): number | undefined {
  const ms = Date.parse(text ?? '');
  return Number.isNaN(ms) ? undefined : ms;
}

/** The API server accepts exactly six fraction digits. */
export function microTime(wallMs: number): string {
  const micros = String(Math.floor((wallMs % 1) * 1000)).padStart(3, '0');
  return new Date(Math.floor(wallMs)).toISOString().replace('Z', `${micros}Z`);
}

/** Undefined if there is no entry, or one lacks a time. */
export function newestWriteTimeMs(entries: readonly ManagedFields[]): number | undefined {
  const newest = Math.max(...entries.map((entry) => parseTime(entry.time) ?? NaN));
  return Number.isFinite(newest) ? newest : undefined;
}

function specWriters(lease: Lease): ManagedFields[] {
  return (lease.metadata.managedFields ?? []).filter((entry) => entry.fieldsV1?.['f:spec']);
}

/** Whether the last write to the spec was another program's, or cannot be shown to be ours. */
export function isForeign(lease: Lease): boolean {
  const writers = specWriters(lease);
  const oursMs = newestWriteTimeMs(writers.filter((entry) => entry.manager === PRODUCT));
  if (oursMs === undefined) return true;
  return writers.some(
    (entry) =>
      entry.manager !== PRODUCT &&
      (entry.fieldsV1?.['f:spec']?.['f:renewTime'] !== undefined ||
        (parseTime(entry.time) ?? Infinity) > oursMs),
  );
}

/** The note that says which times of a Lease are ours, in a Lease whose own program writes none. */
export function untimedNote({ acquireTime, holderIdentity }: LeaseSpec = {}): string {
  return `${acquireTime} ${holderIdentity}`;
}

/** Its program has taken it back from us, and has left in place the times that we wrote. */
function hasLeftoverTimes({ metadata, spec }: Lease): boolean {
  const note = metadata.annotations?.[UNTIMED_ANNOTATION];
  return (
    note !== undefined && note.startsWith(`${spec?.acquireTime} `) && note !== untimedNote(spec)
  );
}

/** Its program writes a holder and no times, as Terraform does, and knows nothing of expiry. */
export function isUntimed(lease: Lease): boolean {
  const { metadata, spec } = lease;
  if (metadata.annotations?.[UNTIMED_ANNOTATION]?.startsWith(`${spec?.acquireTime} `)) return true;
  return metadata.uid !== undefined && spec?.leaseDurationSeconds === undefined;
}

export function durationMsOf(lease: Lease): number {
  if (hasLeftoverTimes(lease) || isReleasedHeartbeat(lease)) return Infinity;
  const fallback = isPodBacked(lease) ? DEFAULT_TTL_SECONDS : Infinity;
  return (lease.spec?.leaseDurationSeconds ?? fallback) * 1000;
}

export function timingOf(lease: Lease): Timing {
  const { holderIdentity, leaseDurationSeconds, renewTime } = lease.spec ?? {};
  return {
    fingerprint: [lease.metadata.uid, leaseDurationSeconds, renewTime, holderIdentity].join('|'),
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
  // A stamp is made before its write commits, and a client can send back an old one, so the
  // holder's own word must agree.
  const renewedMs = Math.max(writeTimeMs, renewMs ?? writeTimeMs);
  return Math.min(observedMs, renewedMs + silenceMs + ROUNDING_MS + maxSkewMs - now.serverMs);
}

/** The best reading of the API server's clock: ours, where the two agree. */
export function clusterTimeMs(now: Now): number {
  const { wallMs, headerMs, serverMs = headerMs } = now;
  if (serverMs === undefined) return wallMs;
  return Math.min(Math.max(wallMs, serverMs), serverMs + ROUNDING_MS);
}

/** Whether the Date header is missing, or this machine's clock does not bear it out. */
export function clocksDisagree({ wallMs, headerMs }: Now): boolean {
  return headerMs === undefined || Math.abs(wallMs - headerMs) > 2 * ROUNDING_MS;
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
  // A holder whose clock agrees with the stamp supplies the fraction that the stamp lacks.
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

/** How far the holder's clock is ahead of the API server's; 0 within the stamp's rounding. */
export function holderSkewMs({ writeTimeMs, renewMs }: Timing): number | undefined {
  if (writeTimeMs === undefined || renewMs === undefined) return undefined;
  const skewMs = renewMs - writeTimeMs - ROUNDING_MS / 2;
  return Math.abs(skewMs) < 1.5 * ROUNDING_MS ? 0 : Math.round(skewMs / 1000) * 1000;
}
