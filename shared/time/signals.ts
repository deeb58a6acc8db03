import type { Clock } from './clock.js';

/** A controller that also aborts with each parent. Abort it when done, to unhook it from them. */
export function childController(...parents: (AbortSignal | undefined)[]): AbortController {
  const controller = new AbortController();
  for (const parent of parents) {
    const follow = (): void => controller.abort(parent?.reason);
    if (parent?.aborted) follow();
    else parent?.addEventListener('abort', follow, { signal: controller.signal });
  }
  return controller;
}

/** Wakes one loop that sleeps until something changes. A notice before the wait is not lost. */
export class Notifier {
  #notified = false;
  #wake: (() => void) | undefined;

  constructor(private readonly clock: Clock) {}

  readonly notify = (): void => {
    this.#notified = true;
    this.#wake?.();
  };

  async wait(maxMs: number, signal?: AbortSignal): Promise<void> {
    if (!this.#notified && !signal?.aborted) {
      const cancel = this.clock.after(maxMs, this.notify);
      signal?.addEventListener('abort', this.notify);
      await new Promise<void>((resolve) => (this.#wake = resolve));
      signal?.removeEventListener('abort', this.notify);
      cancel();
    }
    this.#notified = false;
  }
}
