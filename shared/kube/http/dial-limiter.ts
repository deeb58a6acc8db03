import type { Clock } from '../../time/clock.js';

const BURST = 20;
const SPACING_MS = 20;

/**
 * Caps the rate of new connections. Each handshake takes milliseconds of the one thread, so a flood
 * of them leaves no time to read replies. A dial holds nothing, so one that hangs delays no other.
 */
export class DialLimiter {
  #nextMs = -Infinity;

  constructor(private readonly clock: Clock) {}

  /** Takes a turn and returns 0, or returns how long it is until the next turn. */
  take(): number {
    const nowMs = this.clock.monotonicMs();
    if (this.#nextMs > nowMs) return this.#nextMs - nowMs;
    this.#nextMs = Math.max(this.#nextMs, nowMs - (BURST - 1) * SPACING_MS) + SPACING_MS;
    return 0;
  }
}
