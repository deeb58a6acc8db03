// Some Leases of one namespace, as last seen. It may be behind the cluster, so a decision made
// from it is safe only through a conditional write.

import type { Call } from '../kube/http/transport.js';
import { follow, watch } from '../kube/informer.js';
import { keyOf } from '../kube/objects.js';
import type { Resource } from '../kube/resource.js';
import { observe } from '../lease/expiry.js';
import type { Lease } from '../lease/lease.js';
import type { ObservedLease } from '../lease/state.js';
import { Notifier } from '../time/clock.js';

export class LeaseView {
  /** Rings at every change. */
  readonly notifier = new Notifier();
  readonly #leases = new Map<string, ObservedLease>();
  /** For each read in flight, the names that a watch has reported since: the watch's word stands. */
  readonly #reads = new Set<Set<string>>();

  constructor(
    private readonly resource: Resource<Lease>,
    private readonly onError: (error: unknown) => void,
  ) {}

  get(name: string): ObservedLease | undefined {
    return this.#leases.get(name);
  }

  all(): ObservedLease[] {
    return [...this.#leases.values()];
  }

  async read(name: string, call?: Call): Promise<void> {
    await this.#reading(async (reported) => {
      const lease = await this.resource.find(name, call);
      if (!reported.has(name)) this.#set(name, lease);
    });
  }

  /** `covers` says which of the known Leases the selector selects. */
  async list(labelSelector: string, covers: (lease: Lease) => boolean, call?: Call): Promise<void> {
    await this.#reading(async (reported) => {
      const { items } = await this.resource.list({ labelSelector }, call);
      const found = new Map(items.map((lease) => [lease.metadata.name, lease]));
      const known = this.all().filter(({ lease }) => covers(lease));
      for (const name of [...found.keys(), ...known.map(({ lease }) => lease.metadata.name)]) {
        if (!reported.has(name)) this.#set(name, found.get(name));
      }
    });
  }

  follow(name: string, signal: AbortSignal): void {
    const seen = (lease: Lease | undefined): void => this.#report(name, lease);
    void follow(this.resource, name, { seen, failed: this.onError }, { signal });
  }

  watch(
    labelSelector: string,
    covers: (lease: Lease) => boolean,
    signal: AbortSignal,
    timeoutSeconds?: number,
  ): void {
    void watch(
      this.resource,
      { labelSelector },
      {
        put: (lease) => this.#report(lease.metadata.name, lease),
        remove: (lease) => this.#report(lease.metadata.name, undefined),
        listed: (keys) => {
          for (const { lease } of this.all()) {
            if (covers(lease) && !keys.has(keyOf(lease))) this.#report(lease.metadata.name);
          }
        },
        failed: this.onError,
      },
      { signal, timeoutSeconds },
    );
  }

  async #reading(read: (reported: ReadonlySet<string>) => Promise<void>): Promise<void> {
    const reported = new Set<string>();
    this.#reads.add(reported);
    try {
      await read(reported);
    } finally {
      this.#reads.delete(reported);
    }
  }

  #report(name: string, lease?: Lease): void {
    for (const reported of this.#reads) reported.add(name);
    this.#set(name, lease);
    this.notifier.notify();
  }

  #set(name: string, lease: Lease | undefined): void {
    if (!lease) return void this.#leases.delete(name);
    const seenMs = this.resource.transport.clock.monotonicMs();
    this.#leases.set(name, {
      lease,
      observation: observe(lease, this.get(name)?.observation, seenMs),
    });
  }
}
