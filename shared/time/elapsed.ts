// Elapsed time and timers that count the machine's sleep. A Lease expires while a laptop sleeps, but
// on Linux, Node's monotonic clock and its timers stand still.

import { uptime } from 'node:os';

/** setTimeout fires at once when given more than this. */
const MAX_TIMER_MS = 2 ** 31 - 1;
/** How soon a machine that has woken sets off the alarms that it slept through. */
const WAKE_CHECK_MS = 100;
/** The uptime comes in steps of 10 ms, so less than this is not taken for sleep. */
const MIN_SLEEP_MS = 20;

/** How far the uptime, which counts sleep, is ahead of Node's clock. Every process finds the same. */
let sleptMs: number | undefined;
let checkedAtWallMs = -Infinity;
/** For each alarm that is set, a function that sets it again by the time that is left. */
const alarms = new Set<() => void>();
let wakeCheck: NodeJS.Timeout | undefined;

function awakeMs(): number {
  return Number(process.hrtime.bigint()) / 1e6;
}

/** The uptime costs a read of /proc, so the wall clock says when it is worth one. */
function countSleep(): void {
  const wallMs = Date.now();
  if (Math.abs(wallMs - checkedAtWallMs) < MIN_SLEEP_MS) return;
  checkedAtWallMs = wallMs;
  // In this order, a delay between the two readings cannot pass for sleep.
  const aheadMs = uptime() * 1000 - awakeMs();
  if (sleptMs !== undefined && aheadMs < sleptMs + MIN_SLEEP_MS) return;
  sleptMs = aheadMs;
  for (const setAgain of alarms) setAgain();
}

export function elapsedMs(): number {
  // On macOS, Node's own clock counts sleep.
  if (process.platform === 'linux') countSleep();
  return (sleptMs ?? 0) + awakeMs();
}

/** On macOS it is enough that this wakes the event loop, which then finds its timers overdue. */
function checkForWaking(): void {
  elapsedMs();
  wakeCheck = alarms.size > 0 ? setTimeout(checkForWaking, WAKE_CHECK_MS).unref() : undefined;
}

/** Calls `action` after `delayMs`, however long that is. Returns a function that cancels it. */
export function setAlarm(
  delayMs: number,
  action: () => void,
  keepsProcessAlive: boolean,
): () => void {
  const dueMs = elapsedMs() + delayMs;
  let timer: NodeJS.Timeout | undefined;
  const cancel = (): void => {
    clearTimeout(timer);
    alarms.delete(setAgain);
  };
  const ring = (): void => {
    cancel();
    action();
  };
  const set = (leftMs: number): void => {
    clearTimeout(timer);
    timer =
      leftMs > MAX_TIMER_MS
        ? setTimeout(setAgain, MAX_TIMER_MS)
        : setTimeout(ring, Math.max(0, Math.ceil(leftMs)));
    if (!keepsProcessAlive) timer.unref();
  };
  const setAgain = (): void => set(dueMs - elapsedMs());
  set(delayMs);
  alarms.add(setAgain);
  wakeCheck ??= setTimeout(checkForWaking, WAKE_CHECK_MS).unref();
  return cancel;
}
