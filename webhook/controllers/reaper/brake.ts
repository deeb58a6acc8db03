// Keeps the brake's state for one term. shared/reaping/brake.ts has the rules.

import {
  brakeStateOf,
  countHeartbeats,
  decideBrake,
  haveReturned,
  isExemptFromBrake,
  lastHeardMs,
  type BrakeState,
  type Cadence,
  type Engagement,
  type HeartbeatCount,
  type HeartbeatGroup,
} from '../../../shared/reaping/brake.js';
import { shifted } from '../../../shared/reaping/report.js';
import { clusterTimeMs } from '../../../shared/time/now.js';
import type { Cache } from '../../cache/cache.js';
import type { LeaderContext } from '../../leader-context.js';

const TICK_MS = 500;

/** A namespace, or undefined for the cluster. */
type Scope = string | undefined;

interface Verdict {
  readonly kind: ReturnType<typeof decideBrake>;
  readonly scope: Scope;
  readonly count: HeartbeatCount;
}

/** A renewal costs one write to a map. The heartbeats are counted only when one is due to go. */
export class Brake {
  /** By namespace and then by id: the heartbeats whose silence would delete something. */
  readonly #heartbeats = new Map<string, Map<string, Cadence>>();
  /** The last of each scope. One that has ended stays for as long as somebody is still silent. */
  readonly #engagements = new Map<Scope, Engagement>();
  /** The API server's clock less the monotonic one. It is fixed, so that no jump ends the brake. */
  readonly #offsetMs: number;

  constructor(
    private readonly leader: LeaderContext,
    private readonly cache: Cache,
    private readonly onLifted: (scope: Scope) => void,
  ) {
    const now = leader.client.now();
    this.#offsetMs = clusterTimeMs(now) - now.monotonicMs;
    const { brakeMs } = leader.options;
    for (const stored of brakeMs > 0 ? leader.inheritedEngagements : []) {
      const ours = shifted(stored, -this.#offsetMs);
      const untilMs = Math.min(ours.untilMs, ours.sinceMs + brakeMs, now.monotonicMs + brakeMs);
      this.#engagements.set(ours.namespace, { ...ours, untilMs });
    }
  }

  /** Takes in a change to the cache. With no cadence, the target no longer counts. */
  follow(namespace: string, id: string, cadence: Cadence | undefined): void {
    const members = this.#heartbeats.get(namespace);
    if (!cadence) {
      if (members?.delete(id) && members.size === 0) this.#heartbeats.delete(namespace);
    } else if (members) members.set(id, cadence);
    else this.#heartbeats.set(namespace, new Map([[id, cadence]]));
  }

  stateIn(namespace: string, nowMs: number): BrakeState {
    const engagements = [this.#engagements.get(namespace), this.#engagements.get(undefined)];
    return brakeStateOf(engagements, this.cache.pauses.in(namespace).resumedMs, nowMs);
  }

  /** Whether the other heartbeats let this one be reaped. If not, call `consider`. */
  allows(namespace: string, cadence: Cadence, nowMs: number): boolean {
    return (this.#decide(namespace, cadence, nowMs)?.kind ?? 'clear') === 'clear';
  }

  /** Engages the brake, if a fresh list bears out the cache: a stalled watch looks like silence. */
  async consider(namespace: string, cadence: Cadence): Promise<void> {
    const { client, log, metrics, options } = this.leader;
    const askedMs = client.clock.monotonicMs();
    if (this.#decide(namespace, cadence, askedMs)?.kind !== 'engage') return;
    await this.cache.refresh();
    const sinceMs = client.clock.monotonicMs();
    if (this.stateIn(namespace, sinceMs).brakedUntilMs > sinceMs) return;
    const verdict = this.#decide(namespace, cadence, askedMs);
    if (verdict?.kind !== 'engage') return;
    const { scope, count } = verdict;
    const { silent, heard } = count;
    const times = { onsetMs: cadence.heardMs, sinceMs, untilMs: sinceMs + options.brakeMs };
    this.#engagements.set(scope, { namespace: scope, silent, ...times });
    metrics.brakeEngagements.inc();
    log.warn(
      { namespace: scope, silent, heard, holdSeconds: options.brakeMs / 1000 },
      'the brake engaged: many heartbeats fell silent together',
    );
  }

  async run(): Promise<void> {
    const { client, signal } = this.leader;
    while (!signal.aborted) {
      this.#tick(client.clock.monotonicMs());
      await client.clock.sleep(TICK_MS, signal);
    }
  }

  countInForce(): number {
    const nowMs = this.leader.client.clock.monotonicMs();
    return [...this.#engagements.values()].filter((each) => this.#isInForce(each, nowMs)).length;
  }

  /** On the API server's clock. */
  engagements(): Engagement[] {
    return [...this.#engagements.values()].map((each) => shifted(each, this.#offsetMs));
  }

  /** Lets go where the heartbeats have returned, and forgets the engagements that no longer matter. */
  #tick(nowMs: number): void {
    const { log } = this.leader;
    for (const [scope, engagement] of this.#engagements) {
      // A new leader's cache is empty at first, which is not the end of the silence.
      if (!this.cache.isSynced(scope)) continue;
      if (!this.#isInForce(engagement, nowMs)) {
        if (!this.#isAnyUnheard(engagement, nowMs)) this.#engagements.delete(scope);
      } else if (haveReturned(engagement, this.#groups(scope, nowMs), nowMs)) {
        this.#engagements.set(scope, { ...engagement, untilMs: nowMs, returned: true });
        log.info({ namespace: scope }, 'the brake let go: those still silent get one more ttl');
        this.onLifted(scope);
      }
    }
  }

  #isInForce(engagement: Engagement, nowMs: number): boolean {
    const { resumedMs } = this.cache.pauses.in(engagement.namespace);
    return brakeStateOf([engagement], resumedMs, nowMs).brakedUntilMs > nowMs;
  }

  #isAnyUnheard({ namespace, returned, sinceMs, untilMs }: Engagement, nowMs: number): boolean {
    for (const { heartbeats } of this.#groups(namespace, nowMs)) {
      for (const { heardMs } of heartbeats)
        if (heardMs <= (returned ? untilMs : sinceMs)) return true;
    }
    return false;
  }

  *#groups(scope: Scope, nowMs: number): Generator<HeartbeatGroup> {
    for (const namespace of scope === undefined ? this.#heartbeats.keys() : [scope]) {
      const heartbeats = this.#heartbeats.get(namespace)?.values() ?? [];
      yield { heartbeats, state: this.stateIn(namespace, nowMs) };
    }
  }

  /** Undefined if the brake does not apply. */
  #decide(namespace: string, cadence: Cadence, nowMs: number): Verdict | undefined {
    const state = this.stateIn(namespace, nowMs);
    if (this.leader.options.brakeMs === 0 || isExemptFromBrake(cadence, state)) return undefined;
    const subject = { ...cadence, heardMs: lastHeardMs(cadence, state, nowMs) };
    const decideIn = (scope: Scope): Verdict => {
      const count = countHeartbeats(subject, this.#groups(scope, nowMs), nowMs);
      return { kind: decideBrake(count), scope, count };
    };
    const [here, everywhere] = [decideIn(namespace), decideIn(undefined)];
    // A silence that stays within one namespace does not stop the reaper in the others.
    const isWider = everywhere.kind === 'engage' && everywhere.count.silent > here.count.silent;
    return isWider || here.kind === 'clear' ? everywhere : here;
  }
}
