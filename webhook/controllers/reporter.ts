// Keeps the leader's report on its Lease up to date: its settings, its problems and the brake's state.

import { messageOf } from '../../shared/kube/errors.js';
import { isAllowed, whoAmI } from '../../shared/kube/reviews.js';
import { anonymised } from '../../shared/reaping/anonymity.js';
import {
  MAY_NOT_DELETE_PODS,
  NO_ACCOUNT,
  pauseForReport,
  type Problem,
  type ReaperReport,
} from '../../shared/reaping/report.js';
import { isFenced } from '../../shared/store/fence.js';
import { accountIn } from '../../shared/store/servers.js';
import { clusterTimeMs } from '../../shared/time/now.js';
import type { Cache } from '../cache/cache.js';
import type { LeaderContext } from '../leader-context.js';
import { scopesOf } from '../runtime.js';
import { MAX_ENGAGEMENTS, type Brake } from './reaper/brake.js';

const REPORT_EVERY_MS = 500;
const SETTLE_POLL_MS = 20;
const CHECK_RIGHTS_EVERY_MS = 30_000;
/** These keep the report far below the limit on annotations. */
const MAX_WAITS = 100;
const MAX_PROBLEMS = 50;

export class Reporter {
  #user: string | undefined;
  #isFenced = false;
  #forbidden: Problem[] = [];
  #logged = new Set<string>();
  #published = '';
  /** The API server's clock less the monotonic one. It is fixed, so that a pause's times stay the same. */
  readonly #offsetMs: number;

  constructor(
    private readonly leader: LeaderContext,
    private readonly brake: Brake,
    private readonly cache: Cache,
  ) {
    const now = leader.client.now();
    this.#offsetMs = clusterTimeMs(now) - now.monotonicMs;
  }

  problems(): Problem[] {
    return [...this.cache.problems(), ...this.#forbidden];
  }

  /** Whether the admission policy limited the server's account when it last looked. */
  isFenced(): boolean {
    return this.#isFenced;
  }

  async run(): Promise<void> {
    const { client, signal } = this.leader;
    // Not awaited, so that a review which hangs does not delay the hand-over.
    void this.#keepCheckingRights();
    // Until then it knows neither the cluster's pause nor the UIDs, so the last leader's report is better.
    const { namespaces, pauses } = this.cache;
    while (!signal.aborted && !(namespaces.informer.isSettled() && pauses.isSettled()))
      await client.clock.sleep(SETTLE_POLL_MS, signal);
    while (!signal.aborted) {
      await this.#publish();
      await client.clock.sleep(REPORT_EVERY_MS, signal);
    }
  }

  async #keepCheckingRights(): Promise<void> {
    const { client, signal } = this.leader;
    while (!signal.aborted) {
      // A review that fails shows nothing, and the next one may work.
      await Promise.allSettled([this.#checkRights(), this.#checkFence()]);
      await client.clock.sleep(CHECK_RIGHTS_EVERY_MS, signal);
    }
  }

  async #checkRights(): Promise<void> {
    const { client, options } = this.leader;
    this.#user ??= await whoAmI(client, this.leader.call);
    const forbidden: Problem[] = [];
    for (const namespace of options.dryRun ? [] : scopesOf(options)) {
      const need = { verb: 'delete', group: '', resource: 'pods', namespace };
      if (!(await isAllowed(client, need)))
        forbidden.push({ namespace, text: MAY_NOT_DELETE_PODS });
    }
    this.#forbidden = forbidden;
  }

  async #checkFence(): Promise<void> {
    const { call, client, isObserver, options } = this.leader;
    if (!isObserver) this.#isFenced = await isFenced(client, options.namespace, call);
  }

  #log(problems: readonly Problem[]): void {
    const keyOf = (problem: Problem): string => JSON.stringify(problem);
    for (const { namespace, text, cause } of problems.filter(
      (each) => !this.#logged.has(keyOf(each)),
    ))
      this.leader.log.error(
        { namespace, problem: cause ? `${text}: ${cause}` : text },
        'the reaper cannot work',
      );
    this.#logged = new Set(problems.map(keyOf));
  }

  #report(problems: readonly Problem[]): Omit<ReaperReport, 'leader'> {
    const { options } = this.leader;
    const { namespaces, pauses } = this.cache;
    const waits = this.brake.waits().slice(0, MAX_WAITS);
    const pause = pauses.ofCluster();
    const user = this.#user;
    const report = {
      user: user && (accountIn({ user }) ? user : NO_ACCOUNT),
      namespaces: options.namespaces,
      webhook: options.webhook,
      maxSkewMs: options.maxSkewMs,
      missingLeaseGraceMs: options.missingLeaseGraceMs,
      gcSelector: options.gcSelector,
      fenced: this.#isFenced || undefined,
      problems: problems.slice(0, MAX_PROBLEMS).map(({ namespace, text }) => ({ namespace, text })),
      pause: pause && pauseForReport(pause, this.#offsetMs),
      holds: this.brake.engagements().slice(0, MAX_ENGAGEMENTS),
      doubts: waits.length > 0 ? waits : undefined,
    };
    return anonymised(report, options.namespace, (name) => namespaces.get(name)?.uid);
  }

  async #publish(): Promise<void> {
    const { leader } = this;
    const { log, signal } = leader;
    const problems = this.problems();
    this.#log(problems);
    const report = this.#report(problems);
    const text = JSON.stringify(report);
    if (text === this.#published) return;
    try {
      // While the leader's own renewals fail, this would fail too.
      if (!(await leader.proveWritable())) return;
      await leader.publish(report);
      this.#published = text;
    } catch (error) {
      if (!signal.aborted) log.warn({ error: messageOf(error) }, 'could not write the report');
    }
  }
}
