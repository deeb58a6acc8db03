// The heartbeats that the brake counts, as each namespace sees them.
//
// What a tenant does about its own silent heartbeats must not weaken the brake for others. So to
// every other namespace, they stay as they were after its `reaper resume`, and after they are deleted.

import {
  isExemptFromBrake,
  isSilent,
  type BrakeState,
  type Cadence,
  type HeartbeatGroup,
} from '../../../shared/reaping/brake.js';

/** The brake's state in a namespace, with its own resume or without it. */
type StateIn = (namespace: string, view: 'own' | 'others') => BrakeState;

/** A renewal costs one write to a map. All times are monotonic. */
export class Heartbeats {
  /** By namespace and then by id: those whose silence would delete something. None is empty. */
  readonly #present = new Map<string, Map<string, Cadence>>();
  /** By namespace: those that went while the brake would have kept them, and until when it would. */
  readonly #departed = new Map<string, Map<Cadence, number>>();

  constructor(
    private readonly stateIn: StateIn,
    private readonly brakeMs: number,
  ) {}

  set(namespace: string, id: string, cadence: Cadence): void {
    const members = this.#present.get(namespace) ?? new Map<string, Cadence>();
    this.#present.set(namespace, members.set(id, cadence));
  }

  delete(namespace: string, id: string, nowMs: number): void {
    const members = this.#present.get(namespace);
    const cadence = members?.get(id);
    if (!members || !cadence) return;
    members.delete(id);
    if (members.size === 0) this.#present.delete(namespace);
    const [own, others] = [this.stateIn(namespace, 'own'), this.stateIn(namespace, 'others')];
    if (!isSilent(cadence, nowMs) || isExemptFromBrake(cadence, others)) return;
    const isBraked = others.brakedUntilMs > nowMs;
    if (!isBraked && !isExemptFromBrake(cadence, own)) return;
    const departed = this.#departed.get(namespace) ?? new Map<Cadence, number>();
    departed.set(cadence, isBraked ? others.brakedUntilMs : nowMs + this.brakeMs);
    this.#departed.set(namespace, departed);
  }

  forgetDeparted(nowMs: number): void {
    for (const [namespace, departed] of this.#departed) {
      for (const [cadence, untilMs] of departed) if (untilMs <= nowMs) departed.delete(cadence);
      if (departed.size === 0) this.#departed.delete(namespace);
    }
  }

  namespaces(): Iterable<string> {
    return this.#present.keys();
  }

  /** A namespace's, as it sees them itself. */
  in(namespace: string): HeartbeatGroup {
    const heartbeats = this.#present.get(namespace)?.values() ?? [];
    return { heartbeats, state: this.stateIn(namespace, 'own') };
  }

  /** The cluster's, as `viewer` sees them, or else as a namespace with none of its own does. */
  *everywhere(viewer?: string): Generator<HeartbeatGroup> {
    if (viewer !== undefined) yield this.in(viewer);
    for (const [namespace, members] of this.#present) {
      if (namespace === viewer) continue;
      yield { heartbeats: members.values(), state: this.stateIn(namespace, 'others') };
    }
    for (const [namespace, departed] of this.#departed) {
      if (namespace === viewer) continue;
      yield { heartbeats: departed.keys(), state: this.stateIn(namespace, 'others') };
    }
  }
}
