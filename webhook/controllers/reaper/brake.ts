// Keeps the brake's state for one term. shared/reaping/brake.ts has the rules.

import {
  asSubject,
  brakeStateOf,
  countHeartbeats,
  countSince,
  decideBrake,
  earliestHeardMs,
  haveReturned,
  MAX_DOUBT_MS,
  type BrakeState,
  type Cadence,
  type Doubt,
  type Engagement,
  type HeartbeatCount,
} from '../../../shared/reaping/brake.js';
import { shifted } from '../../../shared/reaping/report.js';
import { clusterTimeMs } from '../../../shared/time/now.js';
import type { Cache } from '../../cache/cache.js';
import type { LeaderContext } from '../../leader-context.js';
import { Heartbeats } from './heartbeats.js';

const TICK_MS = 500;
/** A target that the brake has turned away is judged again this often. */
const ASK_EVERY_MS = 1000;
/** The report has room for so many. The next leader finds any others again. */
export const MAX_ENGAGEMENTS = 500;

/** A namespace, or undefined for the cluster. */
type Scope = string | undefined;

/** A heartbeat that is due to be reaped. */
interface Subject {
  readonly namespace: string;
  readonly cadence: Cadence;
  /** Since when nothing but the brake has kept it (monotonic). */
  readonly dueMs: number;
}

interface Verdict {
  readonly kind: ReturnType<typeof decideBrake>;
  readonly scope: Scope;
  readonly count: HeartbeatCount;
}

/** The heartbeats are counted only when one is due to go. */
export class Brake {
  readonly #heartbeats: Heartbeats;
  /** By id, the targets that were turned away without an engagement, and when to ask again. */
  readonly #waiting = new Map<string, { readonly doubt?: Doubt; readonly askMs: number }>();
  /** The namespaces whose doubt has been logged. */
  #logged = new Set<string>();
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
    this.#heartbeats = new Heartbeats(
      (namespace, view) => this.stateIn(namespace, this.#nowMs(), view),
      brakeMs,
    );
    for (const stored of brakeMs > 0 ? leader.inheritedEngagements : []) {
      const ours = shifted(stored, -this.#offsetMs);
      const untilMs = Math.min(ours.untilMs, ours.sinceMs + brakeMs, now.monotonicMs + brakeMs);
      this.#engagements.set(ours.namespace, { ...ours, untilMs });
    }
  }

  /** Takes in a change to the cache. With no cadence, the target no longer counts. */
  follow(namespace: string, id: string, cadence: Cadence | undefined): void {
    if (cadence) this.#heartbeats.set(namespace, id, cadence);
    else this.#heartbeats.delete(namespace, id, this.#nowMs());
  }

