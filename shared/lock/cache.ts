// One lock as a contender sees it: its own Lease, and its satellites, which are the other slots
// and the tickets, and which one label selects.

import { unlessForbidden } from '../kube/errors.js';
import type { Call } from '../kube/http/transport.js';
import type { Resource } from '../kube/resource.js';
import { LOCK_LABEL } from '../lease/labels.js';
import type { Lease } from '../lease/lease.js';
import {
  lockLabelValue,
  MAX_SLOTS,
  slotName,
  slotsAndTicketsSelector,
  slotsOf,
} from '../lease/slots.js';
import type { ObservedLease } from '../lease/state.js';
import { LeaseView } from '../store/informer.js';
import { childController, type Notifier } from '../time/clock.js';
import { readOtherSlots } from './slots.js';

/** A waiter's own ticket shows whether this watch works, so it need not be restarted often. */
const QUEUE_WATCH_SECONDS = 600;

export class LockView {
  readonly slotNames: readonly string[];
  readonly #view: LeaseView;
  readonly #label: string;
  readonly #selector: string;
  readonly #watches = new AbortController();
  #satelliteWatch: AbortController | undefined;
  /** Slots that a caller who may not list has found by name. */
  readonly #strays = new Set<string>();
  #following = false;
  #mayList = true;

  constructor(
    private readonly leases: Resource<Lease>,
    private readonly name: string,
    slots: number,
    onError: (error: unknown) => void,
  ) {
    this.slotNames = Array.from({ length: slots }, (_, slot) => slotName(name, slot));
    this.#view = new LeaseView(leases, onError);
    this.#label = lockLabelValue(name);
    this.#selector = slotsAndTicketsSelector(name);
  }

  get notifier(): Notifier {
    return this.#view.notifier;
  }

  /** False for a caller who may touch only Leases that are named in its role. */
  get mayList(): boolean {
    return this.#mayList;
  }

  get(name: string): ObservedLease | undefined {
    return this.#view.get(name);
  }

  all(): ObservedLease[] {
    return this.#view.all();
  }

  read(name: string, call: Call): Promise<void> {
    return this.#view.read(name, call);
  }

  async refresh(call: Call): Promise<void> {
    // One after the other: a second connection's handshake costs more than a round trip.
    await this.#view.read(this.name, call);
    if (this.#mayList) {
      this.#mayList = await this.listSatellites(call).then(
        () => true,
        (error) => unlessForbidden(error) ?? false,
      );
    }
    if (this.#mayList) return;
    // The last holder of the first slot says how many others to look for.
    const first = this.get(this.name)?.lease;
    const count = Math.min(Math.max(this.slotNames.length, first ? slotsOf(first) : 1), MAX_SLOTS);
    for (let slot = 1; slot < count; slot++) await this.read(slotName(this.name, slot), call);
    for (const name of this.#strays) await this.read(name, call);
  }

  listSatellites(call: Call): Promise<void> {
    return this.#view.list(this.#selector, this.#isSatellite, call);
  }

  /** The slots other than ours, read now and not through any watch. */
  async otherSlots(ours: number, call: Call): Promise<ObservedLease[]> {
    const fresh = new LeaseView(this.leases, () => undefined);
    if (ours > 0) await fresh.read(this.name, call);
    if (this.#mayList) await fresh.list(this.#selector, this.#isSatellite, call);
    else {
      for (const { metadata } of await readOtherSlots(this.leases, this.name, call)) {
        this.#strays.add(metadata.name);
        await fresh.read(metadata.name, call);
      }
    }
    return fresh.all().map((seen) => {
      const known = this.get(seen.lease.metadata.name);
      return known?.observation.fingerprint === seen.observation.fingerprint ? known : seen;
    });
  }

  followLock(): void {
    if (this.#following) return;
    this.#following = true;
    for (const name of this.#mayList ? [this.name] : this.slotNames) {
      this.#view.follow(name, this.#watches.signal);
    }
  }

  /** Starts the watch, or starts it again. */
  watchSatellites(hasTicket: boolean): void {
    this.#satelliteWatch?.abort();
    const { signal } = (this.#satelliteWatch = childController(this.#watches.signal));
    this.#view.watch(
      this.#selector,
      this.#isSatellite,
      signal,
      hasTicket ? QUEUE_WATCH_SECONDS : undefined,
    );
  }

  close(): void {
    this.#watches.abort();
  }

  readonly #isSatellite = (lease: Lease): boolean =>
    lease.metadata.labels?.[LOCK_LABEL] === this.#label;
}
