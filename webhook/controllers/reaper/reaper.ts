// Acts on `decideReap` and the brake, after a fresh read. removal.ts does the deleting.
//
// Not guaranteed: Kubernetes cannot make a deletion conditional on another object. A renewal, a
// pause, or a Namespace's withdrawal of consent for a pod, that lands after the fresh read is too late.

import { hasStatus, messageOf, type ApiError } from '../../../shared/kube/errors.js';
import { withMetadata, type KubeObject } from '../../../shared/kube/objects.js';
import { EVENT_REASONS, LEADER_LEASE } from '../../../shared/lease/labels.js';
import { blankLease, type Lease } from '../../../shared/lease/lease.js';
import type { Reap } from '../../../shared/reaping/decision.js';
import { cadenceOf } from '../../../shared/reaping/records.js';
import { withReason } from '../../../shared/store/deletion-event.js';
import { describeDependents } from '../../../shared/subjects/owner/rules/dependent-names.js';
import type { Now } from '../../../shared/time/now.js';
import { isWatched, type Cache } from '../../cache/cache.js';
import { splitKey, type LeaderContext } from '../../leader-context.js';
import { Notices, recordNow, type Notice } from '../../notices.js';
import { WorkQueue, type Reconciler } from '../../work-queue.js';
import { TICK_MS, type Brake } from './brake.js';
import { msUntilWarning } from './expiries.js';
import { locateTarget, remove } from './removal.js';
import { idOf, type FreshFacts, type ReapTarget, type Targets } from './targets.js';
import {
  DELAYS,
  describeCause,
  describeRefusal,
  describeWarning,
  HAS_SERVER,
  logFieldsOf,
} from './wording.js';

interface FreshRead extends FreshFacts {
  readonly lease: Lease | undefined;
  /** The Namespace that would be deleted has a leader's Lease in it, maybe of another install. */
  readonly hasServer: boolean;
  /** The replies show how things stood when we asked, not when they came. */
  readonly asked: Now;
}

export class Reaper implements Reconciler<ReapTarget> {
  readonly queue: WorkQueue<ReapTarget>;
  readonly notices: Notices;
  /** By id, the targets whose last removal was refused, with what the API server said. */
  readonly refused = new Map<string, string>();
  /** The renewals that a fresh read found, where the watch should have brought them. */
  readonly #missedByWatch = new WeakSet<object>();

  constructor(
    private readonly leader: LeaderContext,
    private readonly cache: Cache,
    private readonly brake: Brake,
    private readonly targets: Targets,
  ) {
    const { client, options, signal } = leader;
    this.queue = new WorkQueue(this, options.maxReapsPerSecond, client.clock, signal, idOf);
    this.notices = new Notices(leader);
  }

  dueInMs(target: ReapTarget): number {
    const now = this.leader.client.now();
    const decision = this.targets.decide(target, now);
    if (decision.kind === 'spare' || this.targets.isSettled(target)) return Infinity;
    if (this.brake.isWaiting(idOf(target))) return TICK_MS;
    // Its one alarm rings first for the warning, which `onWait` gives.
    const silence = this.targets.announcedSilence(target, now);
    const warningMs = silence ? msUntilWarning(silence) : 0;
    return warningMs > 0 ? warningMs : decision.remainingMs;
  }

  /** Keeps the Event that says that a target goes soon, or why it stays, for as long as that is true. */
  onWait(target: ReapTarget): void {
    const decision = this.targets.decide(target, this.leader.client.now());
    if (this.targets.isSettled(target)) return;
    const id = idOf(target);
    if (decision.kind === 'reap') {
      if (this.brake.isWaiting(id)) this.#post(target, EVENT_REASONS.waiting, DELAYS.waiting, '');
      return;
    }
    const { kind, why } = decision;
    if (kind === 'spare') return this.#reset(target);
    if (why === 'not silent') return this.#warnIfSoon(target);
    this.brake.endWait(id);
    if (why === 'grace') return;
    this.refused.delete(id);
    this.#post(target, EVENT_REASONS.held, DELAYS[why], why);
  }

