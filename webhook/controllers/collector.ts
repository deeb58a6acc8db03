// Deletes the expired Leases that match one label selector. It never deletes a pod-backed one, or
// one that records a success of `--once`.

import { isConflict, messageOf } from '../../shared/kube/errors.js';
import { byName } from '../../shared/kube/resource.js';
import { isCollectable } from '../../shared/lease/garbage.js';
import { EVENT_REASONS } from '../../shared/lease/labels.js';
import type { Lease } from '../../shared/lease/lease.js';
import { decideCollection } from '../../shared/reaping/decision.js';
import { recordLease, type LeaseRecord } from '../../shared/reaping/records.js';
import { formatDuration } from '../../shared/text/duration.js';
import type { Cache } from '../cache/cache.js';
import { MultiInformer } from '../cache/multi-informer.js';
import { keysIn, NOT_NODE_LEASES, splitKey, type LeaderContext } from '../leader-context.js';
import { recordNow } from '../notices.js';
import { WorkQueue, type Reconciler } from '../work-queue.js';

const PER_SECOND = 20;

export class Collector implements Reconciler {
  readonly #leases: MultiInformer<Lease, LeaseRecord>;
  /** So that a dry run reports each silence once. */
  readonly #reported = new WeakSet<LeaseRecord>();
  readonly #queue: WorkQueue;

  constructor(
    private readonly leader: LeaderContext,
    private readonly cache: Cache,
    private readonly labelSelector: string,
  ) {
    const { clock } = leader.client;
    this.#queue = new WorkQueue(this, PER_SECOND, clock, leader.signal);
    this.#leases = new MultiInformer<Lease, LeaseRecord>(leader, (namespace) => ({
      resource: leader.client.leases(namespace),
      labelSelector,
      fieldSelector: NOT_NODE_LEASES,
      transform: (lease, previous) =>
        isCollectable(lease) ? recordLease(lease, previous, clock.monotonicMs()) : undefined,
      onChange: (key) => {
        cache.restartGrace(key);
        this.#queue.enqueue(key);
      },
    }));
  }

  requeue(namespace: string | undefined): void {
    for (const key of keysIn(namespace, this.#leases.keys())) this.#queue.enqueue(key);
  }

  async run(): Promise<void> {
    await Promise.all([this.#leases.run(this.leader.signal), this.#queue.run()]);
  }

  dueInMs(key: string, now = this.leader.client.now()): number {
    const lease = this.#leases.get(key);
    if (!lease || this.#reported.has(lease)) return Infinity;
    const safeguards = {
      writableSinceMs: this.leader.writableSinceMs(),
      pausedUntilMs: this.cache.pauses.in(splitKey(key).namespace).untilMs,
    };
    return decideCollection(lease, safeguards, this.leader.options, now).remainingMs;
  }

  async reconcile(key: string): Promise<void> {
    const { leader, labelSelector } = this;
    const { client, log, metrics, options } = leader;
    const { namespace, name } = splitKey(key);
    const known = this.#leases.get(key);
    if (!known || !(await leader.proveWritable())) return;
    const leases = client.leases(namespace);
    const asked = client.now();
    // A list, so that the API server says whether the selector still matches.
    const list = leases.list({ ...byName(name), labelSelector }, leader.call);
    const [lease] = await Promise.all([
      this.#leases.reread(
        key,
        list.then(({ items }) => items[0]),
      ),
      this.cache.pauses.reread(namespace),
    ]);
    if (!lease || this.#leases.get(key) !== known || this.dueInMs(key, asked) > 0) return;

    if (!options.dryRun) await leases.delete(lease, leader.call);
    this.#reported.add(known);
    metrics.collections.inc({ action: options.dryRun ? 'dry-run' : 'delete' });
    log.info(
      { namespace, lease: name },
      options.dryRun ? 'would collect a Lease, but this is a dry run' : 'collected a Lease',
    );
    const why = `because it expired: it was not renewed for ${formatDuration(known.durationMs)}`;
    const [reason, message] = options.dryRun
      ? [EVENT_REASONS.dryRun, `The reaper is in a dry run. It would be deleted ${why}`]
      : [EVENT_REASONS.collected, `Deleted ${why}`];
    await recordNow(leader, { about: lease, reason, message, episode: known.fingerprint });
  }

  onError(key: string, error: unknown): void {
    if (isConflict(error)) return;
    const { namespace, name } = splitKey(key);
    this.leader.log.warn({ namespace, lease: name, error: messageOf(error) }, 'could not collect');
  }
}
