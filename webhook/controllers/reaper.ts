// Gathers the facts, and acts on `decideReap` and the brake. removal.ts does the deleting.
//
// Not guaranteed: Kubernetes cannot make a Pod's deletion conditional on another object. A renewal,
// a pause, or a Namespace's withdrawal of consent, that lands after the fresh read is too late.

import { hasStatus, messageOf, type ApiError } from '../../shared/kube/errors.js';
import type { KubeObject } from '../../shared/kube/objects.js';
import { namespaceConsentIn } from '../../shared/reaping/consent.js';
import { EVENT_REASONS } from '../../shared/lease/labels.js';
import { blankLease } from '../../shared/lease/lease.js';
import {
  decideOwnerReap,
  decideReap,
  type ReapDecision,
  type ReapFacts,
  type Reap,
} from '../../shared/reaping/decision.js';
import { cadenceOf, recordPod, type PodRecord } from '../../shared/reaping/records.js';
import type { Lease } from '../../shared/lease/lease.js';
import { formatDuration } from '../../shared/text/duration.js';
import type { Now } from '../../shared/time/now.js';
import type { Brake } from './brake.js';
import { isOwnerKey, isWatched, leaseKeyOf, type Cache } from './cache.js';
import { callIn, splitKey, type LeaderContext } from './leader-context.js';
import { recordNow, type Notice, type Notices } from './notices.js';
import type { Pauses } from './pauses.js';
import { remove } from './removal.js';
import type { Reconciler } from './work-queue.js';

/** While the brake is in doubt, a pod is judged again this often. */
const DOUBT_MS = 1000;

const HOLDS = {
  paused: 'Reaping is paused, so it stays for now',
  braked: 'The brake is engaged, as many heartbeats fell silent together, so it stays for now',
};

/** For the log. */
function nounOf(key: string): 'pod' | 'lease' {
  return isOwnerKey(key) ? 'lease' : 'pod';
}

function because({ reason, limitMs }: Reap, key: string): string {
  const { name } = splitKey(key);
  if (isOwnerKey(key)) {
    return `with all that it owns, because it was not renewed for ${formatDuration(limitMs)}`;
  }
  return reason === 'expired'
    ? `because its Lease ${name} expired: it was not renewed for ${formatDuration(limitMs)}`
    : `because it asks to be reaped and had no heartbeat for ${formatDuration(limitMs)}`;
}

export interface ReaperParts {
  readonly cache: Cache;
  readonly pauses: Pauses;
  readonly brake: Brake;
  readonly notices: Notices;
}

export class Reaper implements Reconciler {
  /** By key, the UID of a pod that is dealt with, until its next heartbeat. */
  readonly #settled = new Map<string, string | undefined>();
  /** By key, when to ask the brake again (monotonic). */
  readonly #doubts = new Map<string, number>();
  /** The renewals that a fresh read found, where the watch should have brought them. */
  readonly #missedByWatch = new WeakSet<object>();
  /** The keys whose last removal was refused. */
  readonly refused = new Set<string>();

  constructor(
    private readonly leader: LeaderContext,
    private readonly parts: ReaperParts,
  ) {}

