// The one watch loop: list, then stream from that list, and list again when the stream can't resume.

import { backoffMs, childController, sleep } from '../time/clock.js';
import { apiErrorFrom, hasStatus, type ApiError } from './errors.js';
import { keyOf, type KubeObject } from './objects.js';
import { byName, type Resource, type Selection } from './resource.js';

const DEFAULT_TIMEOUT_SECONDS = 30;
/** A watch that outlives the timeout that it gave the server by this much has stalled. */
const STALL_MS = 2000;
/** A watch that ends sooner than this counts as a failure, however it ends. */
const HEALTHY_MS = 1000;
const FIRST_BACKOFF_MS = 200;
const MAX_BACKOFF_MS = 5000;
const POLL_MS = 1000;

export interface WatchHandler<T> {
  put(object: T): void;
  remove(object: T): void;
  /** A list is complete. An object whose key it lacks is gone. */
  listed(keys: ReadonlySet<string>): void;
  /** The loop goes on, unless the handler aborts its signal. */
  failed?(error: unknown): void;
}

export interface WatchOptions {
  readonly signal: AbortSignal;
  /** Start after this resourceVersion, without a list. */
  readonly from?: string | undefined;
  readonly timeoutSeconds?: number | undefined;
}

interface WatchEvent<T> {
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK' | 'ERROR';
  readonly object: T & { readonly code?: number };
}

class Watch<T extends KubeObject> {
  /** Undefined when a list must come first. */
  #position: string | undefined;

  constructor(
    private readonly resource: Resource<T>,
    private readonly selection: Selection,
    private readonly handler: WatchHandler<T>,
    private readonly options: WatchOptions,
  ) {
    this.#position = options.from;
  }

  /** `fallback` stands in for one round that RBAC refused. */
  async run(fallback?: () => Promise<void>): Promise<void> {
    const { signal } = this.options;
    const { clock } = this.resource.transport;
    for (let failures = 0; !signal.aborted;) {
      const startMs = clock.monotonicMs();
      try {
        await this.#round().catch(async (error: unknown) => {
          if (!fallback || !hasStatus(error, 403)) throw error;
          this.#position = undefined;
          await fallback();
        });
        if (clock.monotonicMs() - startMs >= HEALTHY_MS) {
          failures = 0;
          continue;
        }
      } catch (error) {
        if (signal.aborted) return;
        // 410: the position is too old. 504: it is from the future, after an etcd restore.
        if (hasStatus(error, 410, 504)) this.#position = undefined;
        if (!hasStatus(error, 410)) this.handler.failed?.(error);
      }
      await sleep(backoffMs(failures++, FIRST_BACKOFF_MS, MAX_BACKOFF_MS), signal);
    }
  }

  async #round(): Promise<void> {
    this.#position ??= await this.#list();
    await this.#stream();
  }

  async #list(): Promise<string> {
    const keys = new Set<string>();
    let position = '';
    for await (const page of this.resource.pages(this.selection, { signal: this.options.signal })) {
      for (const object of page.items) {
        keys.add(keyOf(object));
        this.handler.put(object);
      }
      position = page.resourceVersion;
    }
    this.handler.listed(keys);
    return position;
  }

  async #stream(): Promise<void> {
    const { signal, timeoutSeconds = DEFAULT_TIMEOUT_SECONDS } = this.options;
    let partial = '';
    // An error in the stream ends it, even if the server leaves it open.
    const stream = childController(signal);
    const streaming = this.resource.transport.send({
      method: 'GET',
      path: this.resource.path(),
      accept: this.resource.accept(),
      query: {
        ...this.selection,
        watch: 'true',
        allowWatchBookmarks: 'true',
        resourceVersion: this.#position,
        timeoutSeconds,
      },
      signal: stream.signal,
      timeoutMs: timeoutSeconds * 1000 + STALL_MS,
      onChunk: (text) => {
        const lines = (partial + text).split('\n');
        partial = lines.pop() ?? '';
        for (const line of lines) {
          if (!line || stream.signal.aborted) continue;
          const refusal = this.#deliver(JSON.parse(line) as WatchEvent<T>);
          if (refusal) stream.abort(refusal);
        }
      },
    });
    await streaming.finally(() => stream.abort());
  }

  #deliver({ type, object }: WatchEvent<T>): ApiError | undefined {
    if (type === 'ERROR') return apiErrorFrom(object.code ?? 500, JSON.stringify(object));
    if (type === 'DELETED') this.handler.remove(object);
    else if (type !== 'BOOKMARK') this.handler.put(object);
    this.#position = object.metadata.resourceVersion;
    return undefined;
  }
}

/** Reports a selection's objects and their changes until `signal` aborts. It never rejects. */
export function watch<T extends KubeObject>(
  resource: Resource<T>,
  selection: Selection,
  handler: WatchHandler<T>,
  options: WatchOptions,
): Promise<void> {
  return new Watch(resource, selection, handler, options).run();
}

export interface Follower<T> {
  /** Undefined if the object doesn't exist. */
  seen(object: T | undefined): void;
  failed?(error: unknown): void;
}

/** Watches one object. A caller who may get it but not watch it, as client-go's roles go, polls. */
export function follow<T extends KubeObject>(
  resource: Resource<T>,
  name: string,
  follower: Follower<T>,
  options: WatchOptions,
): Promise<void> {
  const handler: WatchHandler<T> = {
    put: (object) => follower.seen(object),
    remove: () => follower.seen(undefined),
    listed(keys) {
      if (keys.size === 0) follower.seen(undefined);
    },
    failed: (error) => follower.failed?.(error),
  };
  return new Watch(resource, byName(name), handler, options).run(async () => {
    follower.seen(await resource.find(name, { signal: options.signal }));
    await sleep(POLL_MS, options.signal);
  });
}
