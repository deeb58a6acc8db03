import type { Call } from '../kube/http/transport.js';
import type { InformerOptions } from '../kube/informer.js';
import { unlessForbidden } from '../kube/retry.js';
import { isKind } from '../lease/kind.js';
import type { Lease } from '../lease/lease.js';
import type { ObservedLease } from '../lease/state.js';
import type { LeaseInformer, Leases } from '../store/client.js';
import { isName } from '../text/names.js';
import {
  everHadSlots,
  isSlotOf,
  MAX_SLOTS,
  slotName,
  slotsAndTicketsSelector,
  slotsOf,
} from './rules/slots.js';

/**
 * One lock as last seen: its own Lease, which is slot 0, and its other slots and tickets, which one
 * label selects. A caller who may not list has an informer for each slot, and sees no tickets.
 */
export class LockCache {
  readonly #named = new Map<string, LeaseInformer>();
  #labelled: LeaseInformer | undefined;
  #watching: AbortSignal | undefined;

  constructor(
    private readonly leases: Leases,
    private readonly name: string,
    private readonly options: Omit<InformerOptions<Lease, ObservedLease>, 'transform'> = {},
  ) {
    this.#labelled = leases.informer({ ...options, labelSelector: slotsAndTicketsSelector(name) });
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
    const list = this.#labelled?.refresh(call).catch((error: unknown) => {
      this.#labelled = unlessForbidden(error);
    });
    this.#informer(this.name);
    const known = [...this.#named.values()];
    await Promise.all([...known.map((informer) => informer.refresh(call)), list]);
    if (this.mayList) return;
    // The last holder of slot 0 says how many others there are.
    const first = this.get(this.name)?.lease;
    const count = Math.min(Math.max(slots, first ? slotsOf(first) : 1), MAX_SLOTS);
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

  /** Also follows the Lease of this name, whatever its labels. */
  addSlot(name: string, call: Call): Promise<void> {
    return this.#informer(name).refresh(call);
  }

  /** Keeps the cache up to date from now on. Further calls do nothing. */
  watch(signal: AbortSignal): void {
    if (!this.#watching) for (const informer of this.#informers()) void informer.run(signal);
    this.#watching = signal;
  }

  #informers(): LeaseInformer[] {
    return [...this.#named.values(), ...(this.#labelled ? [this.#labelled] : [])];
  }

  #informer(name: string): LeaseInformer {
    let informer = this.#named.get(name);
    if (informer) return informer;
    this.#named.set(name, (informer = this.leases.informer({ ...this.options, name })));
    if (this.#watching) void informer.run(this.#watching);
    return informer;
  }
}
