import { Informer } from '../shared/kube/informer.js';
import type { KubeObject, Labels } from '../shared/kube/objects.js';
import { POD_BACKED_LABEL, REAP_LABEL } from '../shared/lease/labels.js';
import { watchOptions, type Runtime } from './runtime.js';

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
  readonly informer: Informer<KubeObject, Labels>;
  /** Told whenever our labels on a Namespace change. */
  onChange: ((name: string) => void) | undefined;

  constructor(runtime: Runtime) {
    this.informer = new Informer(runtime.client.namespaces(), {
      ...watchOptions(runtime, 'namespaces'),
      transform: ourLabels,
      onChange: (key) => this.onChange?.(key.slice(1)),
    });
  }

  labelsOf(name: string): Labels | undefined {
    return this.informer.get(`/${name}`);
  }
}
