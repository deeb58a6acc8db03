import type { Clock } from '../../shared/time/clock.js';

export const RENEW_INTERVAL_MS = 1000;
const MAX_GAP_MS = 2 * RENEW_INTERVAL_MS;

/**
 * The leader's renewals of its own Lease, since the write that elected it. They show for how long
 * the API server has taken writes. All times are monotonic.
 */
export class OwnWrites {
  #sinceMs: number;
  #lastMs: number;

  constructor(private readonly clock: Clock) {
    this.#sinceMs = this.#lastMs = clock.monotonicMs();
  }

  /** Call this as the reply to a renewal comes. Returns whether it ends a break. */
  succeeded(): boolean {
    const nowMs = this.clock.monotonicMs();
    const endsBreak = this.isBroken();
    if (endsBreak) this.#sinceMs = nowMs;
    this.#lastMs = nowMs;
    return endsBreak;
  }

  failed(): void {
    this.#lastMs = -Infinity;
  }

  /** A leader that was frozen sees a break too. */
  isBroken(): boolean {
    return this.clock.monotonicMs() - this.#lastMs > MAX_GAP_MS;
  }

  unbrokenSinceMs(): number {
    return this.isBroken() ? this.clock.monotonicMs() : this.#sinceMs;
  }
}
