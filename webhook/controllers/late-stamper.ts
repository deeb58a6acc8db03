// Stamps the Leases that the webhook missed, where the pod has consented to being reaped.

import { isConflict, messageOf } from '../../shared/kube/errors.js';
import { backingOf, isKind, type Backing } from '../../shared/lease/kind.js';
import { renewedSinceCreation, type LeaseRecord } from '../../shared/reaping/records.js';
import { fenceAllowsStamp } from '../../shared/subjects/pod/rules/fence.js';
import { mayBackPod } from '../../shared/subjects/pod/rules/reaping.js';
import { isExempt, mayStamp, stamped } from '../../shared/subjects/pod/rules/stamp.js';
import { combineConsent, consentOf, forbidsStamp } from '../../shared/subjects/rules/consent.js';
import type { PodRecord } from '../../shared/subjects/rules/reaping.js';
import type { Cache } from '../cache/cache.js';
import { splitKey, type LeaderContext } from '../leader-context.js';
import type { Reconciler } from '../work-queue.js';

const FIRST_RECHECK_MS = 1000;
const MAX_RECHECK_MS = 60_000;

/** The last attempt to stamp a Lease. Most that stay unstamped have no pod, and are renewed for ever. */
interface Attempt {
  readonly lease: LeaseRecord;
  readonly pod: PodRecord | undefined;
  readonly count: number;
  readonly atMs: number;
  /** A client that drops the stamp is not fought: each write of ours costs it a conflict. */
  readonly written: boolean;
}

function isStamped(backing: Backing): boolean {
  return backing.labelled && backing.podUid !== undefined;
}

export class LateStamper implements Reconciler {
  readonly #attempts = new Map<string, Attempt>();

  constructor(
    private readonly leader: LeaderContext,
    private readonly cache: Cache,
    private readonly isFenced: () => boolean,
  ) {}

  dueInMs(key: string): number {
    const lease = this.cache.leases.get(key);
    if (!lease || isStamped(lease.backing) || !this.#isCandidate(key, lease)) return Infinity;
    const last = this.#lastAttempt(key);
    if (!last) return 0;
    if (last.written || (last.lease === lease && last.pod === this.cache.pods.get(key))) {
      return Infinity;
    }
    const pauseMs = Math.min(FIRST_RECHECK_MS * 2 ** last.count, MAX_RECHECK_MS);
    return last.atMs + pauseMs - this.leader.client.now().monotonicMs;
  }

  onWait(key: string): void {
    if (!this.#lastAttempt(key)) this.#attempts.delete(key);
  }

  async reconcile(key: string): Promise<void> {
    const lease = this.cache.leases.get(key);
    const pod = this.cache.pods.get(key);
    if (!lease) return;
    const count = (this.#lastAttempt(key)?.count ?? -1) + 1;
    const written = await this.#stamp(key, lease.uid);
    const atMs = this.leader.client.now().monotonicMs;
    this.#attempts.set(key, { lease, pod, count, atMs, written });
  }

  onError(key: string, error: unknown): void {
    if (isConflict(error)) return;
    const { namespace, name } = splitKey(key);
    this.leader.log.warn({ namespace, lease: name, error: messageOf(error) }, 'could not stamp');
  }

  /** Undefined if it was on an earlier Lease of this name. */
  #lastAttempt(key: string): Attempt | undefined {
    const last = this.#attempts.get(key);
    return last?.lease.uid === this.cache.leases.get(key)?.uid ? last : undefined;
  }

  #isCandidate(key: string, lease: LeaseRecord): boolean {
    const pod = this.cache.pods.get(key);
    const { namespace } = splitKey(key);
    return (
      combineConsent(pod?.consent, this.cache.namespaceConsent(namespace)) !== 'none' &&
      mayBackPod(lease, pod ?? { uid: lease.backing.podUid, consent: undefined }) &&
      (!this.isFenced() ||
        fenceAllowsStamp(lease.backing, this.cache.namespaces.get(namespace)?.labels)) &&
      !isExempt(namespace, this.leader.options.namespace)
    );
  }

  async #stamp(key: string, leaseUid: string | undefined): Promise<boolean> {
    const { client, call, log, metrics, options } = this.leader;
    const { namespace, name } = splitKey(key);
    const pod = await client.pods(namespace).find(name, call);
    if (!pod?.metadata.uid || pod.metadata.deletionTimestamp) return false;
    const { labels } = (await client.namespaces().get(namespace, call)).metadata;
    if (forbidsStamp(labels) || consentOf(pod.metadata, labels) === 'none') return false;
    const lease = await client.leases(namespace).find(name, call);
    if (!lease || lease.metadata.uid !== leaseUid) return false;
    if (isStamped(backingOf(lease))) return false;
    if (!mayStamp(lease, pod.metadata, labels, isKind(lease, 'member'))) return false;
    // An older Lease was the heartbeat of an earlier pod, and its silence says nothing of this one.
    if (!renewedSinceCreation(lease, pod)) return false;
    await client
      .leases(namespace)
      .save(stamped(lease, pod.metadata.uid, options.stampLabels), call);
    metrics.lateStamps.inc();
    log.info({ namespace, lease: name }, 'stamped a Lease that the webhook missed');
    return true;
  }
}
