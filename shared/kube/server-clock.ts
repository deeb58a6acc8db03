import type { Clock } from '../clock.js';
import type { Now } from '../lease/expiry.js';

/** A lower bound on the API server's clock, from its Date headers and our monotonic clock. */
export class ServerClock {
  #offsetMs: number | undefined;

  constructor(private readonly clock: Clock) {}

  /** Takes the Date header of a reply, just received, to a request sent at `sentMs`. */
  observe(header: string | undefined, sentMs: number): void {
    const dateMs = Date.parse(header ?? '');
    if (Number.isNaN(dateMs)) return;
    const lowest = dateMs - this.clock.monotonicMs();
    const highest = dateMs + 1000 - sentMs;
    // The header has whole seconds, so an earlier bound that still fits is the tighter one.
    const known = this.#offsetMs;
    if (known === undefined || known < lowest || known > highest) this.#offsetMs = lowest;
  }

  now(): Now {
    const monotonicMs = this.clock.monotonicMs();
    const serverMs = this.#offsetMs === undefined ? undefined : monotonicMs + this.#offsetMs;
    return { monotonicMs, wallMs: this.clock.wallMs(), serverMs };
  }
}
