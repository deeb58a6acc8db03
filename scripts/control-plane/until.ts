import { messageOf } from '../../shared/kube/errors.js';
import { systemClock } from '../../shared/time/clock.js';

type Falsy = false | 0 | '' | null | undefined;

export interface Patience {
  /** What is awaited, for the error. The default is the condition's source text. */
  readonly what?: string;
  readonly timeoutMs?: number;
  readonly intervalMs?: number;
  /** Throws when there is no point in waiting any longer. */
  readonly giveUp?: () => void;
}

/** Polls until `condition` gives a truthy value, and returns it. A throw counts as "not yet". */
export async function until<T>(
  condition: () => T | Falsy | Promise<T | Falsy>,
  { what, timeoutMs = 30_000, intervalMs = 50, giveUp }: Patience = {},
): Promise<T> {
  const deadlineMs = performance.now() + timeoutMs;
  for (;;) {
    let cause: unknown;
    try {
      const value = await condition();
      if (value) return value;
    } catch (error) {
      cause = error;
    }
    giveUp?.();
    if (performance.now() > deadlineMs) {
      const why = cause === undefined ? '' : `: ${messageOf(cause)}`;
      const subject = what ?? condition.toString();
      throw new Error(`waited ${timeoutMs / 1000}s for ${subject}${why}`, { cause });
    }
    await sleep(intervalMs);
  }
}

export const sleep = (delayMs: number, signal?: AbortSignal): Promise<void> =>
  systemClock.sleep(delayMs, signal);
