// The heartbeats whose silence would delete something, by namespace.

import { MISSING_ONE_IN } from '../../../shared/reaping/brake.js';
import { missingAtMs, type Cadence } from '../../../shared/reaping/cadence.js';

/** A namespace, or undefined for the cluster. */
export type BrakeScope = string | undefined;
export const CLUSTER = undefined;

export class Heartbeats {
  /** The last renewal of any of them, even of one that has gone since. */
  heardMs = -Infinity;
  /** By namespace and then by id. None is empty. */
  readonly #all = new Map<string, Map<string, Cadence>>();

  /** Takes in a change to the cache. With no cadence, the target no longer counts. */
  follow(namespace: string, id: string, cadence: Cadence | undefined): void {
    const members = this.#all.get(namespace);
    this.heardMs = Math.max(this.heardMs, cadence?.heardMs ?? -Infinity);
    if (cadence) this.#all.set(namespace, (members ?? new Map<string, Cadence>()).set(id, cadence));
    else if (members?.delete(id) && members.size === 0) this.#all.delete(namespace);
  }

  count(): number {
    return [...this.#all.values()].reduce((sum, { size }) => sum + size, 0);
  }

  namespacesIn(scope: BrakeScope): Iterable<string> {
    return scope === CLUSTER ? this.#all.keys() : [scope];
  }

  in(namespace: string): Iterable<Cadence> {
    return this.#all.get(namespace)?.values() ?? [];
  }

  hasAny(scope: BrakeScope, test: (cadence: Cadence) => boolean): boolean {
    for (const namespace of this.namespacesIn(scope)) {
      for (const cadence of this.in(namespace)) if (test(cadence)) return true;
    }
    return false;
  }

  /** Too few are missing for the brake to care. That is the usual case, and spares a full count. */
  isCalm(scope: BrakeScope, nowMs: number): boolean {
    let total = 0;
    let missing = 0;
    for (const namespace of this.namespacesIn(scope)) {
      for (const cadence of this.in(namespace)) {
        total++;
        if (missingAtMs(cadence) < nowMs) missing++;
      }
    }
    return MISSING_ONE_IN * missing < total;
  }
}
