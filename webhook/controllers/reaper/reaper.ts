// Acts on `decideReap` and the brake, after a fresh read. removal.ts does the deleting.
//
// Not guaranteed: Kubernetes cannot make a Pod's deletion conditional on another object. A renewal,
// a pause, or a Namespace's withdrawal of consent, that lands after the fresh read is too late.

import { hasStatus, messageOf, type ApiError } from '../../../shared/kube/errors.js';
import type { KubeObject } from '../../../shared/kube/objects.js';
import { EVENT_REASONS } from '../../../shared/lease/labels.js';
import type { Lease } from '../../../shared/lease/lease.js';
import { namespaceConsentIn } from '../../../shared/reaping/consent.js';
import type { Reap } from '../../../shared/reaping/decision.js';
import { cadenceOf, recordPod } from '../../../shared/reaping/records.js';
import { formatDuration } from '../../../shared/text/duration.js';
import { isWatched, type Cache } from '../../cache/cache.js';
import { splitKey, type LeaderContext } from '../../leader-context.js';
import { recordNow, type Notice, Notices } from '../notices.js';
import { WorkQueue, type Reconciler } from '../work-queue.js';
import type { Brake } from './brake.js';
import { logFieldsOf, remove, resourceOf } from './removal.js';
import { idOf, type Target, type Targets } from './targets.js';

const DELAYS = {
  paused: 'Reaping is paused, so it stays for now',
  braked: 'The brake is engaged, as many heartbeats fell silent together, so it stays for now',
  doubt:
    'Other heartbeats are late too, so the reaper waits up to 30s to see whether the brake engages',
};

function because({ reason, limitMs }: Reap, { kind, key }: Target): string {
  const limit = formatDuration(limitMs);
  if (kind === 'owner') return `with all that it owns, because it was not renewed for ${limit}`;
  return reason === 'expired'
    ? `because its Lease ${splitKey(key).name} expired: it was not renewed for ${limit}`
    : `because it asks to be reaped and had no heartbeat for ${limit}`;
}

export class Reaper implements Reconciler<Target> {
  readonly queue: WorkQueue<Target>;
  readonly notices: Notices;
  /** The ids of the targets whose last removal was refused. */
  readonly refused = new Set<string>();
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

  dueInMs(target: Target): number {
    const now = this.leader.client.now();
    const decision = this.targets.decide(target, now);
    if (decision.kind === 'spare' || this.targets.isSettled(target)) return Infinity;
    return Math.max(decision.remainingMs, this.brake.askAgainMs(idOf(target)) - now.monotonicMs);
  }

  /** Keeps the Event that says why an overdue target stays, for as long as that is true. */
  onWait(target: Target): void {
    const decision = this.targets.decide(target, this.leader.client.now());
    if (this.targets.isSettled(target)) return;
    const id = idOf(target);
    if (decision.kind === 'reap') {
      if (this.brake.isInDoubt(id)) this.#post(target, EVENT_REASONS.waiting, DELAYS.doubt, '');
      return;
    }
    const { kind, why } = decision;
    if (kind === 'spare' || why === 'not silent') return this.#reset(target);
    this.brake.endDoubt(id);
    if (why === 'grace') return;
    this.refused.delete(id);
    this.#post(target, EVENT_REASONS.held, DELAYS[why], why);
  }

  async reconcile(target: Target): Promise<void> {
    const { leader, cache, targets, brake } = this;
    const { client } = leader;
    const { kind, key } = target;
    const { namespace, name } = splitKey(key);
    const [uid, episode] = [targets.uidOf(target), targets.episodeOf(target)];
    const known = cache.leases.get(key);
    // The brake is blind until the cache has the other heartbeats.
    if (uid === undefined || !cache.isSynced(namespace) || !(await leader.proveWritable())) return;

    // 4. A fresh read. The pod comes first, as it is the only one that the delete can depend on.
    const pod = kind === 'pod' && (await client.pods(namespace).find(name, leader.call));
    if (pod !== false && (pod?.metadata.uid !== uid || pod.metadata.deletionTimestamp)) {
      this.#reset(target);
      return targets.settle(target, episode);
    }
    // The replies show how things stood when we asked, not when the replies came.
    const asked = client.now();
    const record = pod ? recordPod(pod, cache.pods.get(key), asked.monotonicMs) : undefined;
    const [{ metadata }, lease] = await Promise.all([
      client.namespaces().get(namespace, leader.call),
      this.#reread(key),
      cache.pauses.reread(namespace),
    ]);
    // A Lease that has changed, or is gone, has only now begun to be observed.
    if (cache.leases.get(key) !== known) return;

    // Nothing is awaited between this judgement, which ends with condition 3, and the request.
    const namespaceConsent = namespaceConsentIn(metadata.labels);
    const decision = this.targets.decide(target, asked, { pod: record, namespaceConsent });
    const doomed = pod || lease;
    if (decision.kind !== 'reap' || !doomed) return;
    const cadence = cadenceOf(known);
    if (known && cadence && this.#missedByWatch.has(known)) {
      // The watch may have missed the others' renewals too. The brake would take them for long dead.
      if ((await cache.refresh()) >= known.observedAtMs) this.#missedByWatch.delete(known);
      return;
    }
    const subject = cadence && {
      namespace,
      cadence,
      dueMs: asked.monotonicMs + decision.remainingMs,
    };
    if (subject && !brake.allows(idOf(target), subject, asked.monotonicMs))
      return brake.consider(subject);
    const lagMs = client.now().monotonicMs - asked.monotonicMs - decision.remainingMs;
    await this.#reap(target, doomed, decision, lagMs);
  }