  dueInMs(key: string): number {
    const now = this.leader.client.now();
    const decision = this.#forecast(key, now);
    const isExposed = decision !== undefined && decision.kind !== 'spare';
    if (!isExposed || (decision.kind === 'wait' && decision.why === 'not silent')) this.#reset(key);
    const counts = isExposed && !this.#isSettled(key);
    const heartbeat = counts ? cadenceOf(this.parts.cache.leases.get(leaseKeyOf(key))) : undefined;
    this.parts.brake.track(splitKey(key).namespace, key, heartbeat);
    if (!counts) return Infinity;
    if (decision.kind === 'reap') {
      return Math.max(decision.remainingMs, (this.#doubts.get(key) ?? -Infinity) - now.monotonicMs);
    }
    if (decision.why === 'paused' || decision.why === 'braked') {
      this.refused.delete(key);
      const notice = this.#notice(key, EVENT_REASONS.held, HOLDS[decision.why], decision.why);
      this.parts.notices.post(key, notice);
    }
    return decision.remainingMs;
  }

  /** How many pods would be reaped if they fell silent. */
  count(): number {
    const now = this.leader.client.now();
    let count = 0;
    for (const key of this.parts.cache.keys()) {
      if (!isOwnerKey(key) && (this.#forecast(key, now)?.kind ?? 'spare') !== 'spare') count++;
    }
    return count;
  }

  async reconcile(key: string): Promise<void> {
    const { leader } = this;
    const { cache, pauses, brake } = this.parts;
    const { client } = leader;
    const { namespace, name } = splitKey(leaseKeyOf(key));
    const uid = this.#uidOf(key);
    const known = cache.leases.get(leaseKeyOf(key));
    // The brake is blind until the cache holds the other heartbeats.
    if (uid === undefined || !cache.isSynced(namespace) || !(await leader.proveWritable())) return;

    // 4. A fresh read. The pod comes first, as it is the only one that the delete can depend on.
    const pod = isOwnerKey(key)
      ? undefined
      : await client.pods(namespace).find(name, callIn(leader));
    if (!isOwnerKey(key) && (pod?.metadata.uid !== uid || pod.metadata.deletionTimestamp)) {
      this.#reset(key);
      this.#settled.set(key, uid);
      return;
    }
    const record = pod && recordPod(pod, cache.pods.get(key), client.now().monotonicMs);
    // The replies show how things stood when we asked, not when the replies came.
    const asked = client.now();
    const [home, lease] = await Promise.all([
      client.namespaces().get(namespace, callIn(leader)),
      this.#reread(leaseKeyOf(key)),
      pauses.reread(namespace),
    ]);
    // A Lease that has changed, or is gone, has only now begun to be observed.
    if (cache.leases.get(leaseKeyOf(key)) !== known) return;

    // Nothing is awaited between this judgement, which ends with condition 3, and the request.
    const namespaceConsent = namespaceConsentIn(home.metadata.labels);
    const decision = this.#decide({ ...this.#facts(key, asked), namespaceConsent }, record, asked);
    const doomed = pod ?? lease;
    if (decision.kind !== 'reap' || !doomed) return;
    const heartbeat = cadenceOf(known);
    if (known && heartbeat && this.#missedByWatch.has(known)) {
      // The watch may have missed the others' renewals too. The brake would take them for long dead.
      if ((await brake.refresh()) >= known.observedAtMs) this.#missedByWatch.delete(known);
      return;
    }
    if (heartbeat && !brake.allows(namespace, heartbeat, asked.monotonicMs)) {
      this.#doubts.set(key, client.clock.monotonicMs() + DOUBT_MS);
      return brake.consider(namespace, heartbeat);
    }
    const lagMs = client.now().monotonicMs - asked.monotonicMs - decision.remainingMs;
    await this.#reap(key, doomed, decision, lagMs);
  }

  failed(key: string, error: unknown): void {
    const { namespace, name } = splitKey(leaseKeyOf(key));
    const cause = hasStatus(error, 409) ? 'conflict' : hasStatus(error, 429) ? 'blocked' : 'error';
    this.leader.metrics.reapFailures.inc({ cause });
    this.leader.log.warn(
      { namespace, [nounOf(key)]: name, cause, error: messageOf(error) },
      `could not reap a ${nounOf(key)}, and will judge it again`,
    );
  }

  async #reread(key: string): Promise<Lease | undefined> {
    const { leases } = this.parts.cache;
    const { namespace, name } = splitKey(key);
    const known = leases.get(key);
    const read = this.leader.client.leases(namespace).find(name, callIn(this.leader));
    const lease = await leases.reread(key, read);
    const current = leases.get(key);
    if (lease && isWatched(lease) && current && current !== known) this.#missedByWatch.add(current);
    return lease;
  }

  #reset(key: string): void {
    this.#settled.delete(key);
    this.#doubts.delete(key);
    this.refused.delete(key);
    this.parts.notices.withdraw(key);
  }

  #isSettled(key: string): boolean {
    return this.#settled.has(key) && this.#settled.get(key) === this.#uidOf(key);
  }

  /** A pod without the label is not watched, so its Lease's owner stands in until it is read. */
  #expectedPod(key: string): PodRecord | undefined {
    const { cache } = this.parts;
    const pod = cache.pods.get(key);
    const uid = cache.leases.get(leaseKeyOf(key))?.backing.podUid;
    if (pod || uid === undefined) return pod;
    return { uid, consent: undefined, terminating: false, observedAtMs: Infinity };
  }

