// A handle is a call such as `withLock` whose function only waits to be told to end. So the two
// forms cannot differ in what they write, or in when they report a loss.

import { backgroundClock, systemClock, type Clock } from '../time/clock.js';

/** `run` must use `clock` for every timer, and call `work` once. */
type Run<Value> = (work: (value: Value) => Promise<void>, clock: Clock) => Promise<unknown>;

/** Keeps the process alive until `pending` settles. A handle's own timers and sockets never do. */
export function inForeground<T>(pending: Promise<T>): Promise<T> {
  return pending.finally(systemClock.after(Infinity, () => undefined));
}

/**
 * Resolves, once `run` has called its function, to what that was given and a way to end it. `end`
 * settles as `run` does, and the same each time that it is called.
 */
export function openHandle<Value>(run: Run<Value>): Promise<[Value, end: () => Promise<void>]> {
  const opened = new Promise<[Value, () => Promise<void>]>((resolve, reject) => {
    const work = (value: Value): Promise<void> =>
      new Promise((finish) => {
        const end = async (): Promise<void> => {
          finish();
          await inForeground(running);
        };
        resolve([value, end]);
      });
    const running = run(work, backgroundClock);
    running.catch(reject);
  });
  return inForeground(opened);
}
