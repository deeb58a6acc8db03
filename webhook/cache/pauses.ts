import { byName } from '../../shared/kube/resource.js';
import { PAUSE_ALL_LEASE, PAUSE_LEASE } from '../../shared/lease/labels.js';
import type { Lease } from '../../shared/lease/lease.js';
import {
  combinePauses,
  recordPause,
  type Pause,
  type PauseRecord,
} from '../../shared/reaping/pause.js';
import type { Problem } from '../../shared/reaping/report.js';
import { splitKey, type LeaderContext } from '../leader-context.js';
import { MultiInformer } from './multi-informer.js';

type PauseInformer = MultiInformer<Lease, PauseRecord>;

/** The pauses of each namespace and of the cluster. A deletion must follow `reread`. */
export class Pauses {
  readonly #own: PauseInformer;
  readonly #all: PauseInformer;
  /** By namespace, with undefined for the cluster's. An entry outlives its Lease. */
  readonly #pauses = new Map<string | undefined, Pause>();

  constructor(
    private readonly leader: LeaderContext,
    /** Told when a pause ends sooner than it was going to, or there is a resume. */
    private readonly onLifted: (namespace: string | undefined) => void,
  ) {
    const { client, options } = leader;
    const watch = (name: string, scopes?: string[]): PauseInformer =>
      new MultiInformer<Lease, PauseRecord>(
        leader,
        (namespace) => ({
          resource: client.leases(namespace),
          ...byName(name),
          transform: (lease, previous, isEvent) =>
            recordPause(lease, previous, client.now(), options.maxSkewMs, isEvent),
          onChange: (key, pause) => this.#set(scopes ? undefined : splitKey(key).namespace, pause),
        }),
        scopes,
      );
    this.#own = watch(PAUSE_LEASE);
    this.#all = watch(PAUSE_ALL_LEASE, [options.namespace]);
  }

  /** What applies in a namespace, or in all of them. */
  in(namespace: string | undefined): Pause {
    return combinePauses(this.#pauses.get(namespace), this.#pauses.get(undefined));
  }

  /** The cluster's own. Undefined while it cannot be read. */
  ofCluster(): Pause | undefined {
    return this.#all.isSynced(undefined) ? this.in(undefined) : undefined;
  }

  isSettled(): boolean {
    return this.#all.isSettled();
  }

  countInForce(): number {
    const nowMs = this.leader.client.clock.monotonicMs();
    return [...this.#pauses.values()].filter(({ untilMs }) => untilMs > nowMs).length;
  }

  async reread(namespace: string): Promise<void> {
    const { leader } = this;
    const read = (informer: PauseInformer, where: string, name: string): Promise<unknown> =>
      informer.reread(`${where}/${name}`, leader.client.leases(where).find(name, leader.call));
    await Promise.all([
      read(this.#own, namespace, PAUSE_LEASE),
      read(this.#all, leader.options.namespace, PAUSE_ALL_LEASE),
    ]);
  }

  /** A namespace's Leases that cannot be read are the cache's to report. */
  *problems(): Generator<Problem> {
    for (const problem of this.#all.problems()) yield { ...problem, namespace: undefined };
  }

  async run(): Promise<void> {
    await Promise.all([this.#own, this.#all].map((part) => part.run(this.leader.signal)));
  }

  #set(namespace: string | undefined, record: Pause | undefined): void {
    const { client, log } = this.leader;
    const nowMs = client.clock.monotonicMs();
    const before = combinePauses(this.#pauses.get(namespace));
    // Deleting the Lease ends the pause now, but is no resume.
    const pause = record ?? { ...before, untilMs: Math.min(before.untilMs, nowMs) };
    this.#pauses.set(namespace, pause);
    const was = before.untilMs > nowMs;
    const is = pause.untilMs > nowMs;
    if (was !== is) log.info({ namespace }, is ? 'deletion is paused' : 'a pause was ended');
    if (pause.untilMs < before.untilMs || pause.resumedMs > before.resumedMs) {
      this.onLifted(namespace);
    }
  }
}