  onError(target: Target, error: unknown): void {
    const { noun, fields } = logFieldsOf(target);
    const cause = hasStatus(error, 409) ? 'conflict' : hasStatus(error, 429) ? 'blocked' : 'error';
    this.leader.metrics.reapFailures.inc({ cause });
    this.leader.log.warn(
      { ...fields, cause, error: messageOf(error) },
      `could not reap a ${noun}, and will judge it again`,
    );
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

  #reset(target: Target): void {
    const id = idOf(target);
    this.brake.endDoubt(id);
    this.refused.delete(id);
    this.notices.withdraw(id);
  }

  #notice(target: Target, reason: string, message: string, variant = ''): Notice {
    const { cache, targets } = this;
    const { apiVersion, kind } = resourceOf(this.leader, target).type;
    const metadata = { ...splitKey(target.key), uid: targets.uidOf(target) };
    const episode = `${cache.leases.get(target.key)?.fingerprint}|${variant}`;
    return { about: { apiVersion, kind, metadata }, reason, message, episode };
  }

  /** Returns whether it is news. */
  #post(target: Target, reason: string, message: string, variant: string): boolean {
    return this.notices.post(idOf(target), this.#notice(target, reason, message, variant));
  }

  async #reap(target: Target, object: KubeObject, reap: Reap, lagMs: number): Promise<void> {
    const { leader } = this;
    const { log, metrics, options } = leader;
    const { action, reason } = reap;
    const [done, why] = [action === 'evict' ? 'Evicted' : 'Deleted', because(reap, target)];
    // Made now, since the cache forgets what is gone.
    const episode = this.targets.episodeOf(target);
    const notice = this.#notice(target, EVENT_REASONS.reaped, `${done} ${why}`);
    const outcome = options.dryRun ? undefined : await remove(leader, target, object, action);
    if (outcome?.kind === 'refused') return this.#noteRefusal(target, action, outcome.error);
    this.#reset(target);
    if (outcome?.kind === 'gone') return;
    this.targets.settle(target, episode);
    const { noun, fields } = logFieldsOf(target);
    const line = { ...fields, uid: object.metadata.uid, action, reason, lagMs: Math.round(lagMs) };
    metrics.reaps.inc({ reason, action: options.dryRun ? 'dry-run' : action });
    metrics.reapLag.observe(lagMs / 1000);
    log.info(line, outcome ? `reaped a ${noun}` : `would reap a ${noun}, but this is a dry run`);
    if (outcome) return recordNow(leader, notice);
    const message = `The reaper is in a dry run. It would be ${done.toLowerCase()} ${why}`;
    this.#post(target, EVENT_REASONS.dryRun, message, '');
  }

  #noteRefusal(target: Target, action: Reap['action'], error: ApiError): void {
    const { log, metrics } = this.leader;
    const { noun, fields } = logFieldsOf(target);
    const isBlocked = error.status === 429 || error.message.includes('PodDisruptionBudget');
    const cause = isBlocked ? 'blocked' : 'error';
    metrics.reapFailures.inc({ cause });
    this.refused.add(idOf(target));
    const message = `The reaper's request to ${action} it was refused: ${error.message}`;
    if (!this.#post(target, EVENT_REASONS.refused, message, String(error.status))) return;
    log.warn(
      { ...fields, action, cause, error: error.message },
      `a request to remove a ${noun} was refused, and will be tried again`,
    );
  }
}
