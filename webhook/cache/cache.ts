import type { KubeObject } from '../../shared/kube/objects.js';
import { NODE_LEASE_NAMESPACE, POD_BACKED_LABEL, REAP_LABEL } from '../../shared/lease/labels.js';
import type { Lease } from '../../shared/lease/lease.js';
import { recordLease, recordPod, type LeaseRecord } from '../../shared/reaping/records.js';
import type { Problem } from '../../shared/reaping/report.js';
import {
  forbidsStamp,
  namespaceConsentIn,
  type NamespaceConsent,
} from '../../shared/subjects/rules/consent.js';
import type { PodRecord } from '../../shared/subjects/rules/reaping.js';
import { keysIn, NOT_NODE_LEASES, type LeaderContext } from '../leader-context.js';
import { MultiInformer } from './multi-informer.js';
import type { Namespaces } from './namespaces.js';
import { Pauses } from './pauses.js';

/** Whether the watch selects it. Only a fresh read finds any other, and a new list drops it again. */
export function isWatched({ metadata }: Lease): boolean {
  return !forbidsStamp(metadata.labels) && metadata.namespace !== NODE_LEASE_NAMESPACE;
}

/**
 * What the leader knows of Leases, of pods that carry the reap label, of Namespaces and of pauses.
 * It may be out of date at any moment: a watch can stall without a sign. A key is
 * `namespace/name`, of a Lease and of the Pod that shares its name.
 */
export class Cache {
  readonly leases: MultiInformer<Lease, LeaseRecord>;
  readonly pods: MultiInformer<KubeObject, PodRecord>;
  readonly pauses: Pauses;
  #refreshing: Promise<number> | undefined;

  constructor(
    private readonly leader: LeaderContext,
    readonly namespaces: Namespaces,
    /** `previous` is given if it is the Lease that changed. */
    onChange: (key: string, previous?: LeaseRecord) => void,
    onLifted: (namespace: string | undefined) => void,
  ) {
    const { client, options } = leader;
    this.pauses = new Pauses(leader, onLifted);
    // Not `pod-backed=true`: some clients drop the label, and the webhook may have missed one.
    this.leases = new MultiInformer<Lease, LeaseRecord>(leader, (namespace) => ({
      resource: client.leases(namespace),
      labelSelector: `${POD_BACKED_LABEL}!=false`,
      fieldSelector: NOT_NODE_LEASES,
      transform: (lease, previous, isEvent) => {
        const { monotonicMs, serverMs } = client.now();
        return recordLease(lease, previous, monotonicMs, serverMs, isEvent, options.maxSkewMs);
      },
      onChange: (key, lease, previous) => {
        if (!lease) this.restartGrace(key);
        onChange(key, previous);
      },
    }));
    this.pods = new MultiInformer<KubeObject, PodRecord>(leader, (namespace) => ({
      resource: client.pods(namespace),
      labelSelector: REAP_LABEL,
      transform: (pod, previous) => recordPod(pod, previous, client.clock.monotonicMs()),
      onChange: (key, pod) => {
        // A fresh read can find a Lease outside the watch, which will never report it gone.
        if (!pod && this.leases.get(key)?.backing.excluded) this.leases.forget(key);
        onChange(key);
      },
    }));
    namespaces.onChange = (name) => {
      for (const key of keysIn(name, this.keys())) onChange(key);
    };
  }

  /** A Lease of a pod's name has gone, or has changed outside our watch. */
  restartGrace(key: string): void {
    const pod = this.pods.get(key);
    if (pod) pod.observedAtMs = this.leader.client.clock.monotonicMs();
  }

  namespaceConsent(namespace: string): NamespaceConsent | undefined {
    return namespaceConsentIn(this.namespaces.get(namespace)?.labels);
  }

  /** Whether everything in this namespace, or else in all of them, has been listed. */
  isSynced(namespace: string | undefined): boolean {
    const parts = [this.leases, this.pods, this.namespaces.informer];
    return parts.every((part) => part.isSynced(namespace));
  }

  *problems(): Generator<Problem> {
    for (const part of [this.leases, this.pods, this.namespaces, this.pauses])
      yield* part.problems();
  }

  *keys(): Generator<string> {
    yield* this.leases.keys();
    for (const key of this.pods.keys()) if (!this.leases.get(key)) yield key;
  }

  /** Lists afresh. Callers at the same time share one list, so this resolves to when it began. */
  refresh(): Promise<number> {
    const { client, signal } = this.leader;
    const startMs = client.clock.monotonicMs();
    this.#refreshing ??= Promise.all([this.leases.refresh(signal), this.pods.refresh(signal)])
      .then(() => startMs)
      .finally(() => (this.#refreshing = undefined));
    return this.#refreshing;
  }

  async run(): Promise<void> {
    const { signal } = this.leader;
    await Promise.all([this.leases, this.pods, this.pauses].map((part) => part.run(signal)));
    this.namespaces.onChange = undefined;
  }
}
