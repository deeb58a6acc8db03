import { watch } from '../shared/kube/informer.js';
import { keyOf, type KubeObject } from '../shared/kube/objects.js';
import { POD_BACKED_LABEL, REAP_LABEL } from '../shared/lease/labels.js';
import { watchFailed, watchOptions, type Runtime } from './runtime.js';

/** Our labels on every Namespace, as of the last watch event. No deletion rests on this alone. */
export class Namespaces {
  readonly #known = new Map<string, KubeObject>();
  readonly #listeners = new Set<(name: string) => void>();

  get(name: string): KubeObject | undefined {
    return this.#known.get(name);
  }

  /** Calls `listener` whenever our labels on a Namespace change, until `signal` aborts. */
  onChange(listener: (name: string) => void, signal: AbortSignal): void {
    this.#listeners.add(listener);
    signal.addEventListener('abort', () => this.#listeners.delete(listener));
  }

  run(runtime: Runtime, signal: AbortSignal): Promise<void> {
    return watch(
      runtime.client.namespaces(),
      {},
      {
        put: (namespace) => this.#put(namespace),
        remove: ({ metadata }) => this.#known.delete(metadata.name),
        listed: (keys) => {
          for (const [name, namespace] of this.#known) {
            if (!keys.has(keyOf(namespace))) this.#known.delete(name);
          }
        },
        failed: watchFailed(runtime, 'namespaces'),
      },
      watchOptions(runtime, signal),
    );
  }

  #put({ metadata: { name, labels = {} } }: KubeObject): void {
    const keys = [REAP_LABEL, POD_BACKED_LABEL];
    const before = this.get(name)?.metadata.labels;
    const ours = Object.fromEntries(Object.entries(labels).filter(([key]) => keys.includes(key)));
    this.#known.set(name, { metadata: { name, labels: ours } });
    if (keys.every((key) => before?.[key] === ours[key])) return;
    for (const listener of this.#listeners) listener(name);
  }
}
