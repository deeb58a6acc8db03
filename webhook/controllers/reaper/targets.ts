// What the reaper may delete, and the facts that each is judged by.

import type { KubeObject, Metadata } from '../../../shared/kube/objects.js';
import {
  decideReap,
  silenceFor,
  SUBJECT_RULES,
  type ReapDecision,
  type ReapFacts,
  type Silence,
} from '../../../shared/reaping/decision.js';
import { cadenceOf, recordPod, type LeaseRecord } from '../../../shared/reaping/records.js';
import type { ArmedKind } from '../../../shared/subjects/rules/reaping.js';
import type { Now } from '../../../shared/time/now.js';
import type { Cache } from '../../cache/cache.js';
import { splitKey, type LeaderContext } from '../../leader-context.js';
import type { Brake } from './brake.js';

/** `key` is that of its Lease. A pod is judged apart from an owner that has its name. */
export interface ReapTarget {
  readonly kind: ArmedKind;
  readonly key: string;
}

/** What a fresh read has found. The Lease and the pauses that it finds go into the cache. */
export interface FreshFacts {
  /** What would be deleted. */
  readonly object: KubeObject;
  readonly namespace: Metadata;
}

export function idOf({ kind, key }: ReapTarget): string {
  return kind === 'pod' ? key : `${key}/${kind}`;
}

export class Targets {
  /** A confined server deletes no Namespace. */
  readonly #kinds: readonly ArmedKind[];
  /** By id: those that are deleted, or reported by a dry run, though the cache still has them. */
  readonly #settled = new Map<string, string>();

  constructor(
    private readonly leader: LeaderContext,
    private readonly cache: Cache,
    private readonly brake: Brake,
  ) {
    this.#kinds = leader.options.namespaces ? ['pod', 'owner'] : ['pod', 'owner', 'namespace'];
  }

  /** Those that a Lease's key stands for, now or with the `previous` version of the Lease. */
  at(key: string, previous?: LeaseRecord): ReapTarget[] {
    const { name } = splitKey(key);
    const versions = [previous, this.cache.leases.get(key)];
    return this.#kinds
      .filter((kind) => versions.some((lease) => SUBJECT_RULES[kind].concerns(name, lease)))
      .map((kind) => ({ kind, key }));
  }

  /** Of what would be deleted. */
  uidOf({ kind, key }: ReapTarget): string | undefined {
    const { leases, pods } = this.cache;
    const facts = { lease: leases.get(key), pod: pods.get(key), namespace: undefined };
    return SUBJECT_RULES[kind].uidIn(facts);
  }

  /** By the cache, but for what is `fresh`. */
  decide(target: ReapTarget, now: Now, fresh?: FreshFacts): ReapDecision {
    return decideReap(target.kind, this.#facts(target, now, fresh), this.leader.options, now);
  }

  #facts({ kind, key }: ReapTarget, now: Now, fresh?: FreshFacts): ReapFacts {
    const { cache, leader } = this;
    const { options } = leader;
    const name = splitKey(key).namespace;
    const pod = cache.pods.get(key);
    return {
      namespace: fresh?.namespace ?? cache.namespaces.get(name),
      isServers: name === options.namespace,
      pod: fresh && kind === 'pod' ? recordPod(fresh.object, pod, now.monotonicMs) : pod,
      lease: cache.leases.get(key),
      writableSinceMs: leader.writableSinceMs(),
      pausedUntilMs: cache.pauses.in(name).untilMs,
      brakedUntilMs: this.brake.brakedUntilMs(name, now.monotonicMs),
    };
  }

  /** Its silence, if people are to be told before it goes. A dry run deletes nothing, so it warns nobody. */
  announcedSilence(target: ReapTarget, now: Now): Silence | undefined {
    const { options } = this.leader;
    if (options.dryRun || this.isSettled(target)) return undefined;
    const silence = silenceFor(target.kind, this.#facts(target, now), options, now);
    return silence && silence.limitMs >= options.minWarningTtlMs ? silence : undefined;
  }

  /** Whether silence would get it deleted. */
  isArmed(target: ReapTarget): boolean {
    return this.decide(target, this.leader.client.now()).kind !== 'spare';
  }

  /** Call this whenever the cache changes for a target. */
  update(target: ReapTarget): void {
    const isArmed = this.isArmed(target);
    const isSettled = isArmed && this.isSettled(target);
    if (!isSettled) this.#settled.delete(idOf(target));
    const lease = isArmed && !isSettled ? this.cache.leases.get(target.key) : undefined;
    this.brake.heartbeats.follow(splitKey(target.key).namespace, idOf(target), cadenceOf(lease));
  }

  /** Names one silence of one object. */
  episodeOf(target: ReapTarget): string {
    return `${this.uidOf(target)}|${this.cache.leases.get(target.key)?.fingerprint}`;
  }

  settle(target: ReapTarget, episode: string): void {
    this.#settled.set(idOf(target), episode);
    this.update(target);
  }

  isSettled(target: ReapTarget): boolean {
    const episode = this.#settled.get(idOf(target));
    return episode !== undefined && episode === this.episodeOf(target);
  }
}
