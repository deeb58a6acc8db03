// The only code in the server that deletes a pod. decision.ts decides; this reads and writes.
//
// Not guaranteed: Kubernetes cannot make a Pod's deletion conditional on another object. A renewal,
// or a Namespace's withdrawal of consent, that lands after the fresh read is too late.

import { hasStatus, isUnknownOutcome, messageOf } from '../../shared/kube/errors.js';
import { recordEvent } from '../../shared/kube/events.js';
import type { KubeObject } from '../../shared/kube/objects.js';
import { consentIn } from '../../shared/lease/consent.js';
import { formatDuration } from '../../shared/text/duration.js';
import type { Cache } from './cache.js';
import { decideReap, type Decision, type Reap } from './decision.js';
import { callIn, splitKey, type LeaderContext } from './leader-context.js';
import { recordPod, type PodRecord } from './records.js';
import type { Reconciler } from './work-queue.js';

function explain({ action, reason, limitMs }: Reap, name: string): string {
  const done = action === 'evict' ? 'Evicted' : 'Deleted';
  return reason === 'expired'
    ? `${done} because its Lease ${name} expired: it was not renewed for ${formatDuration(limitMs)}`
    : `${done} because it asks to be reaped and had no heartbeat for ${formatDuration(limitMs)}`;
}

export class Reaper implements Reconciler {
  /** By key, the UID of a pod that is dealt with, until its next heartbeat. */
  readonly #settled = new Map<string, string | undefined>();

  constructor(
    private readonly leader: LeaderContext,
    private readonly cache: Cache,
  ) {}

  dueInMs(key: string): number {
    const decision = this.#forecast(key);
    if (decision?.kind === 'reap' && this.#isSettled(key)) return Infinity;
    if (!decision || decision.kind === 'spare') {
      this.#settled.delete(key);
      return Infinity;
    }
    if (decision.kind === 'wait' && decision.why === 'not silent') this.#settled.delete(key);
    return decision.remainingMs;
  }

  /** How many pods would be reaped if they fell silent. */
  count(): number {
    let count = 0;
    for (const key of this.cache.keys()) {
      if ((this.#forecast(key)?.kind ?? 'spare') !== 'spare') count++;
    }
    return count;
  }

  async reconcile(key: string): Promise<void> {
    const { leader, cache } = this;
    const { client } = leader;
    const { namespace, name } = splitKey(key);
    const expected = this.#expectedPod(key);
    const known = cache.leases.get(key);
    if (!expected || !(await leader.proveWritable())) return;

    // 4. A fresh read. The Lease comes last, as it is the one that the delete cannot depend on.
    const pod = await client.pods(namespace).find(name, callIn(leader));
    if (!pod || pod.metadata.uid !== expected.uid || pod.metadata.deletionTimestamp) {
      this.#settled.set(key, expected.uid);
      return;
    }
    const record = recordPod(pod, cache.pods.get(key), client.now().monotonicMs);
    const home = record.consent
      ? undefined
      : await client.namespaces().get(namespace, callIn(leader));
    // The reply shows that the Lease was unchanged when we asked, not when the reply came.
    const asked = client.now();
    await cache.leases.reread(key, client.leases(namespace).find(name, callIn(leader)));
    // A Lease that has changed, or is gone, has only now begun to be observed.
    if (cache.leases.get(key) !== known) return;

    // Nothing is awaited between this judgement, which ends with condition 3, and the request.
    const facts = {
      pod: record,
      namespaceConsent: consentIn(home?.metadata.labels),
      lease: known,
      writableSinceMs: leader.writableSinceMs(),
    };
    const decision = decideReap(facts, leader.options, asked);
    if (decision.kind !== 'reap') return;
    const lagMs = client.now().monotonicMs - asked.monotonicMs - decision.remainingMs;
    if (!leader.options.dryRun && !(await this.#remove(pod, decision))) return;
    this.#settled.set(key, expected.uid);
    await this.#report(pod, decision, lagMs);
  }

  failed(key: string, error: unknown): void {
    const { namespace, name } = splitKey(key);
    const cause = hasStatus(error, 409) ? 'conflict' : hasStatus(error, 429) ? 'blocked' : 'error';
    this.leader.metrics.reapFailures.inc({ cause });
    this.leader.log.warn(
      { namespace, pod: name, cause, error: messageOf(error) },
      'could not reap a pod, and will judge it again',
    );
  }

  #isSettled(key: string): boolean {
    return this.#settled.has(key) && this.#settled.get(key) === this.#expectedPod(key)?.uid;
  }

  /** A pod without the label is not watched, so its Lease's owner stands in until it is read. */
  #expectedPod(key: string): PodRecord | undefined {
    const pod = this.cache.pods.get(key);
    const uid = this.cache.leases.get(key)?.backing.podUid;
    if (pod || uid === undefined) return pod;
    return { uid, consent: undefined, terminating: false, observedAtMs: Infinity };
  }

  #forecast(key: string): Decision | undefined {
    const { leader, cache } = this;
    const pod = this.#expectedPod(key);
    if (!pod) return undefined;
    const facts = {
      pod,
      namespaceConsent: cache.namespaceConsent(key),
      lease: cache.leases.get(key),
      writableSinceMs: leader.writableSinceMs(),
    };
    return decideReap(facts, leader.options, leader.client.now());
  }

  /** False if somebody else was first. The request carries the Pod's UID and resourceVersion. */
  async #remove(pod: KubeObject, { action }: Reap): Promise<boolean> {
    const { leader } = this;
    const { name, namespace, uid } = pod.metadata;
    const pods = leader.client.pods(namespace);
    const removal = { ...callIn(leader), gracePeriodSeconds: leader.options.gracePeriodSeconds };
    try {
      await (action === 'evict' ? pods.evict(pod, removal) : pods.delete(pod, removal));
      return true;
    } catch (error) {
      if (hasStatus(error, 404)) return false;
      if (!isUnknownOutcome(error) && !leader.signal.aborted) throw error;
      leader.log.warn(
        { namespace, pod: name, uid, error: messageOf(error) },
        'a request to remove a pod may have been applied',
      );
      const current = await pods.find(name, callIn(leader));
      if (current && current.metadata.uid === uid && !current.metadata.deletionTimestamp)
        throw error;
      return true;
    }
  }

  async #report({ metadata }: KubeObject, reap: Reap, lagMs: number): Promise<void> {
    const { client, log, metrics, options } = this.leader;
    const { action, reason } = reap;
    const { namespace, name, uid } = metadata;
    const fields = { namespace, pod: name, uid, action, reason, lagMs: Math.round(lagMs) };
    metrics.reaps.inc({ reason, action: options.dryRun ? 'dry-run' : action });
    metrics.reapLag.observe(lagMs / 1000);
    if (options.dryRun) return log.info(fields, 'would reap a pod, but this is a dry run');
    log.info(fields, 'reaped a pod');
    try {
      const about = { apiVersion: 'v1', kind: 'Pod', metadata };
      await recordEvent(client, about, 'Reaped', explain(reap, name));
    } catch (error) {
      log.warn({ namespace, pod: name, error: messageOf(error) }, 'could not record an Event');
    }
  }
}
