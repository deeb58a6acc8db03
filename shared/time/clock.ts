/** setTimeout fires at once when given more than this. */
const MAX_TIMER_MS = 2 ** 31 - 1;

export interface Clock {
  /** Never jumps, and reads the same in every process on this machine. */
  monotonicMs(): number;
  wallMs(): number;
}

export const systemClock: Clock = {
  monotonicMs: () => Number(process.hrtime.bigint()) / 1e6,
  // The microseconds tell apart two writes that were made in the same millisecond.
  wallMs: () => Date.now() + Number(process.hrtime.bigint() % 1_000_000n) / 1e6,
};

/** Calls `action` after `delayMs`, however long that is. Returns a function that cancels it. */
export function after(delayMs: number, action: () => void): () => void {
  let timer: NodeJS.Timeout;
  const arm = (leftMs: number): void => {
    timer =
      leftMs > MAX_TIMER_MS
        ? setTimeout(arm, MAX_TIMER_MS, leftMs - MAX_TIMER_MS)
        : setTimeout(action, Math.max(0, Math.ceil(leftMs)));
  };
  arm(delayMs);
  return () => clearTimeout(timer);
}

/** Resolves after `delayMs`, or as soon as `signal` aborts. It never rejects. */
export function sleep(delayMs: number, signal?: AbortSignal): Promise<void> {
  if (signal?.aborted) return Promise.resolve();
  return new Promise((resolve) => {
    const finish = (): void => {
      cancel();
      signal?.removeEventListener('abort', finish);
      resolve();
    };
    const cancel = after(delayMs, finish);
    signal?.addEventListener('abort', finish);
  });
}

/** Doubles with each failure up to `maxMs`, with jitter so that clients don't retry in step. */
export function backoffMs(failures: number, firstMs: number, maxMs: number): number {
  return Math.min(firstMs * 2 ** Math.min(failures, 30), maxMs) * (0.5 + Math.random() / 2);
}

/** A controller that also aborts with `parent`. Abort it when done, to unhook it from the parent. */
export function childController(parent: AbortSignal | undefined): AbortController {
  const controller = new AbortController();
  if (parent?.aborted) controller.abort(parent.reason);
  else {
    const follow = (): void => controller.abort(parent?.reason);
    parent?.addEventListener('abort', follow, { once: true, signal: controller.signal });
  }
  return controller;
}

/** Wakes a loop that sleeps until something changes. A ring before the wait is not lost. */
export class Notifier {
  #rung = false;
  #wake: (() => void) | undefined;

  readonly notify = (): void => {
    this.#rung = true;
    this.#wake?.();
  };

  async wait(maxMs: number, signal?: AbortSignal): Promise<void> {
    if (!this.#rung && !signal?.aborted) {
      const cancel = after(maxMs, this.notify);
      signal?.addEventListener('abort', this.notify);
      await new Promise<void>((resolve) => (this.#wake = resolve));
      signal?.removeEventListener('abort', this.notify);
      cancel();
    }
    this.#rung = false;
  }
}
