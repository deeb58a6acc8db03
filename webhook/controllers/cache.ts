import type { KubeObject } from '../../shared/kube/objects.js';
import {
  forbidsStamp,
  namespaceConsentIn,
  type NamespaceConsent,
} from '../../shared/reaping/consent.js';
import { NODE_LEASE_NAMESPACE, POD_BACKED_LABEL, REAP_LABEL } from '../../shared/lease/labels.js';
import type { Lease } from '../../shared/lease/lease.js';
import type { Problem } from '../../shared/reaping/report.js';
import {
  recordLease,
  recordPod,
  type LeaseRecord,
  type PodRecord,
} from '../../shared/reaping/records.js';
import { MultiInformer } from '../multi-informer.js';
import type { Namespaces } from '../namespaces.js';
import { keysIn, NOT_NODE_LEASES, type LeaderContext } from './leader-context.js';

/** A Lease that owns objects has a second key, since a pod of its name is judged apart from it. */
const OWNER_SUFFIX = '/owner';

export function isOwnerKey(key: string): boolean {
  return key.endsWith(OWNER_SUFFIX) && key.indexOf('/') < key.length - OWNER_SUFFIX.length;
}

export function leaseKeyOf(key: string): string {
  return isOwnerKey(key) ? key.slice(0, -OWNER_SUFFIX.length) : key;
}

/** Whether the watch selects it. Only a fresh read finds any other, and a new list drops it again. */
export function isWatched({ metadata }: Lease): boolean {
  return !forbidsStamp(metadata.labels) && metadata.namespace !== NODE_LEASE_NAMESPACE;
}

/**
 * What the leader knows of Leases, of pods that carry the reap label, and of Namespaces. It may be
 * out of date at any moment: a watch can stall without a sign. A key is `namespace/name`, of a Lease
 * and of the Pod that shares its name.
 */
export class Cache {
  readonly leases: MultiInformer<Lease, LeaseRecord>;
  readonly pods: MultiInformer<KubeObject, PodRecord>;

  constructor(
    leader: LeaderContext,
    private readonly namespaces: Namespaces,
    onChange: (key: string) => void,
  ) {
    const { client } = leader;
    // Not `pod-backed=true`: some clients drop the label, and the webhook may have missed one.
    this.leases = new MultiInformer<Lease, LeaseRecord>(leader, (namespace) => ({
      resource: client.leases(namespace),
      labelSelector: `${POD_BACKED_LABEL}!=false`,
      fieldSelector: NOT_NODE_LEASES,
      transform: (lease, previous, isEvent) => {
        const { monotonicMs, serverMs } = client.now();
        const lastWrite = leader.timeline.periodOf(lease);
        return recordLease(lease, previous, monotonicMs, serverMs, { lastWrite, isEvent });
      },
      onChange: (key, lease, previous) => {
        if (lease?.isOwner || previous?.isOwner) onChange(key + OWNER_SUFFIX);
        const pod = this.pods.get(key);
        if (pod && !lease) pod.observedAtMs = client.clock.monotonicMs();
        onChange(key);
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

  namespaceConsent(namespace: string): NamespaceConsent | undefined {
    return namespaceConsentIn(this.namespaces.labelsOf(namespace));
  }

  /** Whether everything in this namespace, or else in all of them, has been listed. */
  isSynced(namespace: string | undefined): boolean {
    const parts = [this.leases, this.pods, this.namespaces.informer];
    return parts.every((part) => part.isSynced(namespace));
  }

  *problems(): Generator<Problem> {
    yield* this.leases.problems();
    yield* this.pods.problems();
  }

  *keys(): Generator<string> {
    for (const key of this.leases.keys()) {
      yield key;
      if (this.leases.get(key)?.isOwner) yield key + OWNER_SUFFIX;
    }
    for (const key of this.pods.keys()) if (!this.leases.get(key)) yield key;
  }

  async run(signal: AbortSignal): Promise<void> {
    await Promise.all([this.leases.run(signal), this.pods.run(signal)]);
    this.namespaces.onChange = undefined;
  }
}
