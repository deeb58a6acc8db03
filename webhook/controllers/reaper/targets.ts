// What the reaper may delete, and the facts that each is judged by.

import type { KubeObject, Metadata } from '../../../shared/kube/objects.js';
import { NAMESPACE_LEASE } from '../../../shared/lease/labels.js';
import { namespaceConsentIn } from '../../../shared/reaping/consent.js';
import {
  decideNamespaceReap,
  decideOwnerReap,
  decideReap,
  type ReapDecision,
} from '../../../shared/reaping/decision.js';
import {
  cadenceOf,
  recordPod,
  type LeaseRecord,
  type PodRecord,
} from '../../../shared/reaping/records.js';
import type { Now } from '../../../shared/time/now.js';
import type { Cache } from '../../cache/cache.js';
import { splitKey, type LeaderContext } from '../../leader-context.js';
import type { Brake } from './brake.js';

/** `key` is that of its Lease. A pod is judged apart from an owner that has its name. */
export type ReapTarget =
  | { readonly kind: 'pod'; readonly key: string }
  /** A Lease that owns objects. */
  | { readonly kind: 'owner'; readonly key: string }
  /** The Namespace that the Lease is in. */
  | { readonly kind: 'namespace'; readonly key: string };

/** What a fresh read has found. The Lease and the pauses that it finds go into the cache. */
export interface FreshFacts {
  /** What would be deleted. */
  readonly object: KubeObject;
  readonly namespace: Metadata;
}

const NOT_ARMED: ReapDecision = { kind: 'spare', why: 'not armed' };

export function idOf({ kind, key }: ReapTarget): string {
  return kind === 'pod' ? key : `${key}/${kind}`;
}

export class Targets {
  /** By id: those that are deleted, or reported by a dry run, though the cache still has them. */
  readonly #settled = new Map<string, string>();

  constructor(
    private readonly leader: LeaderContext,
    private readonly cache: Cache,
    private readonly brake: Brake,
  ) {}

  /** Those that a Lease's key stands for, now or with the `previous` version of the Lease. */
  at(key: string, previous?: LeaseRecord): ReapTarget[] {
    const targets: ReapTarget[] = [{ kind: 'pod', key }];
    if (previous?.isOwner || this.cache.leases.get(key)?.isOwner)
      targets.push({ kind: 'owner', key });
    if (splitKey(key).name === NAMESPACE_LEASE && !this.leader.options.namespaces)
      targets.push({ kind: 'namespace', key });
    return targets;
  }

  /** Of what would be deleted. */
  uidOf({ kind, key }: ReapTarget): string | undefined {
    const lease = this.cache.leases.get(key);
    if (kind === 'pod') return this.#expectedPod(key)?.uid;
    return kind === 'owner' ? lease?.uid : lease?.namespaceUid;
  }

  /** By the cache, but for what is `fresh`. */
  decide({ kind, key }: ReapTarget, now: Now, fresh?: FreshFacts): ReapDecision {
    const { cache, leader } = this;
    const { options } = leader;
    const name = splitKey(key).namespace;
    const namespace = fresh?.namespace ?? cache.namespaces.get(name);
    const facts = {
      namespaceConsent: namespaceConsentIn(namespace?.labels),
      lease: cache.leases.get(key),
      writableSinceMs: leader.writableSinceMs(),
      pausedUntilMs: cache.pauses.in(name).untilMs,
      brakedUntilMs: this.brake.brakedUntilMs(name, now.monotonicMs),
    };
    switch (kind) {
      case 'pod': {
        const pod = fresh
          ? recordPod(fresh.object, cache.pods.get(key), now.monotonicMs)
          : this.#expectedPod(key);
        return pod ? decideReap({ ...facts, pod }, options, now) : NOT_ARMED;
      }
      case 'owner':
        return decideOwnerReap(facts, options, now);
      case 'namespace': {
        if (!namespace) return NOT_ARMED;
        const isServers = name === options.namespace;
        return decideNamespaceReap({ ...facts, namespace, isServers }, options, now);
      }
    }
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
    this.brake.follow(splitKey(target.key).namespace, idOf(target), cadenceOf(lease));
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

  /** A pod without the label is not watched, so its Lease's owner stands in until it is read. */
  #expectedPod(key: string): PodRecord | undefined {
    const pod = this.cache.pods.get(key);
    const uid = this.cache.leases.get(key)?.backing.podUid;
    if (pod || uid === undefined) return pod;
    return { uid, consent: undefined, terminating: false, observedAtMs: Infinity };
  }
}
