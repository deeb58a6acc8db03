import type { KubeObject } from '../../shared/kube/objects.js';
import type { Period } from '../../shared/reaping/records.js';
import type { Clock } from '../../shared/time/clock.js';

/** A quarter of an hour, at one renewal a second. */
const MAX_WRITES = 900;

/**
 * Dates a write to any Lease by where its revision falls among the leader's own renewals. Unlike the
 * write's stamp, that depends on no API server's clock. All times are monotonic.
 */
export class Timeline {
  #writes: (Period & { readonly revision: number })[] = [];

  constructor(private readonly clock: Clock) {}

  /** Call this as the reply to a renewal comes. */
  add({ metadata }: KubeObject, sentMs: number): void {
    const revision = Number(metadata.resourceVersion);
    // Revisions go back when etcd is restored.
    if (revision <= (this.#writes.at(-1)?.revision ?? 0)) this.#writes = [];
    const write = { revision, fromMs: sentMs, toMs: this.clock.monotonicMs() };
    if (this.#writes.push(write) > MAX_WRITES) this.#writes.shift();
  }

  /** Undefined for a write from before the oldest renewal that is kept. */
  periodOf({ metadata }: KubeObject): Period | undefined {
    const revision = Number(metadata.resourceVersion);
    const index = this.#writes.findLastIndex((write) => write.revision < revision);
    const [before, after] = [this.#writes[index], this.#writes[index + 1]];
    return before && { fromMs: before.fromMs, toMs: after?.toMs ?? this.clock.monotonicMs() };
  }
}
