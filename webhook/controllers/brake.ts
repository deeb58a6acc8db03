// Keeps the brake's state for one term. shared/reaping/brake.ts has the rules.

import {
  decideBrake,
  haveReturned,
  isExemptFromBrake,
  lastHeardMs,
  brakeStateOf,
  countHeartbeats,
  type HeartbeatCount,
  type HeartbeatGroup,
  type Cadence,
  type Engagement,
  type BrakeState,
} from '../../shared/reaping/brake.js';
import { shifted } from '../../shared/reaping/report.js';
import { clusterTimeMs } from '../../shared/time/now.js';
import type { Cache } from './cache.js';
import type { LeaderContext } from './leader-context.js';
import type { Pauses } from './pauses.js';

type Scope = string | undefined;

interface ReapDecision {
  readonly kind: ReturnType<typeof decideBrake>;
  readonly scope?: Scope;
  readonly count?: HeartbeatCount;
}

/** A renewal costs one write to a map. The heartbeats are counted only when one is due to go. */
export class Brake {
  /** By namespace and then by key: the heartbeats whose silence would delete something. */
  readonly #heartbeats = new Map<string, Map<string, Cadence>>();
  /** The last hold of each scope. One that has ended stays for as long as somebody is still silent. */
  readonly #holds = new Map<Scope, Engagement>();
  /** The API server's clock less the monotonic one. It is fixed, so that no jump ends a hold. */
  readonly #offsetMs: number;
  #refreshing: Promise<number> | undefined;

