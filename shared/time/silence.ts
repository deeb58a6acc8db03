import type { Clock } from './clock.js';

/** A timer that fires this late shows that the process was not running. */
const LATE_MS = 250;
/** A process that is always starved must still notice a server that hangs. */
const MAX_EXTENSIONS = 3;

/**
 * `clock.after`, for a timer that takes silence as a sign that the other end hangs. A process that
 * was stopped runs its timers before it reads the replies that have come, so it gets time to read.
 */
export function afterSilence(clock: Clock, delayMs: number, action: () => void): () => void {
  let cancel: () => void;
  const wait = (waitMs: number, extensions: number): void => {
    const dueMs = clock.monotonicMs() + waitMs;
    cancel = clock.after(waitMs, () => {
      const wasStopped = clock.monotonicMs() - dueMs > LATE_MS;
      if (wasStopped && extensions < MAX_EXTENSIONS) wait(LATE_MS, extensions + 1);
      else action();
    });
  };
  wait(delayMs, 0);
  return () => cancel();
}
