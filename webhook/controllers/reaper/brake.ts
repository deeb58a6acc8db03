// Counts the heartbeats on each tick, and keeps the brake's engagements for one term.
// shared/reaping/brake.ts has the rules.

import { messageOf } from '../../../shared/kube/errors.js';
import {
  applying,
  brakedUntilMs,
  countHeartbeats,
  decideBrake,
  endOf,
  getsThrough,
  haveReturned,
  isGivenUp,
  MAX_WAIT_MS,
  MIN_SILENT,
  ranOutMs,
  type BrakeState,
  type BrakeWait,
  type Engagement,
} from '../../../shared/reaping/brake.js';
import { expiresAtMs, silentAtMs, type Cadence } from '../../../shared/reaping/cadence.js';
import { shifted } from '../../../shared/reaping/report.js';
import { clusterTimeMs } from '../../../shared/time/now.js';
import type { Cache } from '../../cache/cache.js';
import type { LeaderContext } from '../../leader-context.js';
import { CLUSTER, Heartbeats, type BrakeScope } from './heartbeats.js';

export const TICK_MS = 500;
/** A large cluster is counted less often while nothing waits. A deletion counts for itself. */
const REST_MS_PER_HEARTBEAT = 0.05;
/** The report has room for so many. The next leader finds any others again. */
export const MAX_ENGAGEMENTS = 500;

/** A heartbeat that may go, if the others let it. */
interface Due {
  readonly namespace: string;
  readonly cadence: Cadence;
  readonly sinceMs: number;
  /** Called when its wait is over. */
  readonly wake: () => void;
}

export class Brake {
  readonly heartbeats = new Heartbeats();
  /** The last of each scope. One that has ended stays until all have renewed or gone. */
  readonly #engagements = new Map<BrakeScope, Engagement>();
  /** By id, the targets that are due. A wait is over once a later count has let its target go. */
  readonly #waits = new Map<string, BrakeWait & Pick<Due, 'wake'> & { isOver?: boolean }>();
  /** The API server's clock less the monotonic one. It is fixed, so that no jump ends the brake. */
  readonly #offsetMs: number;
  #countedMs = -Infinity;
  /** Those that have run out, by a fresh list too. */
  readonly #confirmed = new WeakSet<Engagement>();

