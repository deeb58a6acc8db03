import { Informer } from '../../shared/kube/informer.js';
import type { KubeObject } from '../../shared/kube/objects.js';
import { consentIn, type Consent } from '../../shared/lease/consent.js';
import { POD_BACKED_LABEL, REAP_LABEL } from '../../shared/lease/labels.js';
import type { Lease } from '../../shared/lease/lease.js';
import type { Namespaces } from '../namespaces.js';
import { watchOptions } from '../runtime.js';
import { NOT_NODE_LEASES, splitKey, type LeaderContext } from './leader-context.js';
import { recordLease, recordPod, type LeaseRecord, type PodRecord } from './records.js';

/**
 * What the leader knows of Leases, of pods that carry the reap label, and of Namespaces. It may be
 * out of date at any moment: a watch can stall without a sign. A key is `namespace/name`, of a Lease
 * and of the Pod that shares its name.
 */
export class Cache {
  readonly leases: Informer<Lease, LeaseRecord>;
  readonly pods: Informer<KubeObject, PodRecord>;

  constructor(
    leader: LeaderContext,
    private readonly namespaces: Namespaces,
    onChange: (key: string) => void,
  ) {
    const { client } = leader;
    // Not `pod-backed=true`: some clients drop the label, and the webhook may have missed one.
    this.leases = new Informer(client.leases(undefined), {
      ...watchOptions(leader, 'leases'),
      labelSelector: `${POD_BACKED_LABEL}!=false`,
      fieldSelector: NOT_NODE_LEASES,
      transform: (lease, previous) => recordLease(lease, previous, client.clock.monotonicMs()),
      onChange: (key, lease) => {
        const pod = this.pods.get(key);
        if (pod && !lease) pod.observedAtMs = client.clock.monotonicMs();
        onChange(key);
      },
    });
    this.pods = new Informer(client.pods(undefined), {
      ...watchOptions(leader, 'pods'),
      labelSelector: REAP_LABEL,
      transform: (pod, previous) => recordPod(pod, previous, client.clock.monotonicMs()),
      onChange: (key, pod) => {
        // A fresh read can find a Lease outside the watch, which will never report it gone.
        if (!pod && this.leases.get(key)?.backing.excluded) this.leases.forget(key);
        onChange(key);
      },
    });
    namespaces.onChange = (name) => {
      for (const key of this.keys()) if (key.startsWith(`${name}/`)) onChange(key);
    };
  }

  namespaceConsent(key: string): Consent | undefined {
    return consentIn(this.namespaces.labelsOf(splitKey(key).namespace));
  }

  *keys(): Generator<string> {
    yield* this.leases.keys();
    for (const key of this.pods.keys()) if (!this.leases.get(key)) yield key;
  }

  async run(signal: AbortSignal): Promise<void> {
    await Promise.all([this.leases.run(signal), this.pods.run(signal)]);
    this.namespaces.onChange = undefined;
  }
}