  async reconcile(target: ReapTarget): Promise<void> {
    const { leader, cache, targets, brake } = this;
    const { namespace } = splitKey(target.key);
    const known = cache.leases.get(target.key);
    // The brake is blind until the cache has the other heartbeats.
    if (!cache.isSynced(namespace) || !(await leader.proveWritable())) return;
    const fresh = await this.#readAfresh(target);
    // A Lease that has changed, or is gone, has only now begun to be observed.
    if (!fresh || cache.leases.get(target.key) !== known) return;

    // Nothing is awaited between this judgement, which ends with condition 3, and the request.
    const askedMs = fresh.asked.monotonicMs;
    const decision = targets.decide(target, fresh.asked, fresh);
    // No watch shows the keep mark of a pod that has no label, so it would be read again and again.
    if (
      decision.kind === 'spare' &&
      target.kind === 'pod' &&
      decision.why === 'kept' &&
      !cache.pods.get(target.key)
    )
      targets.settle(target, targets.episodeOf(target));
    if (decision.kind !== 'reap') return;
    if (fresh.hasServer)
      return void this.#post(target, EVENT_REASONS.refused, HAS_SERVER, 'server');
    const cadence = cadenceOf(known);
    if (known && cadence && this.#missedByWatch.has(known)) {
      // The watch may have missed the others' renewals too. The brake would take them for long dead.
      if ((await cache.refresh()) >= known.observedAtMs) this.#missedByWatch.delete(known);
      return;
    }
    const sinceMs = askedMs + decision.remainingMs;
    const wake = (): void => this.queue.enqueue(target);
    if (cadence && !brake.allows(idOf(target), { namespace, cadence, sinceMs, wake }, askedMs))
      return;
    await this.#reap(target, fresh, decision);
  }

  onError(target: ReapTarget, error: unknown): void {
    const { noun, fields } = logFieldsOf(target);
    const cause = hasStatus(error, 409) ? 'conflict' : hasStatus(error, 429) ? 'blocked' : 'error';
    this.leader.metrics.reapFailures.inc({ cause });
    this.leader.log.warn(
      { ...fields, cause, error: messageOf(error) },
      `could not reap a ${noun}, and will judge it again`,
    );
  }

