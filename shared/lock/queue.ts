// What a waiter reads and watches, so that waiting costs the same in a queue of any length.
//
// A short queue is read whole, along with the slots. Of a long one a waiter reads one page of the
// tickets before its own. Their names are random, so that page is a sample of them. The waiter
// sleeps until one of the last in the sample has gone, and samples again. Three rounds bring it from
// place 1,000 to the front, where it watches the lock and the few tickets that are still ahead.

import type { Call } from '../kube/http/transport.js';
import { byName } from '../kube/resource.js';
import { RESYNC_MS, type Wait } from '../kube/wait.js';
import { statusOf, type ObservedLease } from '../lease/state.js';
import type { LeaseInformer, Leases } from '../store/client.js';
import { childController } from '../time/signals.js';
import { SHORT_QUEUE, type LockCache } from './cache.js';
import { aheadOf, arrivalOf, queueOf, rankedSelector } from './rules/tickets.js';

export const MAX_WAITERS = 2000;

const FRONT = 3;
/** More slots come free more often, so more waiters must be ready for one. */
const SLOTS_PER_FRONT_WAITER = 10;

interface Page {
  readonly informer: LeaseInformer;
  readonly arrival: bigint | undefined;
  watch?: AbortController;
}

export class QueueCache {
  /** A waiter with no more than this many ahead of it is at the front. */
  readonly #front: number;
  /** Of a long queue. */
  #page: Page | undefined;
  /** While we are further back: the ticket whose end makes us look again. */
  #marker: { readonly informer: LeaseInformer; readonly watch: AbortController } | undefined;

  constructor(
    private readonly leases: Leases,
    private readonly lock: { readonly name: string; readonly slots?: number | undefined },
    private readonly cache: LockCache,
    private readonly wait: Wait,
  ) {
    this.#front = FRONT + Math.floor((lock.slots ?? 1) / SLOTS_PER_FRONT_WAITER);
  }

  /** Whether we may have seen only some of those who are ahead. */
  get isSample(): boolean {
    return this.#page?.informer.isFull === true;
  }

  get isFarBack(): boolean {
    return this.#marker !== undefined;
  }

  /** Whether nothing may be decided before a refresh. */
  get isStale(): boolean {
    return this.cache.isFull || this.isSample;
  }

  /** The slots, and either all the tickets that are ahead, or more than the front's worth of them. */
  all(): ObservedLease[] {
    return [...this.cache.all(), ...(this.#page?.informer.values() ?? [])];
  }

  /** How long until the ticket that we sleep behind expires. Undefined once it has left the queue. */
  markerMs(): number | undefined {
    const now = this.leases.client.now();
    const [ticket] = queueOf(this.#marker?.informer.values() ?? [], now);
    return ticket && statusOf(ticket, now).remainingMs;
  }

  /** `arrival` is that of our own ticket. */
  async refresh(arrival: bigint | undefined, call: Call): Promise<void> {
    const { cache, lock } = this;
    this.#marker?.watch.abort();
    const wasCrowded = cache.isCrowded;
    await Promise.all([
      cache.refresh(call, lock.slots),
      wasCrowded && this.#readPage(arrival, call),
    ]);
    if (cache.isCrowded && !wasCrowded) await this.#readPage(arrival, call);
    this.#marker = undefined;
  }

  /** Whether the namespace has so many Leases that the queue could be full. It costs less than `length`. */
  async mayBeFull(call: Call): Promise<boolean> {
    return this.isSample && (await this.leases.count({ limit: 1 }, call)) > MAX_WAITERS;
  }

  /** How many are ahead. Of a sample, the share that is dead or came later is taken off. */
  async length(ahead: readonly ObservedLease[], call: Call): Promise<number> {
    if (!this.#page?.informer.isFull) return ahead.length;
    const { informer, arrival } = this.#page;
    const selection = {
      labelSelector: rankedSelector(this.lock.name, arrival),
      limit: 4 * MAX_WAITERS,
    };
    const sample = informer.values().filter(({ lease }) => arrivalOf(lease) !== arrival);
    // Our own ticket is counted too.
    const others = Math.min(await this.leases.count(selection, call), selection.limit) - 1;
    return Math.round(others * Math.min(1, ahead.length / sample.length));
  }

  /** Watches whatever can bring our turn. Returns whether that is the lock itself. */
  watch(ahead: readonly ObservedLease[]): boolean {
    const { cache, wait } = this;
    const marker = ahead.length > this.#front ? ahead.at(-this.#front) : undefined;
    if (!marker) {
      cache.watch(wait.signal);
      const page = this.#page;
      if (page && !page.watch)
        void page.informer.run((page.watch = childController(wait.signal)).signal);
      return true;
    }
    // Far back there is time to notice a silent watch by the marker's seeming to expire.
    const resyncMs = this.isSample ? undefined : 2 * RESYNC_MS;
    const selection = byName(marker.lease.metadata.name);
    const informer = this.leases.informer({ ...wait.handlers, ...selection, resyncMs });
    this.#marker = { informer, watch: childController(wait.signal) };
    void informer.put(marker.lease).run(this.#marker.watch.signal);
    this.#dropPage();
    cache.clear();
    return false;
  }

  #dropPage(): void {
    this.#page?.watch?.abort();
    this.#page = undefined;
  }

  async #readPage(arrival: bigint | undefined, call: Call): Promise<void> {
    const { leases, lock, wait } = this;
    if (this.#page?.arrival !== arrival || this.isSample) this.#dropPage();
    const labelSelector = rankedSelector(lock.name, arrival);
    // A page may be filled by tickets that are dead, or that came just after ours.
    for (let limit = SHORT_QUEUE + this.#front; ; limit *= 4) {
      this.#page ??= {
        informer: leases.informer({ ...wait.handlers, labelSelector, limit }),
        arrival,
      };
      await this.#page.informer.refresh(call);
      const ahead = aheadOf(this.#page.informer.values(), arrival, leases.client.now());
      if (!this.isSample || ahead.length > this.#front) return;
      this.#dropPage();
    }
  }
}
