import { setImmediate as turn } from 'node:timers/promises';
import { Clock } from '../../shared/time/clock.js';

export const EPOCH_MS = Date.UTC(2030, 0, 1);

interface Timer {
  atMs: number;
  action: (() => void) | undefined;
}

/** Time moves only in `advance`, from one timer to the next. One seed gives one history. */
export class VirtualClock extends Clock {
  #nowMs = 0;
  #state: number;
  /** The soonest is last. */
  readonly #timers: Timer[] = [];

  constructor(seed = 1) {
    super();
    this.#state = seed;
  }

  monotonicMs() {
    return this.#nowMs;
  }

  wallMs() {
    return EPOCH_MS + this.#nowMs;
  }

  random() {
    this.#state = (Math.imul(this.#state, 1664525) + 1013904223) >>> 0;
    return this.#state / 2 ** 32;
  }

  after(delayMs: number, action: () => void) {
    // Like setTimeout, it takes a millisecond at least.
    const timer: Timer = { atMs: this.#nowMs + Math.max(1, Math.ceil(delayMs)), action };
    const place = this.#timers.findLastIndex(({ atMs }) => atMs > timer.atMs) + 1;
    if (delayMs < Infinity) this.#timers.splice(place, 0, timer);
    return () => void (timer.action = undefined);
  }

  async advance(ms: number) {
    const endMs = this.#nowMs + ms;
    await turn();
    while ((this.#timers.at(-1)?.atMs ?? Infinity) <= endMs) {
      const { atMs, action } = this.#timers.pop()!;
      if (!action) continue;
      this.#nowMs = Math.max(this.#nowMs, atMs);
      action();
      await turn();
    }
    this.#nowMs = Math.max(this.#nowMs, endMs);
  }

  /** Moves time on with no timer firing, as for a process that is frozen. */
  jump(ms: number) {
    this.#nowMs += ms;
  }

  /** Advances until `pending` settles, and passes on its outcome. */
  async settle<T>(pending: Promise<T>, limitMs = 600_000) {
    let isSettled = false;
    const done = () => (isSettled = true);
    pending.then(done, done);
    for (const endMs = this.#nowMs + limitMs; !isSettled; await this.advance(10)) {
      if (this.#nowMs > endMs) throw new Error(`still pending after ${limitMs} ms of virtual time`);
    }
    return pending;
  }
}