  #facts(key: string, now: Now): Omit<ReapFacts, 'pod'> {
    const { cache, pauses, brake } = this.parts;
    const { namespace } = splitKey(key);
    return {
      namespaceConsent: cache.namespaceConsent(namespace),
      lease: cache.leases.get(leaseKeyOf(key)),
      writableSinceMs: this.leader.writableSinceMs(),
      pausedUntilMs: pauses.in(namespace).untilMs,
      brakedUntilMs: brake.stateIn(namespace, now.monotonicMs).brakedUntilMs,
    };
  }

  #forecast(key: string, now: Now): ReapDecision | undefined {
    const pod = isOwnerKey(key) ? undefined : this.#expectedPod(key);
    return pod || isOwnerKey(key) ? this.#decide(this.#facts(key, now), pod, now) : undefined;
  }

  /** With no pod, the Lease itself is judged. */
  #decide(facts: Omit<ReapFacts, 'pod'>, pod: PodRecord | undefined, now: Now): ReapDecision {
    const { options } = this.leader;
    return pod ? decideReap({ ...facts, pod }, options, now) : decideOwnerReap(facts, options, now);
  }

  /** Of what would be deleted. */
  #uidOf(key: string): string | undefined {
    return (isOwnerKey(key) ? this.parts.cache.leases.get(leaseKeyOf(key)) : this.#expectedPod(key))
      ?.uid;
  }

  /** An episode is one silence of one pod. */
  #notice(key: string, reason: string, message: string, variant = ''): Notice {
    const metadata = { ...splitKey(leaseKeyOf(key)), uid: this.#uidOf(key) };
    const episode = `${this.parts.cache.leases.get(leaseKeyOf(key))?.fingerprint}|${variant}`;
    const type = isOwnerKey(key) ? blankLease('', '') : { apiVersion: 'v1', kind: 'Pod' };
    return { about: { ...type, metadata }, reason, message, episode };
  }

  async #reap(key: string, object: KubeObject, reap: Reap, lagMs: number): Promise<void> {
    const { leader } = this;
    const { log, metrics, options } = leader;
    const { action, reason } = reap;
    const { namespace, name, uid } = object.metadata;
    const done = action === 'evict' ? 'Evicted' : 'Deleted';
    // Made now, since the cache forgets a pod that is gone.
    const notice = this.#notice(key, EVENT_REASONS.reaped, `${done} ${because(reap, key)}`);
    const removal = options.dryRun ? undefined : await remove(leader, nounOf(key), object, action);
    if (removal?.kind === 'refused') return this.#noteRefusal(key, action, removal.error);
    this.#reset(key);
    if (removal?.kind === 'gone') return;
    this.#settled.set(key, uid);
    const fields = {
      namespace,
      [nounOf(key)]: name,
      uid,
      action,
      reason,
      lagMs: Math.round(lagMs),
    };
    metrics.reaps.inc({ reason, action: options.dryRun ? 'dry-run' : action });
    metrics.reapLag.observe(lagMs / 1000);
    if (removal) {
      log.info(fields, `reaped a ${nounOf(key)}`);
      return recordNow(leader, notice);
    }
    log.info(fields, `would reap a ${nounOf(key)}, but this is a dry run`);
    const message = `The reaper is in a dry run. It would be ${done.toLowerCase()} ${because(reap, key)}`;
    this.parts.notices.post(key, { ...notice, reason: EVENT_REASONS.dryRun, message });
  }

  #noteRefusal(key: string, action: Reap['action'], error: ApiError): void {
    const { log, metrics } = this.leader;
    const { namespace, name } = splitKey(leaseKeyOf(key));
    const isBlocked = error.status === 429 || error.message.includes('PodDisruptionBudget');
    const cause = isBlocked ? 'blocked' : 'error';
    metrics.reapFailures.inc({ cause });
    this.refused.add(key);
    const message = `The reaper's request to ${action} it was refused: ${error.message}`;
    const notice = this.#notice(key, EVENT_REASONS.refused, message, String(error.status));
    if (!this.parts.notices.post(key, notice)) return;
    log.warn(
      { namespace, [nounOf(key)]: name, action, cause, error: error.message },
      `a request to remove a ${nounOf(key)} was refused, and will be tried again`,
    );
  }
}
