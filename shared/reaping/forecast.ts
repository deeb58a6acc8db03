// What the reaper will do if nothing is renewed, worked out from one reading with its own rules.

import type { KubeObject, Labels } from '../kube/objects.js';
import { clusterTimeMs, parseTime, type Now } from '../time/now.js';
import { brakeStateOf, type Engagement } from './brake.js';
import { namespaceConsentIn } from './consent.js';
import { DEFAULT_MAX_SKEW_MS, FOREIGN_FACTOR } from '../lease/expiry.js';
import { DEFAULT_MISSING_LEASE_GRACE_MS } from '../lease/labels.js';
import type { Lease } from '../lease/lease.js';
import { combinePauses, recordPause, type Pause } from './pause.js';
import {
  decideOwnerReap,
  decideReap,
  delayFor,
  type ReapDecision,
  type Reap,
  type Safeguards,
  type ReapRules,
  type Spare,
} from './decision.js';
import { reportOf, shifted } from './report.js';
import { recordLease, recordPod, type LeaseRecord } from './records.js';
import { firstObserved, statusOf } from '../lease/state.js';

/** The parts that the caller could not read are undefined. */
export interface Surroundings {
  readonly namespace: string;
  readonly namespaceLabels: Labels | undefined;
  /** The Lease of the leader that covers the namespace. */
  readonly leader: Lease | undefined;
  /** The namespace's pause, and the cluster's. */
  readonly pauses: readonly (Lease | undefined)[];
}

export interface Due {
  readonly kind: 'due';
  readonly action: Reap['action'];
  readonly reason: Reap['reason'];
  /** 0 once it is overdue. */
  readonly inMs: number;
  /** What puts it off beyond its own expiry. */
  readonly delay: 'paused' | 'braked' | undefined;
}

export interface Spared {
  readonly kind: 'spare';
  readonly why: Spare['why'] | 'paused for ever';
}

export type Forecast = Spared | Due;

/** A forecast proves nothing, so the best reading of the API server's clock will do. */
function estimated(now: Now, laterMs = 0): Now & { readonly serverMs: number } {
  const serverMs = clusterTimeMs(now) + laterMs;
  return { monotonicMs: now.monotonicMs + laterMs, wallMs: serverMs, serverMs };
}

function monotonicAt(time: string | undefined, now: Now): number {
  return (parseTime(time) ?? -Infinity) - clusterTimeMs(now) + now.monotonicMs;
}

/** As a leader has it that has been watching all along. */
function asWatched(lease: Lease, now: Now): LeaseRecord {
  const { remainingMs, silentMs = 0 } = statusOf(firstObserved(lease, now), now);
  const record = recordLease(lease, undefined, now.monotonicMs, clusterTimeMs(now));
  const ageMs = Number.isFinite(remainingMs) ? record.durationMs - remainingMs : silentMs;
  return { ...record, observedAtMs: now.monotonicMs - ageMs };
}

export function pauseFrom(leases: readonly (Lease | undefined)[], now: Now): Pause {
  const [own, all] = leases.map(
    (lease) => lease && recordPause(lease, undefined, estimated(now), DEFAULT_MAX_SKEW_MS),
  );
  return combinePauses(own, all);
}

/** The holds in a leader's report, on our monotonic clock. */
export function holdsOf(leader: Lease | undefined, now: Now): Engagement[] {
  const holds = (leader && reportOf(leader)?.holds) ?? [];
  return holds.map((hold) => shifted(hold, now.monotonicMs - clusterTimeMs(now)));
}

function restraintsIn(
  { namespace, leader, pauses }: Surroundings,
  now: Now,
): (at: Now) => Safeguards {
  const pause = pauseFrom(pauses, now);
  const holds = holdsOf(leader, now).filter((hold) => (hold.namespace ?? namespace) === namespace);
  const writableSinceMs = monotonicAt(leader?.spec?.acquireTime, now);
  return (at) => ({
    writableSinceMs,
    pausedUntilMs: pause.untilMs,
    brakedUntilMs: brakeStateOf(holds, pause.resumedMs, at.monotonicMs).brakedUntilMs,
  });
}

function rulesOf(leader: Lease | undefined): ReapRules {
  const defaults = {
    maxSkewMs: DEFAULT_MAX_SKEW_MS,
    missingLeaseGraceMs: DEFAULT_MISSING_LEASE_GRACE_MS,
  };
  return (leader && reportOf(leader)) ?? defaults;
}

export function forecastPod(
  pod: KubeObject,
  lease: Lease | undefined,
  surroundings: Surroundings,
  now: Now,
): Forecast {
  const { leader, namespaceLabels } = surroundings;
  const rules = rulesOf(leader);
  const restraintsAt = restraintsIn(surroundings, now);
  // When the pod was labelled, or lost its Lease, is not on record. It was no earlier than this.
  const sinceMs = Math.max(
    monotonicAt(pod.metadata.creationTimestamp, now),
    restraintsAt(now).writableSinceMs,
  );
  const facts = {
    pod: recordPod(pod, undefined, sinceMs),
    namespaceConsent: namespaceConsentIn(namespaceLabels),
    lease: lease && asWatched(lease, now),
  };
  return follow((at) => decideReap({ ...facts, ...restraintsAt(at) }, rules, at), now);
}

/** For a Lease that owns objects. */
export function forecastOwner(lease: Lease, surroundings: Surroundings, now: Now): Forecast {
  if (lease.metadata.deletionTimestamp) return { kind: 'spare', why: 'terminating' };
  const rules = rulesOf(surroundings.leader);
  const restraintsAt = restraintsIn(surroundings, now);
  const facts = {
    namespaceConsent: namespaceConsentIn(surroundings.namespaceLabels),
    lease: asWatched(lease, now),
  };
  return follow((at) => decideOwnerReap({ ...facts, ...restraintsAt(at) }, rules, at), now);
}

/** Follows the decisions from one wait to the next. It cannot foresee the brake engaging. */
function follow(decide: (at: Now) => ReapDecision, now: Now): Forecast {
  let delay: Due['delay'];
  for (let inMs = 0; ;) {
    const decision = decide(estimated(now, inMs));
    if (decision.kind === 'spare') return decision;
    if (decision.kind === 'reap') return { ...decision, kind: 'due', inMs, delay };
    if (decision.why === 'paused' || decision.why === 'braked') delay ??= decision.why;
    inMs += Math.ceil(decision.remainingMs);
    if (inMs === Infinity) return { kind: 'spare', why: 'paused for ever' };
  }
}

/** For a held Lease that the collector watches. */
export function forecastCollection(lease: Lease, surroundings: Surroundings, now: Now): Due {
  const { observedAtMs, durationMs, foreign } = asWatched(lease, now);
  const silenceMs = observedAtMs + durationMs * (foreign ? FOREIGN_FACTOR : 1) - now.monotonicMs;
  const restraints = { ...restraintsIn(surroundings, now)(now), brakedUntilMs: undefined };
  let inMs = Math.max(0, silenceMs);
  let delay: Due['delay'];
  while (inMs < Infinity) {
    const { why, remainingMs } = delayFor(durationMs, restraints, estimated(now, inMs));
    if (remainingMs <= 0) break;
    if (why === 'paused') delay = why;
    inMs += Math.ceil(remainingMs);
  }
  return { kind: 'due', action: 'delete', reason: 'expired', inMs, delay };
}
