// Deletes the expired Leases that match one label selector. It never deletes a pod-backed one, or
// one that records a success of `--once`.

import { isConflict, messageOf } from '../../shared/kube/errors.js';
import { Informer } from '../../shared/kube/informer.js';
import { byName } from '../../shared/kube/resource.js';
import type { Lease } from '../../shared/lease/lease.js';
import { hasSuccesses } from '../../shared/lease/once.js';
import { isPodBacked } from '../../shared/lease/stamp.js';
import { isFree } from '../../shared/lease/state.js';
import { watchOptions } from '../runtime.js';
import { msUntilCollectable } from './decision.js';
import { callIn, NOT_NODE_LEASES, splitKey, type LeaderContext } from './leader-context.js';
import { recordLease, type LeaseRecord } from './records.js';
import { WorkQueue, type Reconciler } from './work-queue.js';

const PER_SECOND = 20;

export class Collector implements Reconciler {
  readonly #leases: Informer<Lease, LeaseRecord>;
  /** So that a dry run reports each silence once. */
  readonly #reported = new WeakSet<LeaseRecord>();
  readonly #queue: WorkQueue;

  constructor(
    private readonly leader: LeaderContext,
    private readonly labelSelector: string,
  ) {
    const { clock } = leader.client;
    this.#queue = new WorkQueue(this, PER_SECOND, clock, leader.signal);
    this.#leases = new Informer(leader.client.leases(undefined), {
      ...watchOptions(leader, 'leases'),
      labelSelector,
      fieldSelector: NOT_NODE_LEASES,
      transform: (lease, previous) =>
        isPodBacked(lease) ||
        isFree(lease) ||
        hasSuccesses(lease) ||
        lease.metadata.deletionTimestamp
          ? undefined
          : recordLease(lease, previous, clock.monotonicMs()),
      onChange: (key) => this.#queue.enqueue(key),
    });
  }

  async run(): Promise<void> {
    await Promise.all([this.#leases.run(this.leader.signal), this.#queue.run()]);
  }

  dueInMs(key: string, now = this.leader.client.now()): number {
    const lease = this.#leases.get(key);
    if (!lease || this.#reported.has(lease)) return Infinity;
    return msUntilCollectable(lease, this.leader.writableSinceMs(), this.leader.options, now);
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
    const list = leases.list({ ...byName(name), labelSelector }, callIn(leader));
    const lease = await this.#leases.reread(
      key,
      list.then(({ items }) => items[0]),
    );
    if (!lease || this.#leases.get(key) !== known || this.dueInMs(key, asked) > 0) return;

    if (!options.dryRun) await leases.delete(lease, callIn(leader));
    this.#reported.add(known);
    metrics.collections.inc({ action: options.dryRun ? 'dry-run' : 'delete' });
    log.info(
      { namespace, lease: name },
      options.dryRun ? 'would collect a Lease, but this is a dry run' : 'collected a Lease',
    );
  }

  failed(key: string, error: unknown): void {
    if (isConflict(error)) return;
    const { namespace, name } = splitKey(key);
    this.leader.log.warn({ namespace, lease: name, error: messageOf(error) }, 'could not collect');
  }
}
