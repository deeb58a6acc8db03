// Keeps the leader's report on its Lease up to date: its settings, its problems and the brake's state.

import { messageOf } from '../../shared/kube/errors.js';
import { isAllowed, whoAmI } from '../../shared/kube/reviews.js';
import {
  MAY_NOT_DELETE_PODS,
  type Problem,
  type ReaperReport,
} from '../../shared/reaping/report.js';
import { isFenced } from '../../shared/store/fence.js';
import type { Cache } from '../cache/cache.js';
import type { LeaderContext } from '../leader-context.js';
import { scopesOf } from '../runtime.js';
import { MAX_ENGAGEMENTS, type Brake } from './reaper/brake.js';

const REPORT_EVERY_MS = 500;
const CHECK_RIGHTS_EVERY_MS = 30_000;
/** These keep the report far below the limit on annotations. */
const MAX_WAITS = 100;
const MAX_PROBLEMS = 50;
const MAX_PROBLEM_LENGTH = 500;

export class Reporter {
  #user: string | undefined;
  #isFenced = false;
  #forbidden: Problem[] = [];
  #logged = new Set<string>();
  #published = '';

  constructor(
    private readonly leader: LeaderContext,
    private readonly brake: Brake,
    private readonly cache: Cache,
  ) {}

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
      const text = `${MAY_NOT_DELETE_PODS}${namespace ? ` in namespace ${namespace}` : ''}`;
      if (!(await isAllowed(client, need))) forbidden.push({ namespace, text });
    }
    this.#forbidden = forbidden;
  }

  async #checkFence(): Promise<void> {
    const { call, client, isObserver, options } = this.leader;
    if (!isObserver) this.#isFenced = await isFenced(client, options.namespace, call);
  }

  async #publish(): Promise<void> {
    const { leader } = this;
    const { log, options, signal } = leader;
    const problems = this.problems();
    for (const { namespace, text } of problems) {
      if (!this.#logged.has(text))
        log.error({ namespace, problem: text }, 'the reaper cannot work');
    }
    this.#logged = new Set(problems.map(({ text }) => text));
    const waits = this.brake.waits().slice(0, MAX_WAITS);
    const report: Omit<ReaperReport, 'leader'> = {
      user: this.#user,
      namespaces: options.namespaces,
      webhook: options.webhook,
      maxSkewMs: options.maxSkewMs,
      missingLeaseGraceMs: options.missingLeaseGraceMs,
      gcSelector: options.gcSelector,
      fenced: this.#isFenced || undefined,
      problems: problems
        .slice(0, MAX_PROBLEMS)
        .map(({ namespace, text }) => ({ namespace, text: text.slice(0, MAX_PROBLEM_LENGTH) })),
      holds: this.brake.engagements().slice(0, MAX_ENGAGEMENTS),
      doubts: waits.length > 0 ? waits : undefined,
    };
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
