// The stream of changes behind `list --watch`. Expiry is a change too, though no event tells of it.

import { Bell } from '../shared/clock.js';
import type { Client } from '../shared/kube/client.js';
import { hasStatus, messageOf } from '../shared/kube/errors.js';
import { byName } from '../shared/kube/resource.js';
import { watch, type WatchHandler } from '../shared/kube/watch.js';
import { sight } from '../shared/lease/expiry.js';
import { keyOf, type Lease } from '../shared/lease/objects.js';
import { statusOf, type SeenLease } from '../shared/lease/state.js';
import { changesOnly, type Streams } from './output/streams.js';

const EXPIRY_CHECK_MS = 250;

export interface Scope {
  readonly namespace: string | undefined;
  /** Empty for all. */
  readonly names: readonly string[];
  readonly labelSelector: string | undefined;
}

export interface Change {
  readonly seen: SeenLease;
  readonly deleted?: boolean;
}

class Changes implements WatchHandler<Lease> {
  readonly bell = new Bell();
  readonly #known = new Map<string, SeenLease>();
  readonly #live = new Set<string>();
  #pending: Change[] = [];
  #listed = false;
  #fatal: Error | undefined;

  constructor(
    private readonly client: Client,
    private readonly names: readonly string[],
    private readonly note: (text: string) => void,
  ) {}

  put(lease: Lease): void {
    if (this.names.length > 0 && !this.names.includes(lease.metadata.name)) return;
    const key = keyOf(lease);
    const before = this.#known.get(key);
    if (before?.lease.metadata.resourceVersion === lease.metadata.resourceVersion) return;
    const now = this.client.now();
    const seen = { lease, sighting: sight(lease, before?.sighting, now.monotonicMs) };
    this.#known.set(key, seen);
    if (statusOf(seen, now).state === 'Live') this.#live.add(key);
    else this.#live.delete(key);
    this.#add({ seen });
  }

  remove(lease: Lease): void {
    const key = keyOf(lease);
    const seen = this.#known.get(key);
    this.#known.delete(key);
    this.#live.delete(key);
    if (seen) this.#add({ seen, deleted: true });
  }

  listed(keys: ReadonlySet<string>): void {
    for (const [key, { lease }] of this.#known) if (!keys.has(key)) this.remove(lease);
    this.#listed = true;
    this.bell.ring();
  }

  failed(error: unknown): void {
    if (this.#listed && !hasStatus(error, 403))
      return this.note(`Warning: ${messageOf(error)}; trying again`);
    this.#fatal = error as Error;
    this.bell.ring();
  }

  take(): Change[] {
    if (this.#fatal) throw this.#fatal;
    if (!this.#listed) return [];
    const now = this.client.now();
    for (const key of this.#live) {
      const seen = this.#known.get(key);
      if (!seen || statusOf(seen, now).state === 'Live') continue;
      this.#live.delete(key);
      this.#pending.push({ seen });
    }
    const changes = this.#pending;
    this.#pending = [];
    return changes;
  }

  #add(change: Change): void {
    this.#pending.push(change);
    this.bell.ring();
  }
}

/** The first batch is the whole list. It ends only by throwing. */
export async function* watchLeases(
  client: Client,
  { namespace, names, labelSelector }: Scope,
  streams: Streams,
): AsyncGenerator<Change[]> {
  const changes = new Changes(client, names, changesOnly(streams));
  const selection = names.length === 1 ? byName(names[0] ?? '') : { labelSelector };
  const watching = new AbortController();
  void watch(client.leases(namespace), selection, changes, { signal: watching.signal });
  try {
    for (;;) {
      await changes.bell.wait(EXPIRY_CHECK_MS);
      yield changes.take();
    }
  } finally {
    watching.abort();
  }
}
