import { setMaxListeners } from 'node:events';
import type { Clock } from './clock.js';

/** A controller that also aborts with each parent. Abort it when done, to unhook it from them. */
export function childController(...parents: (AbortSignal | undefined)[]): AbortController {
  const controller = new AbortController();
  // Hedged attempts all listen to one signal, and Node would warn on stderr of the eleventh.
  setMaxListeners(0, controller.signal);
  for (const parent of parents) {
    if (!parent || controller.signal.aborted) continue;
    const follow = (): void => controller.abort(parent.reason);
    // Not the `signal` option: Node forgets it at a garbage collection, and the listener leaks.
    controller.signal.addEventListener('abort', () => parent.removeEventListener('abort', follow));
    if (parent.aborted) follow();
    else parent.addEventListener('abort', follow);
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
