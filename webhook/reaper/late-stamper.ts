// Stamps the Leases that the webhook missed, where the pod has consented to being reaped.

import { isConflict, messageOf } from '../../shared/kube/errors.js';
import { consentOf, forbidsStamp } from '../../shared/lease/consent.js';
import { claimOf, isExempt, mayBack, stamped, type Claim } from '../../shared/lease/stamp.js';
import type { Work } from './deadline-queue.js';
import type { Inventory } from './inventory.js';
import { mayBackPod } from './judge.js';
import { renewedSinceCreation, type LeaseRecord, type PodRecord } from './records.js';
import { callIn, splitKey, type Term } from './term.js';

const FIRST_RECHECK_MS = 1000;
const MAX_RECHECK_MS = 60_000;

/** The last look at a Lease. Most that stay unstamped have no pod, and are renewed for ever. */
interface Look {
  readonly lease: LeaseRecord;
  readonly pod: PodRecord | undefined;
  readonly count: number;
  readonly atMs: number;
  /** A client that drops the stamp is not fought: each write of ours costs it a conflict. */
  readonly written: boolean;
}

function isStamped(claim: Claim): boolean {
  return claim.labelled && claim.podUid !== undefined;
}

export class LateStamper implements Work {
  readonly #looks = new Map<string, Look>();

  constructor(
    private readonly term: Term,
    private readonly inventory: Inventory,
  ) {}

  dueInMs(key: string): number {
    const lease = this.inventory.lease(key);
    if (this.#looks.get(key)?.lease.uid !== lease?.uid) this.#looks.delete(key);
    if (!lease || isStamped(lease.claim) || !this.#isCandidate(key, lease)) return Infinity;
    const look = this.#looks.get(key);
    if (!look) return 0;
    if (look.written || (look.lease === lease && look.pod === this.inventory.pod(key))) {
      return Infinity;
    }
    const pauseMs = Math.min(FIRST_RECHECK_MS * 2 ** look.count, MAX_RECHECK_MS);
    return look.atMs + pauseMs - this.term.client.now().monotonicMs;
  }

  async attempt(key: string): Promise<void> {
    const [lease, pod] = [this.inventory.lease(key), this.inventory.pod(key)];
    if (!lease) return;
    const count = (this.#looks.get(key)?.count ?? -1) + 1;
    const written = await this.#stamp(key, lease.uid);
    const atMs = this.term.client.now().monotonicMs;
    this.#looks.set(key, { lease, pod, count, atMs, written });
  }

  failed(key: string, error: unknown): void {
    if (isConflict(error)) return;
    const { namespace, name } = splitKey(key);
    this.term.log.warn({ namespace, lease: name, error: messageOf(error) }, 'could not stamp');
  }

  #isCandidate(key: string, lease: LeaseRecord): boolean {
    const pod = this.inventory.pod(key);
    return (
      (pod?.consent ?? this.inventory.namespaceConsent(key) ?? 'none') !== 'none' &&
      mayBackPod(lease, pod ?? { uid: lease.claim.podUid, consent: undefined }) &&
      !isExempt(splitKey(key).namespace, this.term.options.namespace)
    );
  }

  async #stamp(key: string, leaseUid: string | undefined): Promise<boolean> {
    const { client, log, metrics, options } = this.term;
    const { namespace, name } = splitKey(key);
    const call = callIn(this.term);
    const pod = await client.pods(namespace).find(name, call);
    if (!pod?.metadata.uid || pod.metadata.deletionTimestamp) return false;
    const { labels } = (await client.namespaces().get(namespace, call)).metadata;
    if (forbidsStamp(labels) || consentOf(pod.metadata.labels, labels) === 'none') return false;
    const lease = await client.leases(namespace).find(name, call);
    if (!lease || lease.metadata.uid !== leaseUid) return false;
    const claim = claimOf(lease);
    if (isStamped(claim) || !mayBack(claim, pod.metadata)) return false;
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