  constructor(
    private readonly leader: LeaderContext,
    private readonly cache: Cache,
    private readonly onLifted: (scope: BrakeScope) => void,
  ) {
    const now = leader.client.now();
    this.#offsetMs = clusterTimeMs(now) - now.monotonicMs;
    const { brakeMs } = leader.options;
    for (const stored of brakeMs > 0 ? leader.inheritedEngagements : []) {
      const ours = shifted(stored, -this.#offsetMs);
      const untilMs = Math.min(ours.untilMs, now.monotonicMs + brakeMs);
      const leftMs = ours.leftMs && Math.min(ours.leftMs, brakeMs);
      this.#engagements.set(ours.namespace, { ...ours, untilMs, leftMs });
    }
  }

  brakedUntilMs(scope: BrakeScope, nowMs: number): number {
    if (this.#engagements.size === 0) return -Infinity;
    return brakedUntilMs(this.#applying(scope, nowMs), nowMs);
  }

  /** Whether the others let it go. If not, it waits. */
  allows(id: string, { namespace, cadence, sinceMs, wake }: Due, atMs: number): boolean {
    if (this.leader.options.brakeMs === 0 || this.#waits.get(id)?.isOver) return true;
    if (!this.#countsIn(namespace, namespace, atMs)(cadence))
      return ![namespace, CLUSTER].some((scope) =>
        this.#isUnconfirmed(this.#engagements.get(scope), atMs),
      );
    const wait = { namespace, sinceMs, untilMs: sinceMs + MAX_WAIT_MS, wake };
    if (this.#isOver(wait, (scope) => this.#stateOf(scope, atMs), atMs)) return true;
    if (![...this.#waits.values()].some((other) => other.namespace === namespace))
      this.leader.log.info({ namespace }, 'waiting to see whether the brake will engage');
    this.#waits.set(id, wait);
    return false;
  }

  isWaiting(id: string): boolean {
    const wait = this.#waits.get(id);
    return wait !== undefined && !wait.isOver;
  }

  endWait(id: string): void {
    this.#waits.delete(id);
  }

  async run(): Promise<void> {
    const { client, log, options, signal } = this.leader;
    while (options.brakeMs > 0 && !signal.aborted) {
      await this.#tick().catch((error: unknown) => {
        if (!signal.aborted) log.warn({ error: messageOf(error) }, 'could not count heartbeats');
      });
      await client.clock.sleep(TICK_MS, signal);
    }
  }

  countInForce(): number {
    const nowMs = this.#nowMs();
    return [...this.#engagements.keys()].filter((scope) => this.#inForce(scope, nowMs)).length;
  }

  /** On the API server's clock, with those that last longest first. */
  engagements(): Engagement[] {
    const nowMs = this.#nowMs();
    const all = [...this.#engagements.values()].sort((a, b) => endOf(b, nowMs) - endOf(a, nowMs));
    return all.map((engagement) => shifted(engagement, this.#offsetMs));
  }

  /** The wait of each namespace that ends last, on the API server's clock. */
  waits(): BrakeWait[] {
    const last = new Map<string, BrakeWait>();
    for (const { isOver, ...wait } of this.#waits.values()) {
      if (!isOver && wait.untilMs > (last.get(wait.namespace)?.untilMs ?? this.#nowMs()))
        last.set(wait.namespace, wait);
    }
    const shift = (ms: number): number => Math.round(ms + this.#offsetMs);
    return [...last.values()].map(({ namespace, sinceMs, untilMs }) => ({
      namespace,
      sinceMs: shift(sinceMs),
      untilMs: shift(untilMs),
    }));
  }

  #nowMs(): number {
    return this.leader.client.clock.monotonicMs();
  }

  async #tick(): Promise<void> {
    await this.#confirmRunOuts(this.#nowMs());
    const nowMs = this.#nowMs();
    for (const engagement of [...this.#engagements.values()]) this.#review(engagement, nowMs);
    this.#endWaits(nowMs);
    const isResting = nowMs < this.#countedMs + this.heartbeats.count() * REST_MS_PER_HEARTBEAT;
    if (isResting && ![...this.#waits.values()].some(({ isOver }) => !isOver)) return;
    this.#countedMs = nowMs;
    if (this.#scopesToBrake(nowMs).next().done) return;
    // A stalled watch looks like silence, so only a fresh list engages the brake.
    const listedMs = await this.cache.refresh();
    for (const scope of this.#scopesToBrake(listedMs)) this.#engage(scope, listedMs);
    this.#endWaits(listedMs);
  }

  #isUnconfirmed(engagement: Engagement | undefined, nowMs: number): boolean {
    if (!engagement || this.#confirmed.has(engagement)) return false;
    return ranOutMs(engagement, nowMs) > -Infinity;
  }

  /** A stalled watch may have hidden a return, so only a fresh list lets the brake run out. */
  async #confirmRunOuts(nowMs: number): Promise<void> {
    const isListed = ({ namespace: scope }: Engagement): boolean =>
      [...this.heartbeats.namespacesIn(scope)].some((each) => this.cache.isSynced(each));
    const ended = [...this.#engagements.values()].filter(
      (each) => this.#isUnconfirmed(each, nowMs) && isListed(each),
    );
    if (ended.length === 0 || (await this.cache.refresh()) < nowMs) return;
    for (const engagement of ended.filter(isListed)) {
      const lastMs = engagement.untilMs - 1;
      const { namespace: scope, sinceMs } = engagement;
      // The return may be over by now, so any renewal counts. A second outage gets a hold of its own.
      if (
        this.#inForce(scope, lastMs) &&
        haveReturned(this.#counted(scope, lastMs), engagement, sinceMs)
      )
        this.#letGo(engagement, lastMs);
      this.#confirmed.add(engagement);
    }
  }

  #applying(scope: BrakeScope, nowMs: number): Engagement[] {
    const both = [this.#engagements.get(scope), this.#engagements.get(CLUSTER)];
    return applying(both, this.cache.pauses.in(scope).resumedMs, nowMs);
  }

  /** The scope's own engagement, if that is in force. */
  #inForce(scope: BrakeScope, nowMs: number): Engagement | undefined {
    const own = this.#applying(scope, nowMs).find(({ namespace }) => namespace === scope);
    return own && !own.returned && endOf(own, nowMs) > nowMs ? own : undefined;
  }

  /** Which of a namespace's heartbeats count in `scope`. A tenant's resume speaks only for its own. */
  #countsIn(scope: BrakeScope, namespace: string, nowMs: number): (cadence: Cadence) => boolean {
    const { resumedMs } = this.cache.pauses.in(scope);
    const engagements = [this.#engagements.get(namespace), ...this.#applying(scope, nowMs)];
    const ranOutAtMs = Math.max(...engagements.map((each) => ranOutMs(each, nowMs)));
    return (cadence) => !isGivenUp(cadence, resumedMs, ranOutAtMs);
  }

  #counted(scope: BrakeScope, nowMs: number): Cadence[] {
    const counted: Cadence[] = [];
    for (const namespace of this.heartbeats.namespacesIn(scope)) {
      if (!this.cache.isSynced(namespace)) continue;
      const counts = this.#countsIn(scope, namespace, nowMs);
      for (const cadence of this.heartbeats.in(namespace))
        if (counts(cadence)) counted.push(cadence);
    }
    return counted;
  }

  #stateOf(scope: BrakeScope, nowMs: number): BrakeState {
    if (this.heartbeats.isCalm(scope, nowMs)) return 'running';
    const state = decideBrake(countHeartbeats(this.#counted(scope, nowMs), nowMs));
    // A cache that has lost its place counts no heartbeat, which is no sign that all are well.
    const isBlind = [...this.heartbeats.namespacesIn(scope)].some((ns) => !this.cache.isSynced(ns));
    return isBlind && state === 'running' ? 'waiting' : state;
  }

  /** `atMs` is the time of the count. A target stays beyond its wait until it is counted, and the brake has engaged. */
  #isOver(wait: BrakeWait, stateOf: (scope: BrakeScope) => BrakeState, atMs: number): boolean {
    if (atMs < wait.sinceMs || !this.cache.isSynced(wait.namespace)) return false;
    return [wait.namespace, CLUSTER].every((scope) => {
      const state = stateOf(scope);
      if (state === 'braked' && !this.#inForce(scope, atMs)) return false;
      return state === 'running' || atMs + TICK_MS >= wait.untilMs;
    });
  }

  #endWaits(atMs: number): void {
    const states = new Map<BrakeScope, BrakeState>();
    const stateOf = (scope: BrakeScope): BrakeState => {
      const state = states.get(scope) ?? this.#stateOf(scope, atMs);
      states.set(scope, state);
      return state;
    };
    for (const wait of this.#waits.values()) {
      if (wait.isOver || !this.#isOver(wait, stateOf, atMs)) continue;
      wait.isOver = true;
      wait.wake();
    }
  }

  /** The cluster comes first, since its engagement covers the namespaces. */
  *#scopesToBrake(nowMs: number): Generator<BrakeScope> {
    const troubled = [...this.heartbeats.namespacesIn(CLUSTER)].filter(
      (each) => !this.heartbeats.isCalm(each, nowMs),
    );
    if (troubled.length === 0) return;
    const isClusterSilent = this.#stateOf(CLUSTER, nowMs) === 'braked';
    if (isClusterSilent && !this.#inForce(CLUSTER, nowMs)) yield CLUSTER;
    for (const namespace of troubled) {
      if (this.#inForce(namespace, nowMs)) continue;
      // Under the cluster's engagement, only a later silence gets a countdown of its own.
      const cover = this.#applying(namespace, nowMs).find((each) => endOf(each, nowMs) > nowMs);
      const heartbeats = this.#counted(namespace, nowMs);
      const silent = heartbeats.filter(
        (each) => silentAtMs(each) <= nowMs && each.heardMs > (cover?.sinceMs ?? -Infinity),
      ).length;
      const isEnough = silent >= MIN_SILENT || (isClusterSilent && !cover);
      if (isEnough && 2 * silent > heartbeats.length) yield namespace;
    }
  }

  #engage(scope: BrakeScope, listedMs: number): void {
    const { log, metrics, options } = this.leader;
    const heartbeats = this.#counted(scope, listedMs);
    const silent = heartbeats.filter((each) => silentAtMs(each) <= listedMs);
    const sinceMs = this.#nowMs();
    this.#engagements.set(scope, {
      namespace: scope,
      silent: silent.length,
      total: scope === CLUSTER ? heartbeats.length : undefined,
      onsetMs: silent.reduce((last, { heardMs }) => Math.max(last, heardMs), -Infinity),
      sinceMs,
      untilMs: sinceMs + options.brakeMs,
      leftMs: options.brakeMs,
    });
    metrics.brakeEngagements.inc();
    const heard = heartbeats.length - silent.length;
    log.warn(
      { namespace: scope, silent: silent.length, heard, holdSeconds: options.brakeMs / 1000 },
      'the brake engaged: many heartbeats fell silent together',
    );
  }

  /** Lets go if the heartbeats have returned, and otherwise starts or stops the countdown. */
  #review(engagement: Engagement, nowMs: number): void {
    const { namespace: scope } = engagement;
    // A new leader's cache is empty at first, which is not the end of the silence.
    const isSynced = this.cache.isSynced(scope);
    if (!this.#inForce(scope, nowMs)) {
      const { untilMs } = engagement;
      const wasResumed = endOf(engagement, nowMs) > nowMs;
      const isNeeded =
        !isSynced || this.heartbeats.hasAny(scope, ({ heardMs }) => heardMs <= untilMs);
      if (wasResumed || !isNeeded) this.#engagements.delete(scope);
      return;
    }
    const heartbeats = this.#counted(scope, nowMs);
    // As of the last renewal that is known, since a watch may bring the news late.
    const hasReturned = haveReturned(heartbeats, engagement, this.heartbeats.heardMs);
    if (hasReturned && this.#letGo(engagement, nowMs)) return;
    const isCounting =
      (!isSynced || heartbeats.some((each) => expiresAtMs(each) <= nowMs)) &&
      (this.leader.options.isBrakeLimitHard ||
        this.heartbeats.hasAny(CLUSTER, (each) => getsThrough(each, engagement, nowMs)));
    if (isCounting === (engagement.leftMs === undefined)) return;
    const untilMs = endOf(engagement, nowMs);
    const leftMs = isCounting ? undefined : Math.ceil(untilMs - nowMs);
    this.#engagements.set(scope, { ...engagement, untilMs, leftMs });
  }

  /** Others' return shows nothing of one namespace's route, so each stays braked until its own. */
  #letGo(engagement: Engagement, nowMs: number): boolean {
    const { log } = this.leader;
    const { namespace: scope } = engagement;
    if (!this.cache.isSynced(scope)) return false;
    const left = [...this.heartbeats.namespacesIn(scope)].flatMap((namespace) => {
      if (namespace === scope || !this.#applying(namespace, nowMs).includes(engagement)) return [];
      const heartbeats = this.#counted(namespace, nowMs);
      const { silent } = countHeartbeats(heartbeats, nowMs);
      const own = { ...engagement, namespace, silent, total: undefined };
      return haveReturned(heartbeats, own, this.heartbeats.heardMs) ? [] : [own];
    });
    if (left.length > 0 && left.length + this.#engagements.size > MAX_ENGAGEMENTS) return false;
    for (const own of left) {
      const { namespace, silent } = own;
      this.#engagements.set(namespace, own);
      log.info({ namespace, silent }, 'the brake stays on in this namespace');
    }
    const ended = { ...engagement, untilMs: nowMs, leftMs: undefined, returned: true };
    this.#engagements.set(scope, ended);
    log.info({ namespace: scope }, 'the brake let go: those still silent get one more ttl');
    this.onLifted(scope);
    return true;
  }
}
