import type { KubeObject } from '../../shared/kube/objects.js';
import type { Period } from '../../shared/reaping/records.js';
import type { Clock } from '../../shared/time/clock.js';

export const RENEW_INTERVAL_MS = 1000;
const MAX_GAP_MS = 2 * RENEW_INTERVAL_MS;
/** A quarter of an hour, at one renewal a second. */
const MAX_WRITES = 900;

/**
 * The leader's renewals of its own Lease, since the write that elected it. They show for how long
 * the API server has taken writes, and they date other Leases' writes. All times are monotonic.
 */
export class OwnWrites {
  #writes: (Period & { readonly revision: number })[] = [];
  #sinceMs: number;
  #lastMs: number;

  constructor(private readonly clock: Clock) {
    this.#sinceMs = this.#lastMs = clock.monotonicMs();
  }

  /** Call this as the reply to a renewal comes. Returns whether it ends a break. */
  succeeded({ metadata }: KubeObject, sentMs: number): boolean {
    const [revision, toMs] = [Number(metadata.resourceVersion), this.clock.monotonicMs()];
    // Revisions go back when etcd is restored.
    if (revision <= (this.#writes.at(-1)?.revision ?? 0)) this.#writes = [];
    if (this.#writes.push({ revision, fromMs: sentMs, toMs }) > MAX_WRITES) this.#writes.shift();
    const endsBreak = this.isBroken();
    if (endsBreak) this.#sinceMs = toMs;
    this.#lastMs = toMs;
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

  /** By where its revision falls among ours, which needs no API server's clock. */
  periodOf({ metadata }: KubeObject): Period | undefined {
    const revision = Number(metadata.resourceVersion);
    const index = this.#writes.findLastIndex((write) => write.revision < revision);
    const [before, after] = [this.#writes[index], this.#writes[index + 1]];
    return before && { fromMs: before.fromMs, toMs: after?.toMs ?? this.clock.monotonicMs() };
  }
}
