// No command of one tenant gets anything of another's deleted sooner. "Sooner" is than in a twin of
// the run, which is the same but for that tenant's commands.

import { seconds } from '../faults.js';
import { deletes } from '../objects.js';
import type { World } from '../world.js';
import type { Change, Checker } from './checker.js';

/** From the first of those commands on, the twins draw other latencies and back-offs. */
const JITTER_MS = 5000;

export class ApartChecker implements Checker {
  /** By key. */
  readonly #deletedMs = new Map<string, number>();
  #twin: World | undefined;
  #tenant = '';

  constructor(private readonly world: World) {}

  /** The twin has run to its end. */
  compareWith(twin: World, tenant: string) {
    [this.#twin, this.#tenant] = [twin, tenant];
  }

  onChange(change: Change) {
    const { world } = this;
    const { key, plural, before } = change;
    if (!deletes(change) || plural === 'events') return;
    this.#deletedMs.set(key, world.nowMs);
    const { name, namespace = name } = before.metadata;
    if (!this.#twin || namespace === this.#tenant) return;
    const otherwiseMs = this.#twin.checkers.apart.#deletedMs.get(key) ?? this.#twin.nowMs;
    if (world.nowMs >= otherwiseMs - JITTER_MS) return;
    const why = `it would have lasted until ${seconds(otherwiseMs)}`;
    world.fail('apart', '', `${key} is deleted; without the commands of ${this.#tenant}, ${why}`);
  }
}
