import { messageOf } from '../../shared/kube/errors.js';
import { Informer, type InformerOptions } from '../../shared/kube/informer.js';
import type { KubeObject } from '../../shared/kube/objects.js';
import type { Resource } from '../../shared/kube/resource.js';
import type { Problem } from '../../shared/reaping/report.js';
import { scopesOf, watchOptions, type Runtime } from '../runtime.js';

/** Anybody may write Leases of over a megabyte. A page of 500 usual objects is far smaller. */
const MAX_PAGE_BYTES = 4 * 2 ** 20;

interface Part<T extends KubeObject, V> {
  readonly informer: Informer<T, V>;
  readonly plural: string;
  lastError?: unknown;
}

/** One informer for the whole cluster, or one for each namespace of a server that is confined. */
export class MultiInformer<T extends KubeObject, V> {
  readonly #parts = new Map<string | undefined, Part<T, V>>();

  constructor(
    runtime: Runtime,
    define: (namespace: string | undefined) => InformerOptions<T, V> & { resource: Resource<T> },
    scopes = scopesOf(runtime.options),
  ) {
    for (const namespace of scopes) {
      const { resource, ...options } = define(namespace);
      resource.maxPageBytes = MAX_PAGE_BYTES;
      const { plural } = resource.type;
      const watching = watchOptions(runtime, plural, (error) => (part.lastError = error));
      const part: Part<T, V> = {
        informer: new Informer(resource, { ...watching, ...options }),
        plural,
      };
      this.#parts.set(namespace, part);
    }
  }

  /** The informer that covers a namespace. */
  in(namespace: string): Informer<T, V> | undefined {
    return (this.#parts.get(undefined) ?? this.#parts.get(namespace))?.informer;
  }

  get(key: string): V | undefined {
    return this.#for(key)?.get(key);
  }

  *keys(): Generator<string> {
    for (const { informer } of this.#parts.values()) yield* informer.keys();
  }

  forget(key: string): void {
    this.#for(key)?.forget(key);
  }

  reread(key: string, read: Promise<T | undefined>): Promise<T | undefined> {
    return this.#for(key)?.reread(key, read) ?? read;
  }

  /** Whether the cache covers this namespace, or else all of them. */
  isSynced(namespace: string | undefined): boolean {
    if (namespace !== undefined) return this.in(namespace)?.isSynced ?? false;
    return [...this.#parts.values()].every(({ informer }) => informer.isSynced);
  }

  /** Whether every part has been read, or has failed to be. */
  isSettled(): boolean {
    return [...this.#parts.values()].every(
      (part) => part.informer.isSynced || part.lastError !== undefined,
    );
  }

  *problems(): Generator<Problem> {
    for (const [namespace, part] of this.#parts) {
      if (part.informer.isSynced) part.lastError = undefined;
      if (part.lastError === undefined) continue;
      yield { namespace, text: `it cannot read ${part.plural}`, cause: messageOf(part.lastError) };
    }
  }

  /** Reads afresh wherever there is a cache. */
  async refresh(signal: AbortSignal): Promise<void> {
    const synced = [...this.#parts.values()].filter(({ informer }) => informer.isSynced);
    await Promise.all(synced.map(({ informer }) => informer.refresh({ signal })));
  }

  async run(signal: AbortSignal): Promise<void> {
    await Promise.all([...this.#parts.values()].map(({ informer }) => informer.run(signal)));
  }

  #for(key: string): Informer<T, V> | undefined {
    return this.#parts.get(undefined)?.informer ?? this.in(key.slice(0, key.indexOf('/')));
  }
}
