// The brake. The leader's writes prove only its own route to the API server. When many heartbeats
// stop together, a route that their clients share has more likely failed than all of the clients.
//
// Not guaranteed: it cannot see fewer than five clients, or a minority that is cut off.
// All times are monotonic.

import { expiresAtMs, missingAtMs, silentAtMs, type Cadence } from './cadence.js';

export const MIN_SILENT = 5;
const MIN_MISSING = 2;
export const MISSING_ONE_IN = 5;
/** The longest wait to see whether the brake will engage. Of 30 s, one is left for the deletion. */
export const MAX_WAIT_MS = 29_000;

/** The heartbeats of one namespace, or of the cluster, at one moment. */
export interface Count {
  readonly total: number;
  readonly silent: number;
  /** Those that have missed a renewal, less those that a newcomer has replaced since. */
  readonly missing: number;
}

export type BrakeState = 'braked' | 'waiting' | 'running';

export function decideBrake({ total, silent, missing }: Count): BrakeState {
  if (silent >= MIN_SILENT && 2 * silent > total) return 'braked';
  const isSpreading = missing >= MIN_MISSING && MISSING_ONE_IN * missing >= total;
  return total >= MIN_SILENT && isSpreading ? 'waiting' : 'running';
}

export function countHeartbeats(heartbeats: readonly Cadence[], nowMs: number): Count {
  const missing = heartbeats.filter((each) => missingAtMs(each) < nowMs);
  return {
    total: heartbeats.length,
    silent: missing.filter((each) => silentAtMs(each) <= nowMs).length,
    missing: missing.length - countReplaced(missing, heartbeats),
  };
}

/** Each heartbeat replaces one that was already missing when it began. That is ordinary turnover. */
function countReplaced(missing: readonly Cadence[], heartbeats: readonly Cadence[]): number {
  const gaps = Float64Array.from(missing, missingAtMs).sort();
  const newcomers = heartbeats.filter(({ beganMs }) => beganMs > (gaps[0] ?? Infinity));
  let replaced = 0;
  for (const beganMs of Float64Array.from(newcomers, (each) => each.beganMs).sort()) {
    if (beganMs > (gaps[replaced] ?? Infinity)) replaced++;
  }
  return replaced;
}

/** One spell of the brake. While it is in force, no heartbeat in its scope is reaped. */
export interface Engagement {
  /** Undefined for the whole cluster. */
  readonly namespace?: string | undefined;
  /** How many heartbeats were silent when it began. */
  readonly silent: number;
  /** How many heartbeats the cluster had then. A namespace's engagement does not have this. */
  readonly total?: number | undefined;
  /** When the last of those silent heartbeats was heard. */
  readonly onsetMs: number;
  readonly sinceMs: number;
  readonly untilMs: number;
  /** Its countdown stands still with this much left, so `untilMs` does not apply. */
  readonly leftMs?: number | undefined;
  /** It ended early, at `untilMs`, because the heartbeats came back. */
  readonly returned?: boolean | undefined;
}

/** Something that has expired in this namespace waits to see whether the brake will engage. */
export interface BrakeWait {
  readonly namespace: string;
  readonly sinceMs: number;
  /** The latest that the wait can end. */
  readonly untilMs: number;
}

/** When it ends, or ended, if its countdown runs from now on. */
export function endOf({ leftMs, untilMs }: Engagement, nowMs: number): number {
  return leftMs === undefined ? untilMs : nowMs + leftMs;
}

/** When it ran out with its heartbeats still silent. -Infinity if it has not. */
export function ranOutMs(engagement: Engagement | undefined, nowMs: number): number {
  const hasRunOut = engagement && !engagement.returned && endOf(engagement, nowMs) <= nowMs;
  return hasRunOut ? engagement.untilMs : -Infinity;
}

/**
 * Which of a namespace's own engagement and the cluster's apply there. A resume ends both. Where
 * the two overlap, the namespace goes by its own countdown, so that they cannot prolong each other.
 */
export function applying(
  engagements: readonly (Engagement | undefined)[],
  resumedMs: number,
  nowMs: number,
): Engagement[] {
  const current = engagements.filter((each): each is Engagement => {
    return each !== undefined && each.sinceMs > resumedMs;
  });
  const own = current.find(({ namespace, returned }) => namespace !== undefined && !returned);
  return own && current.every(({ sinceMs }) => sinceMs < endOf(own, nowMs)) ? [own] : current;
}

/** If this has passed, the heartbeats returned then, and those still silent have their ttl again. */
export function brakedUntilMs(engagements: readonly Engagement[], nowMs: number): number {
  const unspent = engagements.filter((each) => ranOutMs(each, nowMs) === -Infinity);
  return Math.max(...unspent.map((each) => endOf(each, nowMs)));
}

/** It is still silent after a resume, or after the brake ran out. It no longer counts, nor waits. */
export function isGivenUp(cadence: Cadence, resumedMs: number, ranOutAtMs: number): boolean {
  return silentAtMs(cadence) <= resumedMs || expiresAtMs(cadence) <= ranOutAtMs;
}

/** Only a renewal during the engagement shows that a route works. */
export function getsThrough(cadence: Cadence, { sinceMs }: Engagement, nowMs: number): boolean {
  return cadence.heardMs > sinceMs && silentAtMs(cadence) > nowMs;
}

/**
 * Half of the heartbeats get through. The cluster's half is of no fewer than it had at first, so
 * that a tenant who deletes its silent heartbeats does not lift the brake for the others.
 */
export function haveReturned(
  heartbeats: readonly Cadence[],
  engagement: Engagement,
  nowMs: number,
): boolean {
  const through = heartbeats.filter((each) => getsThrough(each, engagement, nowMs)).length;
  const total = Math.max(heartbeats.length, engagement.total ?? 0);
  return through === heartbeats.length || 2 * through >= total;
}
