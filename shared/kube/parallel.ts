// Many requests at once, without making the caller's renewals wait behind them.

import type { Clock } from '../time/clock.js';
import { Notifier } from '../time/signals.js';

const MIN_AT_ONCE = 10;
/** With the watches, this still fits the 100 streams of one connection to an API server. */
const MAX_AT_ONCE = 80;
/**
 * Beyond the minimum, only as many are under way as have ended in this long. So where the server
 * queues them, a renewal that joins the queue waits about this much longer, however slow it is.
 */
const QUEUE_MS = 500;

/** The results are in order. After a fault no more begin, and it is thrown once the rest have ended. */
export async function inParallel<T, R>(
  clock: Clock,
  items: readonly T[],
  act: (item: T, index: number) => Promise<R>,
): Promise<R[]> {
  const results: Promise<R>[] = [];
  const notifier = new Notifier(clock);
  const endedAtMs: number[] = [];
  let running = 0;
  let hasFailed = false;
  const hasRoom = (): boolean => {
    const sinceMs = clock.monotonicMs() - QUEUE_MS;
    while ((endedAtMs[0] ?? Infinity) < sinceMs) endedAtMs.shift();
    return running < Math.min(MIN_AT_ONCE + endedAtMs.length, MAX_AT_ONCE);
  };
  for (const [index, item] of items.entries()) {
    while (!hasRoom()) await notifier.wait(Infinity);
    if (hasFailed) break;
    running++;
    const result = act(item, index);
    results.push(result);
    void result
      .catch(() => (hasFailed = true))
      .then(() => {
        running--;
        endedAtMs.push(clock.monotonicMs());
        notifier.notify();
      });
  }
  await Promise.allSettled(results);
  return Promise.all(results);
}

/** Callers share one call, but only one that begins after they have asked. */
export function coalesced<T>(call: () => Promise<T>): () => Promise<T> {
  let last: Promise<unknown> = Promise.resolve();
  let next: Promise<T> | undefined;
  const begin = (): Promise<T> => {
    next = undefined;
    return call();
  };
  return () => {
    if (!next) last = next = last.then(begin, begin);
    return next;
  };
}