  constructor(
    private readonly leader: LeaderContext,
    private readonly cache: Cache,
    private readonly pauses: Pauses,
    private readonly onLifted: (namespace: Scope) => void,
  ) {
    const now = leader.client.now();
    this.#offsetMs = clusterTimeMs(now) - now.monotonicMs;
    const holdMs = leader.options.massExpiryHoldMs;
    for (const stored of holdMs > 0 ? leader.inheritedEngagements : []) {
      const hold = shifted(stored, -this.#offsetMs);
      const latestMs = Math.min(hold.sinceMs, now.monotonicMs) + holdMs;
      this.#holds.set(hold.namespace, { ...hold, untilMs: Math.min(hold.untilMs, latestMs) });
    }
  }

  /** With no heartbeat, the key no longer counts. */
  track(namespace: string, key: string, heartbeat: Cadence | undefined): void {
    const members = this.#heartbeats.get(namespace);
    if (!heartbeat) {
      if (members?.delete(key) && members.size === 0) this.#heartbeats.delete(namespace);
    } else if (members) members.set(key, heartbeat);
    else this.#heartbeats.set(namespace, new Map([[key, heartbeat]]));
  }

  stateIn(namespace: string, nowMs: number): BrakeState {
    const holds = [this.#holds.get(namespace), this.#holds.get(undefined)];
    return brakeStateOf(holds, this.pauses.in(namespace).resumedMs, nowMs);
  }

  /** Whether the other heartbeats let this one be reaped. If not, call `consider`. */
  allows(namespace: string, heartbeat: Cadence, nowMs: number): boolean {
    return this.#decide(namespace, heartbeat, nowMs).kind === 'clear';
  }

  /**
   * Lists the Leases and the pods afresh. Callers at the same time share one list, so this resolves
   * to when it began.
   */
  refresh(): Promise<number> {
    const { leases, pods } = this.cache;
    const { client, signal } = this.leader;
    const startMs = client.clock.monotonicMs();
    this.#refreshing ??= Promise.all([leases.refresh(signal), pods.refresh(signal)])
      .then(() => startMs)
      .finally(() => (this.#refreshing = undefined));
    return this.#refreshing;
  }

  /** Engages the brake, if a fresh list bears out the cache: a stalled watch looks like silence. */
  async consider(namespace: string, heartbeat: Cadence): Promise<void> {
    const { client, log, metrics, options } = this.leader;
    const askedMs = client.clock.monotonicMs();
    if (this.#decide(namespace, heartbeat, askedMs).kind !== 'engage') return;
    await this.refresh();
    const sinceMs = client.clock.monotonicMs();
    if (this.stateIn(namespace, sinceMs).brakedUntilMs > sinceMs) return;
    const { kind, scope, count } = this.#decide(namespace, heartbeat, askedMs);
    if (kind !== 'engage' || !count) return;
    const { silent, heard } = count;
    const times = { onsetMs: heartbeat.heardMs, untilMs: sinceMs + options.massExpiryHoldMs };
    this.#holds.set(scope, { namespace: scope, silent, sinceMs, ...times });
    metrics.brakeEngagements.inc();
    log.warn(
      { namespace: scope, silent, heard, holdSeconds: options.massExpiryHoldMs / 1000 },
      'the brake engaged: many heartbeats fell silent together',
    );
  }

  /** Lets go where the heartbeats have returned, and forgets the holds that no longer matter. */
  reconcile(): void {
    const { client, log } = this.leader;
    const nowMs = client.clock.monotonicMs();
    for (const [scope, hold] of this.#holds) {
      // A new leader's cache is empty at first, which is not the end of the silence.
      if (!this.cache.isSynced(scope)) continue;
      if (!this.#isInForce(hold, nowMs)) {
        if (!this.#isAnyUnheard(scope, hold, nowMs)) this.#holds.delete(scope);
      } else if (haveReturned(hold, this.#groups(scope, nowMs), nowMs)) {
        this.#holds.set(scope, { ...hold, untilMs: nowMs, returned: true });
        log.info({ namespace: scope }, 'the brake let go: those still silent get one more ttl');
        this.onLifted(scope);
      }
    }
  }

  countInForce(): number {
    const nowMs = this.leader.client.clock.monotonicMs();
    return [...this.#holds.values()].filter((hold) => this.#isInForce(hold, nowMs)).length;
  }

  /** On the API server's clock. */
  holds(): Engagement[] {
    return [...this.#holds.values()].map((hold) => shifted(hold, this.#offsetMs));
  }

  #isInForce(hold: Engagement, nowMs: number): boolean {
    const { resumedMs } = this.pauses.in(hold.namespace);
    return brakeStateOf([hold], resumedMs, nowMs).brakedUntilMs > nowMs;
  }

  #isAnyUnheard(scope: Scope, hold: Engagement, nowMs: number): boolean {
    const sinceMs = hold.returned ? hold.untilMs : hold.sinceMs;
    for (const { heartbeats } of this.#groups(scope, nowMs)) {
      for (const { heardMs } of heartbeats) if (heardMs <= sinceMs) return true;
    }
    return false;
  }

  *#groups(scope: Scope, nowMs: number): Generator<HeartbeatGroup> {
    for (const namespace of scope === undefined ? this.#heartbeats.keys() : [scope]) {
      const heartbeats = this.#heartbeats.get(namespace)?.values() ?? [];
      yield { heartbeats, state: this.stateIn(namespace, nowMs) };
    }
  }

  #decide(namespace: string, heartbeat: Cadence, nowMs: number): ReapDecision {
    const state = this.stateIn(namespace, nowMs);
    if (this.leader.options.massExpiryHoldMs === 0 || isExemptFromBrake(heartbeat, state)) {
      return { kind: 'clear' };
    }
    const subject = { ...heartbeat, heardMs: lastHeardMs(heartbeat, state, nowMs) };
    const decideIn = (scope: Scope): ReapDecision & { count: HeartbeatCount } => {
      const count = countHeartbeats(subject, this.#groups(scope, nowMs), nowMs);
      return { kind: decideBrake(count), scope, count };
    };
    const [here, everywhere] = [decideIn(namespace), decideIn(undefined)];
    // A silence that stays within one namespace does not stop the reaper in the others.
    if (everywhere.kind === 'engage' && everywhere.count.silent > here.count.silent) {
      return everywhere;
    }
    return here.kind === 'clear' ? everywhere : here;
  }
}
