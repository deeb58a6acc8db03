import type { Clock } from '../time/clock.js';
import { childController } from '../time/signals.js';
import { apiErrorFrom, hasStatus, type ApiError } from './errors.js';
import type { Call } from './http/transport.js';
import { keyOf, type KubeObject } from './objects.js';
import { byName, type Resource, type Selection } from './resource.js';
import { isFinal } from './retry.js';

const WATCH_SECONDS = 30;
/** A watch that outlives the timeout that it gave the server by this much has stalled. */
const STALL_MS = 2000;
/** A watch that ends sooner than this counts as a failure, however it ends. */
const HEALTHY_MS = 1000;
const BACKOFF = { firstMs: 200, maxMs: 5000 };
const NAMED_BACKOFF = { firstMs: 200, maxMs: 2000 };
/** A larger cache is read again less often, by this much for each object. */
const RESYNC_MS_PER_OBJECT = 5;

export interface InformerOptions<T, V> extends Selection {
  /** Only the object of this name. Then the right to get it is enough. */
  readonly name?: string | undefined;
  /**
   * What to keep of an object: undefined for nothing, and `previous` itself for no change. A watch
   * event is the very next version, whereas a read may have skipped some.
   */
  readonly transform: (object: T, previous: V | undefined, isEvent: boolean) => V | undefined;
  readonly onChange?: (key: string, value: V | undefined, previous: V | undefined) => void;
  /** A fault in `run`, which goes on. */
  readonly onError?: ((error: unknown) => void) | undefined;
  /** The watch is not allowed, so `run` reads again and again in its place. */
  readonly onRefused?: (error: unknown) => void;
  /** How often `run` reads afresh, in case the watch is silent. By default it does not. */
  readonly resyncMs?: number | undefined;
  /** For a caller who may only get the object: `run` reads it every `resyncMs`, and never watches. */
  readonly pollsOnly?: boolean;
  readonly watchSeconds?: number | undefined;
  /** For a watch that can wait: its pauses after a fault. Its requests then get no retries besides. */
  readonly backoff?: { readonly firstMs: number; readonly maxMs: number };
}

interface Entry<V> {
  readonly revision: bigint;
  readonly value: V | undefined;
}

interface WatchEvent<T> {
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK' | 'ERROR';
  readonly object: T & { readonly code?: number };
}

/** A read of one object that is under way. */
interface Read {
  readonly key: string;
  /** The revision of the last event or list that has covered the object since the read began. */
  overtakenAt?: bigint;
}

interface Position {
  readonly revision: bigint;
  readonly resourceVersion: string | undefined;
}

/** An aggregated API server may have resourceVersions that are not numbers, and so have no order. */
function numberIn(resourceVersion = ''): bigint | undefined {
  return /^\d+$/.test(resourceVersion) ? BigInt(resourceVersion) : undefined;
}

/**
 * A cache of some objects, by `namespace/name`, that reads and a watch keep up to date. Of two
 * reports on an object, the one with the higher revision stands. The cache may still be behind the
 * cluster at any moment, so a decision from it is safe only through a conditional write.
 */
export class Informer<T extends KubeObject, V> {
  readonly #entries = new Map<string, Entry<V>>();
  readonly #reads = new Set<Read>();
  readonly #clock: Clock;
  readonly #selection: Selection;
  /** The cache holds every change up to this revision. Undefined when a list must come first. */
  #position: Position | undefined;
  /** The highest revision seen. A list from before it shows that etcd was restored. */
  #newest = 0n;
  #readAtMs = -Infinity;
  #wasCut = false;
  #changes = 0;
  #events = 0;
  #watch: AbortController | undefined;

  constructor(
    private readonly resource: Resource<T>,
    private readonly options: InformerOptions<T, V>,
  ) {
    const { name, labelSelector, fieldSelector } = options;
    this.#clock = resource.client.clock;
    this.#selection = name === undefined ? { labelSelector, fieldSelector } : byName(name);
  }

  /** Whether the cache has been filled, and has not since lost its place. */
  get isSynced(): boolean {
    return this.options.name === undefined
      ? this.#position !== undefined
      : this.#readAtMs > -Infinity;
  }

  /** Whether it has as many objects as the option `limit`, or a list has been cut there, so it may lack some. */
  get isFull(): boolean {
    return this.#wasCut || this.#entries.size >= (this.options.limit ?? Infinity);
  }

  get(key: string): V | undefined {
    return this.#entries.get(key)?.value;
  }

  keys(): IterableIterator<string> {
    return this.#entries.keys();
  }

