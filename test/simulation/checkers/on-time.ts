// Where the cluster is well and no mass of clients has died, what is dead goes within its ttl and
// 30 s. A client that ends cleanly has not died, and nor has one that only set a timer.

import { MAX_DRIFT, seconds } from '../faults.js';
import { holderOf, notedMsOf, ttlMsOf } from '../objects.js';
import type { World } from '../world.js';
import type { Checker } from './checker.js';
import type { History } from './history.js';
import { pausesOf, targetsIn } from './targets.js';

const ALLOWED_MS = 30_000;
const MASS = 5;

export class OnTimeChecker implements Checker {
  /** By each target's key, when it was first seen. */
  #seenMs = new Map<string, number>();

  constructor(
    private readonly world: World,
    private readonly history: History,
  ) {}

  get hasMassDied() {
    return this.world.faults.silenced >= MASS;
  }

  /** For a workload in which no server meets a fault. */
  start() {
    const { world } = this;
    const look = () => {
      if (this.hasMassDied) return;
      this.#check();
      world.clock.after(1000, look);
    };
    look();
  }

  #check() {
    const { world, history } = this;
    const targets = targetsIn(world);
    this.#seenMs = new Map(targets.map(({ key }) => [key, this.#seenMs.get(key) ?? world.nowMs]));
    for (const { key, leaseKey, lease } of targets) {
      const renewedMs = history.lastRenewalMs(leaseKey);
      const ttlMs = Math.max(ttlMsOf(lease), notedMsOf(world.server.objects.get(key)));
      const limitMs = ttlMs * (1 + MAX_DRIFT) + ALLOWED_MS;
      if (world.nowMs <= renewedMs + limitMs) continue;
      const { name, namespace } = lease.metadata;
      if (world.nowMs > Math.max(this.#seenMs.get(key)!, this.pausedUntilMs(namespace)) + limitMs)
        world.fail('on time', name, `${key} is there, though silent since ${seconds(renewedMs)}`);
    }
  }

  /** A resume counts as the end of a pause, since it too gives everything its ttl again. */
  pausedUntilMs(namespace: string) {
    const ends = pausesOf(namespace).map(([home, name]) => {
      const { object, atMs = -Infinity } =
        this.history.before(`leases/${home}/${name}`).at(-1) ?? {};
      return atMs + (holderOf(object) ? ttlMsOf(object) : 0);
    });
    return Math.max(...ends);
  }
}
