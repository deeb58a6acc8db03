import type { Call } from '../kube/http/transport.js';
import { unlessForbidden } from '../kube/retry.js';
import { isKind } from '../lease/kind.js';
import type { ObservedLease } from '../lease/state.js';
import { clamp } from '../math/clamp.js';
import type { LeaseInformer, LeaseInformerOptions, Leases } from '../store/client.js';
import { isName } from '../text/names.js';
import { childController } from '../time/signals.js';
import {
  everHadSlots,
  isSlotOf,
  MAX_SLOTS,
  slotName,
  slotsAndTicketsSelector,
  slotsOf,
} from './rules/slots.js';
import { unrankedSelector } from './rules/tickets.js';

/** So many tickets are read along with the slots. A longer queue is read apart: see queue.ts. */
export const SHORT_QUEUE = 24;

/**
 * One lock as last seen: its own Lease, which is slot 0, and its other slots and a short queue, which
 * one label selects. A caller who may not list has an informer for each slot, and sees no tickets.
 */
export class LockCache {
  readonly #named = new Map<string, LeaseInformer>();
  #labelled: LeaseInformer | undefined;
  readonly #expected: string[] = [];
  #isCrowded = false;
  #watches: { readonly stop: AbortController; readonly of: Set<LeaseInformer> } | undefined;

  constructor(
    private readonly leases: Leases,
    private readonly name: string,
    private readonly options: LeaseInformerOptions = {},
    slots = MAX_SLOTS,
  ) {
    const labelSelector = slotsAndTicketsSelector(name);
    this.#labelled = leases.informer({ ...options, labelSelector, limit: slots + SHORT_QUEUE });
  }

  /** The queue has been long, so the cache leaves out the tickets that have a rank. */
  get isCrowded(): boolean {
    return this.#isCrowded;
  }

  /** The queue has grown long since the last refresh, so the cache cannot be trusted until the next. */
  get isFull(): boolean {
    return this.#labelled?.isFull === true;
  }

  get mayList(): boolean {
    return this.#labelled !== undefined;
  }

  get(name: string): ObservedLease | undefined {
    const key = `${this.leases.namespace}/${name}`;
    return (this.#named.get(name) ?? this.#labelled)?.get(key);
  }

  all(): ObservedLease[] {
    const isNamed = ({ lease }: ObservedLease): boolean => this.#named.has(lease.metadata.name);
    const labelled = this.#labelled?.values().filter((seen) => !isNamed(seen)) ?? [];
    return [...[...this.#named.values()].flatMap((informer) => informer.values()), ...labelled];
  }

  /** Slot 0 first, if it exists. */
  slots(): ObservedLease[] {
    return this.all().filter(({ lease }) => !isKind(lease, 'ticket'));
  }

  /** `slots`: how many to look for, at least, without the right to list. */
  async refresh(call?: Call, slots = 1): Promise<void> {
    this.#informer(this.name);
    const known = [...this.#named.values()];
    await Promise.all([...known.map((informer) => informer.refresh(call)), this.#list(call)]);
    const unlisted = this.#expected.splice(0).filter((name) => !this.get(name));
    await Promise.all(unlisted.map((name) => this.#informer(name).refresh(call)));
    // A resync may have cut the list meanwhile.
    if (this.isFull) await this.#list(call);
    if (this.mayList) return;
    // The last holder of slot 0 says how many others there are.
    const first = this.get(this.name)?.lease;
    const count = clamp(first ? slotsOf(first) : 1, slots, MAX_SLOTS);
    for (let slot = 1; slot < count; slot++) this.#informer(slotName(this.name, slot));
    await Promise.all(
      this.#informers()
        .slice(known.length)
        .map((informer) => informer.refresh(call)),
    );
  }

  /** Reads afresh, and misses no slot: a caller who may not list asks for each name that one can have. */
  async refreshAll(call?: Call, mayHaveSlots = false): Promise<void> {
    await this.refresh(call);
    const first = this.get(this.name)?.lease;
    if (this.mayList || (first && !everHadSlots(first) && !mayHaveSlots)) return;
    const names = Array.from({ length: MAX_SLOTS - 1 }, (_, index) =>
      slotName(this.name, index + 1),
    );
    // A role that names its Leases shows no more than those.
    const found = await Promise.all(
      names.filter(isName).map((name) => this.leases.find(name, call).catch(unlessForbidden)),
    );
    for (const lease of found) {
      if (lease && isSlotOf(this.name, lease)) this.#informer(lease.metadata.name).put(lease);
    }
  }

  /** This Lease exists. If it lacks our label, and so is not listed, it is followed by its name. */
  expectSlot(name: string): void {
    this.#expected.push(name);
  }

  /** Keeps the cache up to date from now on. */
  watch(signal: AbortSignal): void {
    const { stop, of } = (this.#watches ??= { stop: childController(signal), of: new Set() });
    for (const informer of this.#informers()) {
      if (!of.has(informer)) void informer.run(stop.signal);
      of.add(informer);
    }
  }

  /** Stops watching, and forgets all. A watch that went on from here would replay every hand-over. */
  clear(): void {
    this.#unwatch();
    this.#named.clear();
    if (this.#isCrowded) this.#leaveOutQueue();
  }

  #unwatch(): void {
    this.#watches?.stop.abort();
    this.#watches = undefined;
  }

  #leaveOutQueue(): void {
    this.#isCrowded = true;
    this.#labelled &&= this.leases.informer({
      ...this.options,
      labelSelector: unrankedSelector(this.name),
    });
  }

  async #list(call: Call | undefined): Promise<void> {
    try {
      if (!this.isFull) await this.#labelled?.refresh(call);
      if (!this.isFull) return;
      this.#unwatch();
      this.#leaveOutQueue();
      await this.#labelled?.refresh(call);
    } catch (error) {
      this.#labelled = unlessForbidden(error);
    }
  }

  #informers(): LeaseInformer[] {
    return [...this.#named.values(), ...(this.#labelled ? [this.#labelled] : [])];
  }

  #informer(name: string): LeaseInformer {
    let informer = this.#named.get(name);
    if (informer) return informer;
    this.#named.set(name, (informer = this.leases.informer({ ...this.options, name })));
    return informer;
  }
}
