// The stream of changes behind `list --watch`. Expiry is a change too, though no event tells of it.

import type { Client } from '../../../shared/kube/client.js';
import { hasStatus } from '../../../shared/kube/errors.js';
import { watch, type WatchHandler } from '../../../shared/kube/informer.js';
import { keyOf } from '../../../shared/kube/objects.js';
import { byName } from '../../../shared/kube/resource.js';
import { observe } from '../../../shared/lease/expiry.js';
import type { Lease } from '../../../shared/lease/lease.js';
import { statusOf, type ObservedLease } from '../../../shared/lease/state.js';
import { Notifier } from '../../../shared/time/clock.js';
import { retryWarnings, type Streams } from '../../output/streams.js';

const EXPIRY_CHECK_MS = 500;
const READ_TIMEOUT_MS = 5000;

export interface Scope {
  readonly namespace: string | undefined;
  /** Empty for all. */
  readonly names: readonly string[];
  readonly labelSelector: string | undefined;
}

export interface Change {
  readonly seen: ObservedLease;
  readonly deleted?: boolean;
}

class Changes implements WatchHandler<Lease> {
  readonly notifier = new Notifier();
  readonly #known = new Map<string, ObservedLease>();
  readonly #live = new Set<string>();
  readonly #pending: Change[] = [];
  #listed = false;
  /** A reading has shown that the watch missed something, and a new list is on its way. */
  #behind = false;
  #fatal: Error | undefined;

  constructor(
    private readonly client: Client,
    private readonly names: readonly string[],
    private readonly warn: (error: unknown) => void,
  ) {}

  put(lease: Lease): void {
    if (this.names.length > 0 && !this.names.includes(lease.metadata.name)) return;
    const key = keyOf(lease);
    const before = this.#known.get(key);
    if (before?.lease.metadata.resourceVersion === lease.metadata.resourceVersion) return;
    const now = this.client.now();
    const seen = { lease, observation: observe(lease, before?.observation, now.monotonicMs) };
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
    this.#behind = false;
    this.notifier.notify();
  }

  failed(error: unknown): void {
    if (this.#listed && !hasStatus(error, 403)) return this.warn(error);
    this.#fatal = error as Error;
    this.notifier.notify();
  }

  /** The Leases last reported live, whose time has run out since. */
  overdue(): ObservedLease[] {
    if (this.#behind || !this.#listed) return [];
    const now = this.client.now();
    return [...this.#live]
      .flatMap((key) => this.#known.get(key) ?? [])
      .filter((seen) => statusOf(seen, now).state !== 'Live');
  }

  /** Reports the expiry of those that a fresh reading shows unchanged. False if we are behind it. */
  confirm(overdue: readonly ObservedLease[], fresh: readonly Lease[]): boolean {
    const versions = new Map(fresh.map((lease) => [keyOf(lease), lease.metadata.resourceVersion]));
    for (const seen of overdue) {
      const key = keyOf(seen.lease);
      if (this.#known.get(key) !== seen) continue;
      if (versions.get(key) !== seen.lease.metadata.resourceVersion) this.#behind = true;
      else if (this.#live.delete(key)) this.#add({ seen });
    }
    return !this.#behind;
  }

  take(): Change[] {
    if (this.#fatal) throw this.#fatal;
    return this.#listed ? this.#pending.splice(0) : [];
  }

  #add(change: Change): void {
    this.#pending.push(change);
    this.notifier.notify();
  }
}

/** The first batch is the whole list. It ends only by throwing. */
export async function* watchLeases(
  client: Client,
  { namespace, names, labelSelector }: Scope,
  streams: Streams,
): AsyncGenerator<Change[]> {
  const changes = new Changes(client, names, retryWarnings(streams));
  const leases = client.leases(namespace);
  const selection = names.length === 1 ? byName(names[0] ?? '') : { labelSelector };
  const startWatch = (): AbortController => {
    const controller = new AbortController();
    void watch(leases, selection, changes, { signal: controller.signal });
    return controller;
  };
  let watching = startWatch();
  /** A silent watch looks just like a silent holder, so an expiry needs a fresh reading. */
  const checkExpiries = async (): Promise<void> => {
    const overdue = changes.overdue();
    const [first, second] = overdue;
    if (!first) return;
    const narrowed = second ? selection : { labelSelector, ...byName(first.lease.metadata.name) };
    const { items } = await leases.list(narrowed, { timeoutMs: READ_TIMEOUT_MS });
    if (changes.confirm(overdue, items)) return;
    watching.abort();
    watching = startWatch();
  };
  try {
    for (let checkAtMs = 0; ;) {
      await changes.notifier.wait(EXPIRY_CHECK_MS);
      yield changes.take();
      if (client.now().monotonicMs < checkAtMs) continue;
      await checkExpiries().catch((error: unknown) => changes.failed(error));
      checkAtMs = client.now().monotonicMs + EXPIRY_CHECK_MS;
    }
  } finally {
    watching.abort();
  }
}
