import { isDeepStrictEqual } from 'node:util';
import type { KubeObject, Metadata } from '../../shared/kube/objects.js';
import { ARMED_LABEL, POD_BACKED_LABEL, REAP_LABEL } from '../../shared/lease/labels.js';
import type { Problem } from '../../shared/reaping/report.js';
import { trimmedMark } from '../../shared/subjects/rules/keep-marks.js';
import { trimmedNote } from '../../shared/subjects/rules/note.js';
import type { Runtime } from '../runtime.js';
import { MultiInformer } from './multi-informer.js';

/** A Role can allow getting its own Namespace, but not watching it. */
const POLL_MS = 5000;
const KEYS = [REAP_LABEL, POD_BACKED_LABEL, ARMED_LABEL];

/** Returns `previous` itself if nothing that matters has changed. */
function trimmed({ metadata }: KubeObject, previous: Metadata | undefined): Metadata {
  const { name, uid, deletionTimestamp } = metadata;
  const ours = Object.entries(metadata.labels ?? {}).filter(([key]) => KEYS.includes(key));
  const annotations = { ...trimmedNote(metadata), ...trimmedMark(metadata) };
  const next = { name, uid, deletionTimestamp, labels: Object.fromEntries(ours), annotations };
  return previous && isDeepStrictEqual(previous, next) ? previous : next;
}

/** The identity of every Namespace, and our labels on it, as last seen. No deletion rests on this alone. */
export class Namespaces {
  readonly informer: MultiInformer<KubeObject, Metadata>;
  /** Told whenever that changes for a Namespace. */
  onChange: ((name: string) => void) | undefined;

  constructor(private readonly runtime: Runtime) {
    this.informer = new MultiInformer<KubeObject, Metadata>(runtime, (name) => ({
      resource: runtime.client.namespaces(),
      ...(name !== undefined && { name, pollsOnly: true, resyncMs: POLL_MS }),
      transform: trimmed,
      onChange: (key) => this.onChange?.(key.slice(1)),
    }));
  }

  get(name: string): Metadata | undefined {
    return this.informer.in(name)?.get(`/${name}`);
  }

  all(): Metadata[] {
    return [...this.informer.keys()].flatMap((key) => this.get(key.slice(1)) ?? []);
  }

  *problems(): Generator<Problem> {
    yield* this.informer.problems();
    for (const namespace of this.runtime.options.namespaces ?? []) {
      if (this.informer.isSynced(namespace) && !this.get(namespace)) {
        yield { namespace, text: 'one of its namespaces does not exist' };
      }
    }
  }
}
