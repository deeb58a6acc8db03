// What the leader knows of Leases, of pods that carry the reap label, and of Namespaces.
// It may be out of date at any moment: a watch can stall without a sign.

import { watch } from '../../shared/kube/informer.js';
import { keyOf, type KubeObject } from '../../shared/kube/objects.js';
import { consentIn, forbidsStamp, type Consent } from '../../shared/lease/consent.js';
import { POD_BACKED_LABEL, REAP_LABEL } from '../../shared/lease/labels.js';
import type { Lease } from '../../shared/lease/lease.js';
import type { Namespaces } from '../namespaces.js';
import { watchFailed, watchOptions } from '../runtime.js';
import { NODE_LEASE_NAMESPACE, NOT_NODE_LEASES, type LeaderContext } from './leader-context.js';
import { recordLease, recordPod, type LeaseRecord, type PodRecord } from './records.js';

export class Cache {
  readonly #leases = new Map<string, LeaseRecord>();
  readonly #pods = new Map<string, PodRecord>();
  /** Leases that a fresh read found outside the watch, which will never report them gone. */
  readonly #unwatched = new Set<string>();

  /** A key is `namespace/name`, of a Lease and of the Pod that shares its name. */
  constructor(
    private readonly leader: LeaderContext,
    private readonly namespaces: Namespaces,
    private readonly changed: (key: string) => void,
  ) {}

  lease(key: string): LeaseRecord | undefined {
    return this.#leases.get(key);
  }

  /** Undefined for a pod without the reap label, too. */
  pod(key: string): PodRecord | undefined {
    return this.#pods.get(key);
  }

  namespaceConsent(key: string): Consent | undefined {
    return consentIn(this.namespaces.get(key.slice(0, key.indexOf('/')))?.metadata.labels);
  }

  *keys(): Generator<string> {
    yield* this.#leases.keys();
    for (const key of this.#pods.keys()) if (!this.#leases.has(key)) yield key;
  }

  /** Takes in a fresh read, so that observation goes on while the watch is stalled. */
  noteLease(key: string, lease: Lease | undefined): void {
    if (!lease) return this.#dropLease(key);
    this.#putLease(lease);
    const { labels, namespace } = lease.metadata;
    if (forbidsStamp(labels) || namespace === NODE_LEASE_NAMESPACE) this.#unwatched.add(key);
  }

  async run(): Promise<void> {
    const { leader } = this;
    this.namespaces.onChange((name) => {
      for (const key of this.keys()) if (key.startsWith(`${name}/`)) this.changed(key);
    }, leader.signal);
    await Promise.all([
      // Not `pod-backed=true`: some clients drop the label, and the webhook may have missed one.
      watch(
        leader.client.leases(undefined),
        { labelSelector: `${POD_BACKED_LABEL}!=false`, fieldSelector: NOT_NODE_LEASES },
        {
          put: (lease) => this.#putLease(lease),
          remove: (lease) => this.#dropLease(keyOf(lease)),
          listed: (keys) => {
            for (const key of this.#leases.keys()) if (!keys.has(key)) this.#dropLease(key);
          },
          failed: watchFailed(leader, 'leases'),
        },
        watchOptions(leader, leader.signal),
      ),
      watch(
        leader.client.pods(undefined),
        { labelSelector: REAP_LABEL },
        {
          put: (pod) => this.#putPod(pod),
          remove: (pod) => this.#dropPod(keyOf(pod)),
          listed: (keys) => {
            for (const key of this.#pods.keys()) if (!keys.has(key)) this.#dropPod(key);
          },
          failed: watchFailed(leader, 'pods'),
        },
        watchOptions(leader, leader.signal),
      ),
    ]);
  }

  #nowMs(): number {
    return this.leader.client.transport.clock.monotonicMs();
  }

  #putLease(lease: Lease): void {
    const key = keyOf(lease);
    const previous = this.#leases.get(key);
    const record = recordLease(lease, previous, this.#nowMs());
    this.#unwatched.delete(key);
    if (record === previous) return;
    this.#leases.set(key, record);
    this.changed(key);
  }

  #dropLease(key: string): void {
    this.#unwatched.delete(key);
    if (!this.#leases.delete(key)) return;
    const pod = this.#pods.get(key);
    if (pod) this.#pods.set(key, { ...pod, observedAtMs: this.#nowMs() });
    this.changed(key);
  }

  #putPod(pod: KubeObject): void {
    const key = keyOf(pod);
    const previous = this.#pods.get(key);
    const record = recordPod(pod, previous, this.#nowMs());
    if (record === previous) return;
    this.#pods.set(key, record);
    this.changed(key);
  }

  #dropPod(key: string): void {
    if (this.#unwatched.delete(key)) this.#leases.delete(key);
    if (this.#pods.delete(key)) this.changed(key);
  }
}
