// The only code in the server that deletes a pod. judge.ts decides; this reads and writes.
//
// Not guaranteed: Kubernetes cannot make a Pod's deletion conditional on another object. A renewal,
// or a Namespace's withdrawal of consent, that lands after the fresh read is too late.

import { hasStatus, isUnknownOutcome, messageOf } from '../../shared/kube/errors.js';
import { recordEvent } from '../../shared/kube/events.js';
import { consentIn } from '../../shared/lease/consent.js';
import { formatDuration } from '../../shared/lease/duration.js';
import type { KubeObject } from '../../shared/lease/objects.js';
import type { Work } from './deadline-queue.js';
import type { Inventory } from './inventory.js';
import { judge, type Sentence, type Verdict } from './judge.js';
import { recordPod, type PodRecord } from './records.js';
import { callIn, splitKey, type Term } from './term.js';

function explain({ action, reason, limitMs }: Sentence, name: string): string {
  const done = action === 'evict' ? 'Evicted' : 'Deleted';
  return reason === 'expired'
    ? `${done} because its Lease ${name} expired: it was not renewed for ${formatDuration(limitMs)}`
    : `${done} because it asks to be reaped and had no heartbeat for ${formatDuration(limitMs)}`;
}

export class Reaper implements Work {
  /** By key, the UID of a pod that is dealt with, until its next heartbeat. */
  readonly #settled = new Map<string, string | undefined>();

  constructor(
    private readonly term: Term,
    private readonly inventory: Inventory,
  ) {}

  dueInMs(key: string): number {
    const verdict = this.#forecast(key);
    if (verdict?.kind === 'reap' && this.#isSettled(key)) return Infinity;
    if (!verdict || verdict.kind === 'spare') {
      this.#settled.delete(key);
      return Infinity;
    }
    if (verdict.kind === 'wait' && verdict.why === 'not silent') this.#settled.delete(key);
    return verdict.remainingMs;
  }

  /** How many pods would be reaped if they fell silent. */
  count(): number {
    let count = 0;
    for (const key of this.inventory.keys()) {
      if ((this.#forecast(key)?.kind ?? 'spare') !== 'spare') count++;
    }
    return count;
  }

  async attempt(key: string): Promise<void> {
    const { term, inventory } = this;
    const { client } = term;
    const { namespace, name } = splitKey(key);
    const expected = this.#expectedPod(key);
    const known = inventory.lease(key);
    if (!expected || !(await term.proveWritable())) return;

    // 4. A fresh read. The Lease comes last, as it is the one that the delete cannot depend on.
    const pod = await client.pods(namespace).find(name, callIn(term));
    if (!pod || pod.metadata.uid !== expected.uid || pod.metadata.deletionTimestamp) {
      this.#settled.set(key, expected.uid);
      return;
    }
    const record = recordPod(pod, inventory.pod(key), client.now().monotonicMs);
    const home = record.consent
      ? undefined
      : await client.namespaces().get(namespace, callIn(term));
    // The reply shows that the Lease was unchanged when we asked, not when the reply came.
    const asked = client.now();
    const lease = await client.leases(namespace).find(name, callIn(term));
    if (inventory.lease(key) !== known) return;
    inventory.noteLease(key, lease);
    // A Lease that is new to us, or gone, has only now begun to be observed.
    if (inventory.lease(key) !== known) return;

    // Nothing is awaited between this judgement, which ends with condition 3, and the request.
    const facts = {
      pod: record,
      namespaceConsent: consentIn(home?.metadata.labels),
      lease: known,
      writableSinceMs: term.writableSinceMs(),
    };
    const verdict = judge(facts, term.options, asked);
    if (verdict.kind !== 'reap') return;
    const lagMs = client.now().monotonicMs - asked.monotonicMs - verdict.remainingMs;
    if (!term.options.dryRun && !(await this.#remove(pod, verdict))) return;
    this.#settled.set(key, expected.uid);
    await this.#report(pod, verdict, lagMs);
  }

  failed(key: string, error: unknown): void {
    const { namespace, name } = splitKey(key);
    const cause = hasStatus(error, 409) ? 'conflict' : hasStatus(error, 429) ? 'blocked' : 'error';
    this.term.metrics.reapFailures.inc({ cause });
    this.term.log.warn(
      { namespace, pod: name, cause, error: messageOf(error) },
      'could not reap a pod, and will judge it again',
    );
  }

  #isSettled(key: string): boolean {
    return this.#settled.has(key) && this.#settled.get(key) === this.#expectedPod(key)?.uid;
  }

  /** A pod without the label is not watched, so its Lease's owner stands in until it is read. */
  #expectedPod(key: string): PodRecord | undefined {
    const pod = this.inventory.pod(key);
    const uid = this.inventory.lease(key)?.claim.podUid;
    if (pod || uid === undefined) return pod;
    return { uid, consent: undefined, terminating: false, sinceMs: Infinity };
  }

  #forecast(key: string): Verdict | undefined {
    const { term, inventory } = this;
    const pod = this.#expectedPod(key);
    if (!pod) return undefined;
    const facts = {
      pod,
      namespaceConsent: inventory.namespaceConsent(key),
      lease: inventory.lease(key),
      writableSinceMs: term.writableSinceMs(),
    };
    return judge(facts, term.options, term.client.now());
  }

  /** False if somebody else was first. The request carries the Pod's UID and resourceVersion. */
  async #remove(pod: KubeObject, { action }: Sentence): Promise<boolean> {
    const { term } = this;
    const { name, namespace, uid } = pod.metadata;
    const pods = term.client.pods(namespace);
    const removal = { ...callIn(term), gracePeriodSeconds: term.options.gracePeriodSeconds };
    try {
      await (action === 'evict' ? pods.evict(pod, removal) : pods.delete(pod, removal));
      return true;
    } catch (error) {
      if (hasStatus(error, 404)) return false;
      if (!isUnknownOutcome(error) && !term.signal.aborted) throw error;
      term.log.warn(
        { namespace, pod: name, uid, error: messageOf(error) },
        'a request to remove a pod may have been applied',
      );
      const current = await pods.find(name, callIn(term));
      if (current && current.metadata.uid === uid && !current.metadata.deletionTimestamp)
        throw error;
      return true;
    }
  }

  async #report({ metadata }: KubeObject, sentence: Sentence, lagMs: number): Promise<void> {
    const { client, log, metrics, options } = this.term;
    const { action, reason } = sentence;
    const { namespace, name, uid } = metadata;
    const fields = { namespace, pod: name, uid, action, reason, lagMs: Math.round(lagMs) };
    metrics.reaps.inc({ reason, action: options.dryRun ? 'dry-run' : action });
    metrics.reapLag.observe(lagMs / 1000);
    if (options.dryRun) return log.info(fields, 'would reap a pod, but this is a dry run');
    log.info(fields, 'reaped a pod');
    try {
      const about = { apiVersion: 'v1', kind: 'Pod', metadata };
      await recordEvent(client, about, 'Reaped', explain(sentence, name));
    } catch (error) {
      log.warn({ namespace, pod: name, error: messageOf(error) }, 'could not record an Event');
    }
  }
}