  /**
   * Condition 4. A pod or a Namespace is read before its Lease: whoever gives consent renews the Lease
   * and then changes the object, so either we see the renewal, or the delete meets a conflict.
   */
  async #readAfresh(target: ReapTarget): Promise<FreshRead | undefined> {
    const { leader, cache, targets } = this;
    const { client, call } = leader;
    const { kind, key } = target;
    const uid = targets.uidOf(target);
    const episode = targets.episodeOf(target);
    const { resource, name } = locateTarget(leader, target);
    const first = kind === 'owner' ? undefined : await resource.find(name, call);
    if (
      kind !== 'owner' &&
      (!first || first.metadata.uid !== uid || first.metadata.deletionTimestamp)
    ) {
      this.#reset(target);
      return void targets.settle(target, episode);
    }
    const { namespace } = splitKey(key);
    const asked = client.now();
    const [{ metadata }, lease, leaderLease] = await Promise.all([
      first && kind === 'namespace' ? first : client.namespaces().get(namespace, call),
      this.#reread(key),
      kind === 'namespace' && client.leases(namespace).find(LEADER_LEASE, call),
      cache.pauses.reread(namespace),
    ]);
    // Only a pod may go for want of a Lease.
    const object = kind === 'pod' ? first : lease && (first ?? lease);
    return object && { object, namespace: metadata, lease, hasServer: Boolean(leaderLease), asked };
  }

  async #reread(key: string): Promise<Lease | undefined> {
    const { leases } = this.cache;
    const { namespace, name } = splitKey(key);
    const known = leases.get(key);
    const read = this.leader.client.leases(namespace).find(name, this.leader.call);
    const lease = await leases.reread(key, read);
    const current = leases.get(key);
    if (lease && isWatched(lease) && current && current !== known) this.#missedByWatch.add(current);
    return lease;
  }

  #warnIfSoon(target: ReapTarget): void {
    const now = this.leader.client.now();
    const silence = this.targets.announcedSilence(target, now);
    if (!silence || msUntilWarning(silence) > 0) return this.#reset(target);
    const id = idOf(target);
    this.brake.endWait(id);
    this.refused.delete(id);
    const notice = this.#notice(target, EVENT_REASONS.soon, describeWarning(target, silence, now));
    this.notices.post(id, { ...notice, isOnce: true });
  }

  #reset(target: ReapTarget): void {
    const id = idOf(target);
    this.brake.endWait(id);
    this.refused.delete(id);
    this.notices.withdraw(id);
  }

  /** What is said of a Namespace that stays is on its Lease, where its users may read it. */
  #notice(target: ReapTarget, reason: string, message: string, variant = ''): Notice {
    const { namespace, name } = splitKey(target.key);
    const lease = this.cache.leases.get(target.key);
    const about: KubeObject =
      target.kind === 'pod'
        ? {
            apiVersion: 'v1',
            kind: 'Pod',
            metadata: { namespace, name, uid: this.targets.uidOf(target) },
          }
        : withMetadata(blankLease(namespace, name), { uid: lease?.uid });
    return { about, reason, message, episode: `${lease?.fingerprint}|${variant}` };
  }

  /** Returns whether it is news. */
  #post(target: ReapTarget, reason: string, message: string, variant: string): boolean {
    return this.notices.post(idOf(target), this.#notice(target, reason, message, variant));
  }

  async #reap(target: ReapTarget, { object, lease, asked }: FreshRead, reap: Reap): Promise<void> {
    const { leader } = this;
    const { client, log, metrics, options } = leader;
    const { action, reason } = reap;
    const lagMs = client.clock.monotonicMs() - asked.monotonicMs - reap.remainingMs;
    const dependents = lease && target.kind !== 'pod' ? describeDependents(lease) : undefined;
    const done = action === 'evict' ? 'Evicted' : 'Deleted';
    const cause = withReason(describeCause(target, reap, dependents), lease);
    // Made now, since the cache forgets what is gone.
    const episode = this.targets.episodeOf(target);
    const notice = this.#notice(target, EVENT_REASONS.reaped, `${done} ${cause}`);
    const outcome = options.dryRun ? undefined : await remove(leader, target, object, action);
    if (outcome?.kind === 'refused') return this.#noteRefusal(target, reap, outcome.error);
    this.#reset(target);
    if (outcome?.kind === 'gone') return;
    this.targets.settle(target, episode);
    const { noun, fields } = logFieldsOf(target);
    const { uid } = object.metadata;
    const line = { ...fields, uid, action, reason, lagMs: Math.round(lagMs), dependents };
    metrics.reaps.inc({ reason, action: options.dryRun ? 'dry-run' : action });
    metrics.reapLag.observe(lagMs / 1000);
    log.info(line, outcome ? `reaped a ${noun}` : `would reap a ${noun}, but this is a dry run`);
    // An Event about a Namespace is stored in `default` or its team's namespace, and so outlives it.
    const { apiVersion, kind } = locateTarget(leader, target).resource.type;
    if (outcome) return recordNow(leader, { ...notice, about: { ...object, apiVersion, kind } });
    const message = `The reaper is in a dry run. It would be ${done.toLowerCase()} ${cause}`;
    this.#post(target, EVENT_REASONS.dryRun, message, '');
  }

  #noteRefusal(target: ReapTarget, reap: Reap, error: ApiError): void {
    const { log, metrics } = this.leader;
    const { noun, fields } = logFieldsOf(target);
    const isBlocked = error.status === 429 || error.message.includes('PodDisruptionBudget');
    const cause = isBlocked ? 'blocked' : 'error';
    metrics.reapFailures.inc({ cause });
    this.refused.set(idOf(target), error.message);
    const message = describeRefusal(target, reap, error);
    if (!this.#post(target, EVENT_REASONS.refused, message, String(error.status))) return;
    log.warn(
      { ...fields, action: reap.action, cause, error: error.message },
      `a request to remove a ${noun} was refused, and will be tried again`,
    );
  }
}
