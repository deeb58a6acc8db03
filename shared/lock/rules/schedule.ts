/** Leaves a tenth of the ttl for killed processes to end and for clocks to run at other rates. */
const KILL_FRACTION = 0.9;
/** Timers fire late, so the kill is set this much before its limit. */
const TIMER_SLACK_MS = 100;

export const RUN_TTL_SECONDS = 15;
export const MIN_RUN_TTL_SECONDS = 5;

/** A holder's deadlines, all counted from when its last successful renewal was sent. */
export interface Schedule {
  readonly renewAfterMs: number;
  /** The work is told to stop. */
  readonly stopAfterMs: number;
  /** The work is killed. */
  readonly killAfterMs: number;
}

/** `graceMs` is the time between being told to stop and being killed: half the ttl at most. */
export function scheduleFor(ttlSeconds: number, graceMs: number = ttlSeconds * 200): Schedule {
  const ttlMs = ttlSeconds * 1000;
  const killAfterMs = ttlMs * KILL_FRACTION - TIMER_SLACK_MS;
  const stopAfterMs = killAfterMs - Math.min(graceMs, ttlMs / 2);
  return { renewAfterMs: stopAfterMs / 3, stopAfterMs, killAfterMs };
}

/** `schedule` itself, unless the Lease was stored with a ttl that is too short for it. */
export function scheduleWithin(schedule: Schedule, ttlSeconds = Infinity): Schedule {
  const graceMs = Math.min(schedule.killAfterMs - schedule.stopAfterMs, ttlSeconds * 200);
  const shorter = scheduleFor(ttlSeconds, graceMs);
  return shorter.killAfterMs < schedule.killAfterMs ? shorter : schedule;
}

/** What a holder that will keep to a schedule needs of the write that takes the lock. */
export function renewalPace(
  ttlSeconds: number,
  graceMs?: number,
): { readonly freshMs: number; readonly minTtlSeconds: number } {
  return {
    freshMs: scheduleFor(ttlSeconds, graceMs).renewAfterMs,
    minTtlSeconds: MIN_RUN_TTL_SECONDS,
  };
}
