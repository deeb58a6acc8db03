export const RENEW_INTERVAL_MS = 1000;
const MAX_GAP_MS = 2 * RENEW_INTERVAL_MS;

/**
 * For how long the API server has taken writes without a break, going by the leader's renewals of
 * its own Lease. A leader that was frozen sees a gap too. All times are monotonic.
 */
export class WriteProof {
  #sinceMs = 0;
  #lastMs = -Infinity;

  /** Returns whether this success begins a new run. */
  succeeded(nowMs: number): boolean {
    const begins = this.isBroken(nowMs);
    if (begins) this.#sinceMs = nowMs;
    this.#lastMs = nowMs;
    return begins;
  }

  failed(): void {
    this.#lastMs = -Infinity;
  }

  isBroken(nowMs: number): boolean {
    return nowMs - this.#lastMs > MAX_GAP_MS;
  }

  /** While the run is broken, the next one cannot begin before now. */
  sinceMs(nowMs: number): number {
    return this.isBroken(nowMs) ? nowMs : this.#sinceMs;
  }
}
