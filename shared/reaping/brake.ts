// The brake. The leader's writes prove only its own route to the API server. When many heartbeats
// stop together, a route that their clients share has more likely failed than all of the clients.
//
// Not guaranteed: it cannot see fewer than five clients, or a minority that is cut off.
// All times are monotonic.

export const MIN_SILENT = 5;
/** A heartbeat is late once its usual interval has passed, and silent after this many intervals. */
const SILENT_AFTER_INTERVALS = 1.5;
/** A heartbeat whose next renewal is further off than this is not waited for. */
const HORIZON_MS = 30_000;

/** A Lease that somebody was renewing. */
export interface Heartbeat {
  /** Its last renewal. */
  readonly heardMs: number;
  /** The earliest that this renewal can have been made, if it is not known exactly. */
  readonly notBeforeMs?: number;
  /** The usual time between two renewals. */
  readonly intervalMs: number;
  readonly durationMs: number;
}

/** One engagement of the brake. While it is in force, no heartbeat in its scope is reaped. */
export interface Hold {
  /** Undefined for the whole cluster. */
  readonly namespace?: string | undefined;
  /** How many heartbeats were silent when it engaged. */
  readonly silent: number;
  /** A Lease that had expired before this is no part of that silence. */
  readonly onsetMs: number;
  readonly sinceMs: number;
  readonly untilMs: number;
  /** It ended early, at `untilMs`, because the heartbeats came back. */
  readonly returned?: boolean | undefined;
}

/** What the holds, and the last `reaper resume`, mean for the heartbeats of one namespace. */
export interface Standing {
  /** If this has passed, the silent ones have their ttl again from then. */
  readonly brakedUntilMs: number;
  /** Those not heard since this time have had their hold. */
  readonly servedMs: number;
  readonly resumedMs: number;
}

/** `holds` are those of the namespace and of the cluster. */
export function standingOf(
  holds: readonly (Hold | undefined)[],
  resumedMs: number,
  nowMs: number,
): Standing {
  let [brakedUntilMs, servedMs] = [-Infinity, -Infinity];
  for (const hold of holds) {
    if (!hold) continue;
    const isServed = hold.sinceMs <= resumedMs || (!hold.returned && hold.untilMs <= nowMs);
    if (isServed) servedMs = Math.max(servedMs, hold.sinceMs);
    else brakedUntilMs = Math.max(brakedUntilMs, hold.untilMs);
  }
  return { brakedUntilMs, servedMs, resumedMs };
}

/** It has had its hold, or had expired when somebody resumed, so it cannot engage the brake again. */
export function isWaived({ heardMs, durationMs }: Heartbeat, standing: Standing): boolean {
  return heardMs <= standing.servedMs || heardMs + durationMs < standing.resumedMs;
}

/** The heartbeats of one namespace. */
export interface Group {
  readonly heartbeats: Iterable<Heartbeat>;
  readonly standing: Standing;
}

/** What the heartbeats that were live when one of them was last heard have done since. */
export interface Census {
  /** That one is among them. */
  readonly silent: number;
  readonly late: number;
  /** Renewed after that one fell silent, so their route worked. */
  readonly heard: number;
  /** Their next renewal is not due yet, so they have shown nothing either way. */
  readonly pending: number;
}

function silentAfterMs({ intervalMs, durationMs }: Heartbeat): number {
  return Math.min(SILENT_AFTER_INTERVALS * intervalMs, durationMs);
}

/** The end of a hold counts as a renewal, so that a second failure soon after engages it again. */
export function lastHeardMs({ heardMs }: Heartbeat, standing: Standing, nowMs: number): number {
  return standing.brakedUntilMs <= nowMs ? Math.max(heardMs, standing.brakedUntilMs) : heardMs;
}

export function takeCensus(subject: Heartbeat, groups: Iterable<Group>, nowMs: number): Census {
  let [silent, late, heard, pending] = [0, 0, 0, 0];
  const fellSilentMs = subject.heardMs + silentAfterMs(subject);
  for (const { heartbeats, standing } of groups) {
    for (const other of heartbeats) {
      const heardMs = lastHeardMs(other, standing, nowMs);
      if (heardMs + other.durationMs < subject.heardMs || isWaived(other, standing)) continue;
      const ageMs = nowMs - heardMs;
      // The end of a hold shows nothing about a route.
      const provenMs = other.notBeforeMs ?? other.heardMs;
      if (provenMs > subject.heardMs + subject.durationMs) heard++;
      else if (ageMs >= silentAfterMs(other)) silent++;
      else if (nowMs - other.heardMs > other.intervalMs) late++;
      else if (provenMs > fellSilentMs) heard++;
      else if (other.intervalMs - ageMs <= HORIZON_MS) pending++;
    }
  }
  return { silent, late, heard, pending };
}

/**
 * `doubt`: most of those that were due have not renewed, and the rest will soon tell. Without it, a
 * short ttl would expire before the longer ones beside it had missed a renewal.
 */
export function decideBrake(census: Census): 'engage' | 'doubt' | 'clear' {
  const { silent, late, heard, pending } = census;
  if (silent >= MIN_SILENT && silent > late + heard + pending) return 'engage';
  const missing = silent + late;
  return missing > Math.max(1, heard) && missing + pending >= MIN_SILENT ? 'doubt' : 'clear';
}

/** Whether those that are still silent no longer outnumber those that have renewed during the hold. */
export function haveReturned(hold: Hold, groups: Iterable<Group>, nowMs: number): boolean {
  let lead = 0;
  for (const { heartbeats, standing } of groups) {
    for (const other of heartbeats) {
      if (other.heardMs + other.durationMs < hold.onsetMs || isWaived(other, standing)) continue;
      if (nowMs - other.heardMs >= silentAfterMs(other)) lead++;
      else if (other.heardMs > hold.sinceMs) lead--;
    }
  }
  return lead <= 0;
}
