// Deletes the expired Leases that match one label selector. It never deletes a pod-backed one.

import { isConflict, messageOf } from '../../shared/kube/errors.js';
import { watch } from '../../shared/kube/informer.js';
import { keyOf } from '../../shared/kube/objects.js';
import { byName } from '../../shared/kube/resource.js';
import type { Lease } from '../../shared/lease/lease.js';
import { isPodBacked } from '../../shared/lease/stamp.js';
import { isFree } from '../../shared/lease/state.js';
import { watchFailed, watchOptions } from '../runtime.js';
import { msUntilCollectable } from './decision.js';
import { callIn, NOT_NODE_LEASES, splitKey, type LeaderContext } from './leader-context.js';
import { recordLease, type LeaseRecord } from './records.js';
import { WorkQueue, type Reconciler } from './work-queue.js';

const PER_SECOND = 20;

export class Collector implements Reconciler {
  readonly #leases = new Map<string, LeaseRecord>();
  /** So that a dry run reports each silence once. */
  readonly #reported = new WeakSet<LeaseRecord>();
  readonly #queue: WorkQueue;

  constructor(
    private readonly leader: LeaderContext,
    private readonly labelSelector: string,
  ) {
    this.#queue = new WorkQueue(this, PER_SECOND, leader.client.transport.clock, leader.signal);
  }

  async run(): Promise<void> {
    const { leader, labelSelector } = this;
    const watching = watch(
      leader.client.leases(undefined),
      { labelSelector, fieldSelector: NOT_NODE_LEASES },
      {
        put: (lease) => this.#note(keyOf(lease), lease),
        remove: (lease) => this.#note(keyOf(lease), undefined),
        listed: (keys) => {
          for (const key of this.#leases.keys()) if (!keys.has(key)) this.#note(key, undefined);
        },
        failed: watchFailed(leader, 'leases'),
      },
      watchOptions(leader, leader.signal),
    );
    await Promise.all([watching, this.#queue.run()]);
  }

  dueInMs(key: string, now = this.leader.client.now()): number {
    const lease = this.#leases.get(key);
    if (!lease || this.#reported.has(lease)) return Infinity;
    return msUntilCollectable(lease, this.leader.writableSinceMs(), this.leader.options, now);
  }

  async attempt(key: string): Promise<void> {
    const { leader, labelSelector } = this;
    const { client, log, metrics, options } = leader;
    const { namespace, name } = splitKey(key);
    const known = this.#leases.get(key);
    if (!known || !(await leader.proveWritable())) return;
    const leases = client.leases(namespace);
    const asked = client.now();
    // A list, so that the API server says whether the selector still matches.
    const [lease] = (await leases.list({ ...byName(name), labelSelector }, callIn(leader))).items;
    if (this.#leases.get(key) !== known) return;
    this.#note(key, lease);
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

  #note(key: string, lease: Lease | undefined): void {
    if (lease && !isPodBacked(lease) && !isFree(lease) && !lease.metadata.deletionTimestamp) {
      const nowMs = this.leader.client.now().monotonicMs;
      this.#leases.set(key, recordLease(lease, this.#leases.get(key), nowMs));
    } else {
      this.#leases.delete(key);
    }
    this.#queue.review(key);
  }
}
