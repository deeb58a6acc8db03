import type { KubeObject, Labels } from '../../shared/kube/objects.js';
import { POD_BACKED_LABEL, REAP_LABEL } from '../../shared/lease/labels.js';
import type { Problem } from '../../shared/reaping/report.js';
import { MultiInformer } from './multi-informer.js';
import type { Runtime } from '../runtime.js';

/** A Role can allow getting its own Namespace, but not watching it. */
const POLL_MS = 5000;
const KEYS = [REAP_LABEL, POD_BACKED_LABEL];

function ourLabels(
  { metadata: { labels = {} } }: KubeObject,
  previous: Labels | undefined,
): Labels {
  if (previous && KEYS.every((key) => previous[key] === labels[key])) return previous;
  return Object.fromEntries(Object.entries(labels).filter(([key]) => KEYS.includes(key)));
}

/** Our labels on every Namespace, as last seen. No deletion rests on this alone. */
export class Namespaces {
  readonly informer: MultiInformer<KubeObject, Labels>;
  /** Told whenever our labels on a Namespace change. */
  onChange: ((name: string) => void) | undefined;

  constructor(private readonly runtime: Runtime) {
    this.informer = new MultiInformer<KubeObject, Labels>(runtime, (name) => ({
      resource: runtime.client.namespaces(),
      ...(name !== undefined && { name, pollsOnly: true, resyncMs: POLL_MS }),
      transform: ourLabels,
      onChange: (key) => this.onChange?.(key.slice(1)),
    }));
  }

  labelsOf(name: string): Labels | undefined {
    return this.informer.in(name)?.get(`/${name}`);
  }

  *problems(): Generator<Problem> {
    yield* this.informer.problems();
    for (const namespace of this.runtime.options.namespaces ?? []) {
      if (this.informer.isSynced(namespace) && !this.labelsOf(namespace)) {
        yield { namespace, text: `namespace ${namespace} does not exist` };
      }
    }
  }
}