  values(): V[] {
    return [...this.#entries.values()].map(({ value }) => value as V);
  }

  /** Takes in an object that the caller has just read or written. */
  put(object: T, isEvent = false): this {
    const key = keyOf(object);
    const position = this.#positionOf(object.metadata);
    if (position.revision > (this.#entries.get(key)?.revision ?? -1n))
      this.#set(key, this.#entryFor(object, isEvent));
    if (this.options.name !== undefined) this.#position ??= position;
    return this;
  }

  forget(key: string): void {
    this.#set(key, undefined);
  }

  /** Reads everything afresh. */
  async refresh(call?: Call): Promise<void> {
    const { name } = this.options;
    if (name === undefined) return this.#list(call);
    await this.reread(`${this.resource.namespace ?? ''}/${name}`, this.resource.find(name, call));
    this.#readAtMs = this.#clock.monotonicMs();
  }

  /** Takes in the result of a read of one object, which the caller has just begun. */
  async reread(key: string, reply: Promise<T | undefined>): Promise<T | undefined> {
    const before = this.#entries.get(key);
    const read: Read = { key };
    this.#reads.add(read);
    const object = await reply.finally(() => this.#reads.delete(read));
    const revision = numberIn(object?.metadata.resourceVersion);
    // A deletion leaves no entry to compare with, so the read itself remembers what overtook it.
    if (object && (revision ?? 0n) < (read.overtakenAt ?? 0n)) return object;
    const isUnchanged = this.#entries.get(key) === before;
    if (object && isUnchanged && before && (revision ?? Infinity) < before.revision) {
      this.#set(key, this.#entryFor(object));
      this.#position = undefined;
      this.#watch?.abort();
    } else if (object) this.put(object);
    else if (isUnchanged) this.forget(key);
    return object;
  }

  /** Keeps the cache up to date until `signal` aborts. It never rejects. */
  async run(signal: AbortSignal): Promise<void> {
    await Promise.all([
      this.options.pollsOnly || this.#keepWatching(signal),
      this.#keepReading(signal),
    ]);
  }

  /** Of resourceVersions that have no order, the last to arrive counts as the newest. */
  #positionOf({ resourceVersion }: { readonly resourceVersion?: string }): Position {
    return { revision: numberIn(resourceVersion) ?? this.#newest + 1n, resourceVersion };
  }

  #entryFor(object: T, isEvent = false): Entry<V> {
    const value = this.options.transform(object, this.get(keyOf(object)), isEvent);
    return { revision: this.#positionOf(object.metadata).revision, value };
  }

  #set(key: string, entry: Entry<V> | undefined): void {
    const previous = this.get(key);
    if (entry && entry.revision > this.#newest) this.#newest = entry.revision;
    if (entry?.value === undefined) this.#entries.delete(key);
    else this.#entries.set(key, entry);
    if (entry?.value === previous) return;
    this.#changes++;
    this.options.onChange?.(key, entry?.value, previous);
  }

  async #list(call: Call | undefined): Promise<void> {
    const { limit } = this.options;
    const newest = this.#newest;
    const listed = new Map<string, Entry<V>>();
    let position = this.#positionOf({});
    for await (const page of this.resource.pages({ ...this.#selection, limit }, call)) {
      position = this.#positionOf(page);
      this.#wasCut ||= page.isCut === true;
      for (const object of page.items) listed.set(keyOf(object), this.#entryFor(object));
    }
    const { revision } = position;
    this.#readAtMs = this.#clock.monotonicMs();
    const isRestored = revision < newest;
    if (isRestored) this.#watch?.abort();
    else if (revision <= (this.#position?.revision ?? -1n)) return;
    for (const read of this.#reads) if (!listed.has(read.key)) read.overtakenAt = revision;
    for (const key of new Set([...listed.keys(), ...this.keys()])) {
      const known = this.#entries.get(key)?.revision ?? -1n;
      const entry = listed.get(key);
      if (isRestored || (known <= revision && known !== entry?.revision)) this.#set(key, entry);
    }
    this.#position = position;
    if (isRestored || revision > this.#newest) this.#newest = revision;
  }

  async #keepReading(signal: AbortSignal): Promise<void> {
    const { resyncMs, pollsOnly, onError } = this.options;
    if (resyncMs === undefined) return;
    for (let triedAtMs = pollsOnly ? -Infinity : this.#clock.monotonicMs(); !signal.aborted;) {
      const everyMs = resyncMs + this.#entries.size * RESYNC_MS_PER_OBJECT;
      const waitMs = Math.max(triedAtMs, this.#readAtMs) + everyMs - this.#clock.monotonicMs();
      if (waitMs > 0) {
        await this.#clock.sleep(waitMs, signal);
        continue;
      }
      const changes = this.#changes;
      const events = this.#events;
      await this.refresh({ signal }).catch((error: unknown) => signal.aborted || onError?.(error));
      // The read brought news that the watch did not, so a new watch may do better.
      if (this.#changes !== changes && this.#events === events) this.#watch?.abort();
      triedAtMs = this.#clock.monotonicMs();
    }
  }

  async #keepWatching(signal: AbortSignal): Promise<void> {
    const { name, onError, onRefused, backoff } = this.options;
    const { firstMs, maxMs } = backoff ?? (name === undefined ? BACKOFF : NAMED_BACKOFF);
    const call = { signal, once: backoff !== undefined };
    for (let failures = 0, isFirst = true; !signal.aborted; isFirst = false) {
      const startMs = this.#clock.monotonicMs();
      try {
        if (!isFirst) await this.#checkPosition(call);
        if (this.#position === undefined) await this.#list(call);
        await this.#stream(signal);
        if (this.#clock.monotonicMs() - startMs >= HEALTHY_MS) failures = -1;
      } catch (error) {
        if (signal.aborted) return;
        // 410: the position is too old. 504: it is from the future.
        if (hasStatus(error, 410, 504)) this.#position = undefined;
        if (isFinal(error)) {
          onRefused?.(error);
          await this.refresh({ signal }).catch(
            (fault: unknown) => signal.aborted || onError?.(fault),
          );
        } else if (!hasStatus(error, 410)) onError?.(error);
      }
      const backoffMs = failures < 0 ? 0 : this.#clock.backoffMs(failures, firstMs, maxMs);
      failures++;
      await this.#clock.sleep(backoffMs, signal);
    }
  }

  /**
   * After etcd is restored, a watch from a revision that it has not reached gets 200 and no events.
   * It may also reach that revision again during an outage, so an outage calls for a list too.
   */
  async #checkPosition(call: Call): Promise<void> {
    const position = this.#position;
    if (position === undefined) return;
    let isValid = false;
    try {
      const page = await this.resource.list({ ...this.#selection, limit: 1 }, call);
      isValid = this.#positionOf(page).revision >= position.revision;
    } finally {
      if (!isValid) this.#position = undefined;
    }
  }

  async #stream(signal: AbortSignal): Promise<void> {
    const { resource } = this;
    const { watchSeconds = WATCH_SECONDS } = this.options;
    const watch = (this.#watch = childController(signal));
    let partial = '';
    let failure: ApiError | undefined;
    const onChunk = (text: string): void => {
      // Joined once, or a long line would be copied again for each of its chunks.
      if (!text.includes('\n')) return void (partial += text);
      const lines = (partial + text).split('\n');
      partial = lines.pop() ?? '';
      for (const line of lines) {
        if (!line || watch.signal.aborted) continue;
        const { type, object } = JSON.parse(line) as WatchEvent<T>;
        if (type !== 'ERROR') this.#apply(type, object);
        else watch.abort((failure = apiErrorFrom(object.code ?? 500, JSON.stringify(object))));
      }
    };
    try {
      await resource.client.send({
        method: 'GET',
        path: resource.path(),
        accept: resource.accept(),
        query: {
          ...this.#selection,
          watch: 'true',
          allowWatchBookmarks: 'true',
          resourceVersion: this.#position?.resourceVersion,
          timeoutSeconds: watchSeconds,
        },
        signal: watch.signal,
        timeoutMs: watchSeconds * 1000 + STALL_MS,
        once: true,
        onChunk,
      });
    } catch (error) {
      if (failure || !watch.signal.aborted) throw failure ?? error;
    } finally {
      watch.abort();
    }
  }

  #apply(type: WatchEvent<T>['type'], object: T): void {
    const key = keyOf(object);
    const position = this.#positionOf(object.metadata);
    const { revision } = position;
    if (revision <= (this.#position?.revision ?? -1n)) return;
    for (const read of this.#reads) if (read.key === key) read.overtakenAt = revision;
    this.#position = position;
    this.#events++;
    if (revision > this.#newest) this.#newest = revision;
    if (type === 'DELETED' && revision >= (this.#entries.get(key)?.revision ?? 0n))
      this.forget(key);
    if (type === 'ADDED' || type === 'MODIFIED') this.put(object, true);
  }
}
