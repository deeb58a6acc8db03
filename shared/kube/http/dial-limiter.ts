// Paces the opening of connections. In an outage every heartbeat and lock of a process retries on
// a new connection, and each handshake takes milliseconds of the one thread. Opened as they are
// asked for, they can leave no time to read a reply before its deadline, long after the outage.

import type { Clock } from '../../time/clock.js';
import { Notifier } from '../../time/signals.js';

/**
 * Lets one caller through in each turn of the event loop. Nothing is held afterwards, so a server
 * that hangs delays nobody. The newest goes first: under overload, the oldest has no time left.
 */
export class DialLimiter {
  readonly #waiting: Notifier[] = [];
  #turning = false;

  constructor(private readonly clock: Clock) {}

  /** False if `maxMs` passed, or `signal` aborted, before the caller's turn. */
  async pass(maxMs: number, signal?: AbortSignal): Promise<boolean> {
    const notifier = new Notifier(this.clock);
    this.#waiting.push(notifier);
    if (!this.#turning) this.#turn();
    await notifier.wait(maxMs, signal);
    const place = this.#waiting.lastIndexOf(notifier);
    if (place >= 0) this.#waiting.splice(place, 1);
    return place < 0;
  }

  readonly #turn = (): void => {
    const next = this.#waiting.pop();
    this.#turning = next !== undefined;
    if (!next) return;
    next.notify();
    setImmediate(this.#turn);
  };
}