  stateIn(namespace: string, nowMs: number, view: 'own' | 'others' = 'own'): BrakeState {
    const engagements = [this.#engagements.get(namespace), this.#engagements.get(undefined)];
    const { resumedMs } = this.cache.pauses.in(view === 'own' ? namespace : undefined);
    return brakeStateOf(engagements, resumedMs, nowMs);
  }

  /** Whether the other heartbeats let this one be reaped. If not, call `consider`. */
  allows(id: string, subject: Subject, askedMs: number): boolean {
    const kind = this.#decide(subject, askedMs)?.kind ?? 'clear';
    const { namespace, dueMs } = subject;
    const doubt = { namespace, sinceMs: dueMs, untilMs: dueMs + MAX_DOUBT_MS };
    const askMs = this.#nowMs() + ASK_EVERY_MS;
    if (kind === 'clear') this.#waiting.delete(id);
    else if (kind === 'engage') this.#waiting.set(id, { askMs });
    else this.#waiting.set(id, { doubt, askMs: Math.min(askMs, doubt.untilMs) });
    return kind === 'clear';
  }

  /** Engages the brake, if a fresh list bears out the cache: a stalled watch looks like silence. */
  async consider(subject: Subject): Promise<void> {
    const { log, metrics, options } = this.leader;
    const askedMs = this.#nowMs();
    if (this.#decide(subject, askedMs)?.kind !== 'engage') return;
    await this.cache.refresh();
    const sinceMs = this.#nowMs();
    if (this.stateIn(subject.namespace, sinceMs).brakedUntilMs > sinceMs) return;
    const verdict = this.#decide(subject, askedMs);
    if (verdict?.kind !== 'engage') return;
    // A namespace that has resumed must not replace the engagement that others are still under.
    const scope = this.#isInForce(undefined, sinceMs) ? subject.namespace : verdict.scope;
    const { silent, heard } = verdict.count;
    const times = {
      onsetMs: earliestHeardMs(subject.cadence),
      sinceMs,
      untilMs: sinceMs + options.brakeMs,
    };
    this.#engagements.set(scope, { namespace: scope, silent, ...times });
    metrics.brakeEngagements.inc();
    log.warn(
      { namespace: scope, silent, heard, holdSeconds: options.brakeMs / 1000 },
      'the brake engaged: many heartbeats fell silent together',
    );
  }

  askAgainMs(id: string): number {
    return this.#waiting.get(id)?.askMs ?? -Infinity;
  }

  isInDoubt(id: string): boolean {
    return this.#waiting.get(id)?.doubt !== undefined;
  }

  endDoubt(id: string): void {
    this.#waiting.delete(id);
  }

  async run(): Promise<void> {
    const { client, signal } = this.leader;
    while (!signal.aborted) {
      this.#tick(this.#nowMs());
      await client.clock.sleep(TICK_MS, signal);
    }
  }

  countInForce(): number {
    const nowMs = this.#nowMs();
    return [...this.#engagements.keys()].filter((scope) => this.#isInForce(scope, nowMs)).length;
  }

  /** On the API server's clock, with those that last longest first. */
  engagements(): Engagement[] {
    const all = [...this.#engagements.values()].sort((a, b) => b.untilMs - a.untilMs);
    return all.map((engagement) => shifted(engagement, this.#offsetMs));
  }

  /** The one of each namespace that ends last, on the API server's clock. */
  doubts(): Doubt[] {
    const last = new Map<string, Doubt>();
    for (const { doubt } of this.#waiting.values()) {
      if (doubt && doubt.untilMs > (last.get(doubt.namespace)?.untilMs ?? this.#nowMs()))
        last.set(doubt.namespace, doubt);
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

  /** Lets go where the heartbeats have returned, and forgets what no longer matters. */
  #tick(nowMs: number): void {
    this.#heartbeats.forgetDeparted(nowMs);
    for (const [scope, engagement] of [...this.#engagements]) {
      // A new leader's cache is empty at first, which is not the end of the silence.
      if (!this.cache.isSynced(scope)) continue;
      if (!this.#isInForce(scope, nowMs)) {
        if (!this.#isAnyUnheard(engagement)) this.#engagements.delete(scope);
      } else if (scope === undefined) this.#narrow(engagement, nowMs);
      else if (haveReturned(countSince(engagement, [this.#heartbeats.in(scope)], nowMs)))
        this.#letGo(engagement, nowMs);
    }
    const doubted = new Set(this.doubts().map(({ namespace }) => namespace));
    for (const namespace of doubted) {
      if (this.#logged.has(namespace)) continue;
      this.leader.log.info({ namespace }, 'waiting to see whether the brake will engage');
    }
    this.#logged = doubted;
  }

  /**
   * Lets go of the cluster once its heartbeats have returned, or none is left to protect. Others'
   * return shows nothing of one namespace's route, so each that is still silent stays braked.
   */
  #narrow(engagement: Engagement, nowMs: number): void {
    const counts = [...this.#heartbeats.namespaces()]
      .map((namespace) => ({
        namespace,
        ...countSince(engagement, [this.#heartbeats.in(namespace)], nowMs),
      }))
      .filter(({ silent }) => silent > 0);
    const overall = countSince(engagement, this.#heartbeats.everywhere(), nowMs);
    if (counts.length > 0 && !haveReturned(overall)) return;
    const left = counts.filter(
      (each) => !haveReturned(each) && !this.#isInForce(each.namespace, nowMs),
    );
    if (left.length > 0 && left.length + this.#engagements.size > MAX_ENGAGEMENTS) return;
    for (const { namespace, silent } of left) {
      this.#engagements.set(namespace, { ...engagement, namespace, silent });
      this.leader.log.info({ namespace, silent }, 'the brake stays on in this namespace');
    }
    this.#letGo(engagement, nowMs);
  }

  #letGo(engagement: Engagement, nowMs: number): void {
    const { namespace } = engagement;
    this.#engagements.set(namespace, { ...engagement, untilMs: nowMs, returned: true });
    this.leader.log.info({ namespace }, 'the brake let go: those still silent get one more ttl');
    this.onLifted(namespace);
  }

  #isInForce(scope: Scope, nowMs: number): boolean {
    const { resumedMs } = this.cache.pauses.in(scope);
    return brakeStateOf([this.#engagements.get(scope)], resumedMs, nowMs).brakedUntilMs > nowMs;
  }

  #isAnyUnheard({ namespace, returned, sinceMs, untilMs }: Engagement): boolean {
    for (const each of namespace === undefined ? this.#heartbeats.namespaces() : [namespace]) {
      for (const { heardMs } of this.#heartbeats.in(each).heartbeats)
        if (heardMs <= (returned ? untilMs : sinceMs)) return true;
    }
    return false;
  }

  /** Undefined if the brake does not apply. */
  #decide({ namespace, cadence, dueMs }: Subject, nowMs: number): Verdict | undefined {
    const state = this.stateIn(namespace, nowMs);
    const subject = asSubject(cadence, state, this.leader.options.brakeMs, nowMs);
    if (!subject) return undefined;
    const decideIn = (scope: Scope): Verdict => {
      const groups = scope ? [this.#heartbeats.in(scope)] : this.#heartbeats.everywhere(namespace);
      const count = countHeartbeats(subject, groups, nowMs);
      return { kind: decideBrake(count, nowMs - dueMs), scope, count };
    };
    const [here, everywhere] = [decideIn(namespace), decideIn(undefined)];
    // A silence that stays within one namespace does not stop the reaper in the others.
    const isWider = everywhere.kind === 'engage' && everywhere.count.silent > here.count.silent;
    return isWider || here.kind === 'clear' ? everywhere : here;
  }
}
