// Reports the Namespaces that were armed, and are stuck terminating or will never go. It changes nothing.

import type { Namespace } from '../../shared/kube/kinds.js';
import { LEADER_LEASE, NAMESPACE_LEASE } from '../../shared/lease/labels.js';
import {
  hasBeenArmed,
  holdupOfArming,
  holdupsOfDeletion,
  type Holdup,
} from '../../shared/reaping/holdups.js';
import type { Cache } from '../cache/cache.js';
import { MultiInformer } from '../cache/multi-informer.js';
import type { LeaderContext } from '../leader-context.js';
import { MAX_SERIES, type Sample } from '../metrics.js';
import type { Reaper } from './reaper/reaper.js';
import { idOf } from './reaper/targets.js';
import { lacksRight } from './reaper/wording.js';

export class StuckNamespaces {
  /** The cache has only metadata, and a holdup is in the status. */
  readonly #terminating: MultiInformer<Namespace, Holdup[]>;

  constructor(
    private readonly leader: LeaderContext,
    private readonly cache: Cache,
    private readonly reaper: Pick<Reaper, 'refused'>,
  ) {
    // A confined server deletes no Namespace, and may not watch them.
    const scopes = leader.options.namespaces ? [] : [undefined];
    this.#terminating = new MultiInformer<Namespace, Holdup[]>(
      leader,
      () => ({
        resource: leader.client.wholeNamespaces(),
        fieldSelector: 'status.phase=Terminating',
        transform: (found) => (hasBeenArmed(found.metadata) ? holdupsOfDeletion(found) : undefined),
      }),
      scopes,
    );
  }

  run(): Promise<void> {
    return this.#terminating.run(this.leader.signal);
  }

  /** Every Namespace gets one series before any gets a second. */
  sample(): Sample[] {
    const { cache, leader } = this;
    // Until the Leases are listed, every Namespace would seem to lack its own.
    if (leader.options.namespaces || !cache.isSynced(undefined)) return [];
    const all = [...cache.namespaces.informer.keys()].flatMap((key) => {
      const namespace = key.slice(1);
      return this.#holdupsOf(namespace).map(({ cause, name = '' }, turn) => ({
        turn,
        labels: { namespace, cause, name },
      }));
    });
    return all
      .sort((a, b) => a.turn - b.turn)
      .slice(0, MAX_SERIES)
      .map(({ labels }) => ({ gauge: leader.metrics.stuck, labels, value: 1 }));
  }

  #holdupsOf(name: string): Holdup[] {
    const { cache, leader, reaper } = this;
    const namespace = cache.namespaces.get(name);
    if (namespace?.deletionTimestamp) return this.#terminating.in(name)?.get(`/${name}`) ?? [];
    const key = `${name}/${NAMESPACE_LEASE}`;
    const isServers =
      name === leader.options.namespace ||
      cache.leases.get(`${name}/${LEADER_LEASE}`) !== undefined;
    const holdup = holdupOfArming({ namespace, lease: cache.leases.get(key), isServers });
    if (holdup) return [holdup];
    // The server may not read RoleBindings, so it learns of this only when it tries to delete.
    const refusal = reaper.refused.get(idOf({ kind: 'namespace', key }));
    return refusal && lacksRight(refusal) ? [{ cause: 'no-rolebinding' }] : [];
  }
}
