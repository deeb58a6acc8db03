// What the reaper will do if nothing is renewed, worked out from one reading with its own rules.

import type { KubeObject, Labels } from '../kube/objects.js';
import { DEFAULT_MAX_SKEW_MS, holderSkewMs, timingOf } from '../lease/expiry.js';
import { DEFAULT_MISSING_LEASE_GRACE_MS } from '../lease/labels.js';
import type { Lease } from '../lease/lease.js';
import { firstObserved, statusOf } from '../lease/state.js';
import { spare, type Spare, type Surroundings } from '../subjects/rules/reaping.js';
import { clusterTimeMs, parseTime, ROUNDING_MS, type Now } from '../time/now.js';
import { applying, brakedUntilMs, endOf, type Engagement } from './brake.js';
import {
  decideCollection,
  decideReap,
  type Reap,
  type ReapDecision,
  type Safeguards,
} from './decision.js';
import { combinePauses, recordPause, type Pause } from './pause.js';
import { cadenceOf, recordLease, recordPod, type LeaseRecord } from './records.js';
import { pauseFromReport, shifted, type ReaperReport } from './report.js';

const DEFAULT_RULES = {
  maxSkewMs: DEFAULT_MAX_SKEW_MS,
  missingLeaseGraceMs: DEFAULT_MISSING_LEASE_GRACE_MS,
};

/**
 * The Lease of a pause, or its times in the leader's report for a caller who may not read that.
 * Undefined if there is none, and `unknown` if neither could be read.
 */
export type PauseLease = Lease | Pause | undefined | 'unknown';

/** A server, as the Leases in its namespace show it. */
export interface ObservedServer {
  readonly namespace: string;
  readonly state: 'running' | 'dry run' | 'absent';
  /** Absent if it has never led. */
  readonly leader?: Lease;
  readonly report?: ReaperReport | undefined;
  /** Absent unless it is confined: those of its namespaces that it is known to cover. */
  readonly namespaces?: readonly string[] | undefined;
  /** The caller may not read the Namespace in question, so cannot tell what the report says of it. */
  readonly isUnmatched?: boolean;
  /** The cluster's pause. */
  readonly pause: PauseLease;
}

/** What bears on reaping in one namespace. */
export interface ReaperStatus {
  readonly namespace: string;
  /** Undefined if the Namespace could not be read. */
  readonly namespaceLabels: Labels | undefined;
  readonly state: ObservedServer['state'] | 'unknown';
  /** The server that runs and covers the namespace. */
  readonly server?: ObservedServer | undefined;
  /** The namespace's own pause. */
  readonly pause: PauseLease;
  /** The Namespace itself, if it is armed or has the Lease of one that is. */
  readonly armed?: ArmedNamespace | undefined;
}

/** Whether the server may delete a Namespace. `unbound`: not by the RoleBinding, and no more is known. */
export type ServerRight = 'granted' | 'denied' | 'unbound' | 'unknown';

/** What the reaper may delete: a subject, or a Lease that it collects. */
export type Reapable =
  | ArmedNamespace
  | { readonly kind: 'pod'; readonly object: KubeObject; readonly lease: Lease | undefined }
  | { readonly kind: 'owner' | 'collected'; readonly lease: Lease };

export interface ArmedNamespace {
  readonly kind: 'namespace';
  readonly object: KubeObject;
  readonly lease: Lease | undefined;
  /** It holds a Lease of the leader's name. */
  readonly isServers: boolean;
  /** It is known to have the RoleBinding that arming makes, and `keep` deletes. */
  readonly isBound?: boolean;
  readonly right: ServerRight;
}

export function objectOf(subject: Reapable): KubeObject {
  return 'object' in subject ? subject.object : subject.lease;
}

export interface Due {
  readonly kind: 'due';
  readonly action: Reap['action'];
  readonly reason: Reap['reason'];
  /** 0 once it is overdue. */
  readonly inMs: number;
  /** What puts it off beyond its own expiry. */
  readonly delay: 'paused' | 'braked' | 'waiting' | undefined;
}

export interface Spared {
  readonly kind: 'spare';
  readonly why: Spare['why'] | 'paused for ever' | 'never expires';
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

/** Assumes that the leader has watched this Lease since its last write. */
function asWatched(lease: Lease, now: Now): LeaseRecord {
  const { remainingMs, silentMs = 0 } = statusOf(firstObserved(lease, now), now);
  const record = recordLease(lease, undefined, now.monotonicMs, clusterTimeMs(now));
  const ageMs = Number.isFinite(remainingMs) ? record.durationMs - remainingMs : silentMs;
  return { ...record, observedAtMs: now.monotonicMs - ageMs };
}

export function pauseFrom(leases: readonly PauseLease[], now: Now): Pause {
  const [own, all] = leases.map((lease) => {
    if (typeof lease !== 'object') return undefined;
    if ('untilMs' in lease) return pauseFromReport(lease, now.monotonicMs - clusterTimeMs(now));
    const pause = recordPause(lease, undefined, estimated(now), DEFAULT_MAX_SKEW_MS);
    // A leader that has been watching counts from the write, whatever its writer's clock said.
    const { state, remainingMs } = statusOf(firstObserved(lease, now), now);
    const watchedMs = state === 'Free' ? Infinity : now.monotonicMs + remainingMs;
    return { ...pause, untilMs: Math.min(pause.untilMs, watchedMs) };
  });
  return combinePauses(own, all);
}

/** The brake's engagements in a server's report, on our monotonic clock. */
export function engagementsOf(server: ObservedServer | undefined, now: Now): Engagement[] {
  const byMs = now.monotonicMs - clusterTimeMs(now);
  return server?.report?.holds.map((engagement) => shifted(engagement, byMs)) ?? [];
}

/** For each namespace that has one, how long its wait to see whether the brake engages can last. */
export function waitsOf(server: ObservedServer | undefined, now: Now): Map<string, number> {
  const waits = server?.report?.doubts ?? [];
  return new Map(waits.map(({ namespace, untilMs }) => [namespace, untilMs - clusterTimeMs(now)]));
}

export function pauseIn({ pause, server }: ReaperStatus, now: Now): Pause {
  return pauseFrom([pause, server?.pause], now);
}

/** `acquireTime` is by the leader's own clock, whose error its last renewal shows. */
function electedAtMs(leader: Lease, now: Now): number {
  const skewMs = holderSkewMs(timingOf(leader)) ?? 0;
  return Math.min(monotonicAt(leader.spec?.acquireTime, now) - skewMs, now.monotonicMs);
}

function engagementsIn(status: ReaperStatus, now: Now): Engagement[] {
  const { namespace, server } = status;
  const both = engagementsOf(server, now).filter(
    (engagement) => (engagement.namespace ?? namespace) === namespace,
  );
  return applying(both, pauseIn(status, now).resumedMs, now.monotonicMs);
}

/** Whether the brake is engaged, and its countdown stands still. */
export function isBrakeOpenEnded(status: ReaperStatus, now: Now): boolean {
  return engagementsIn(status, now).some(({ leftMs }) => leftMs !== undefined);
}

function safeguardsIn(status: ReaperStatus, now: Now): (at: Now) => Safeguards {
  const { server } = status;
  const pause = pauseIn(status, now);
  // A countdown that stands still may start at any moment, so this is the earliest end.
  const engagements = engagementsIn(status, now).map((each) => ({
    ...each,
    untilMs: endOf(each, now.monotonicMs),
    leftMs: undefined,
  }));
  const writableSinceMs = server?.leader ? electedAtMs(server.leader, now) : -Infinity;
  return (at) => ({
    writableSinceMs,
    // By the leader's count it may end this much sooner, and no time must be promised that it lacks.
    pausedUntilMs: pause.untilMs - ROUNDING_MS - DEFAULT_MAX_SKEW_MS,
    brakedUntilMs: brakedUntilMs(engagements, at.monotonicMs),
  });
}

function surroundingsOf(
  subject: Reapable,
  status: ReaperStatus,
  now: Now,
): Omit<Surroundings, 'lease'> {
  const object = objectOf(subject);
  if (subject.kind === 'namespace')
    return { namespace: object.metadata, isServers: subject.isServers };
  const namespace = { name: status.namespace, labels: status.namespaceLabels };
  // When a pod was labelled, or lost its Lease, is not on record. It was no earlier than this.
  const createdMs = monotonicAt(object.metadata.creationTimestamp, now);
  const sinceMs = Math.max(createdMs, safeguardsIn(status, now)(now).writableSinceMs);
  return {
    namespace,
    pod: subject.kind === 'pod' ? recordPod(object, undefined, sinceMs) : undefined,
  };
}

/** The reaper's decision on `subject` at any later time, if nothing is written until then. */
function decider(subject: Reapable, status: ReaperStatus, now: Now): (at: Now) => ReapDecision {
  const rules = status.server?.report ?? DEFAULT_RULES;
  const safeguardsAt = safeguardsIn(status, now);
  if (objectOf(subject).metadata.deletionTimestamp) return () => spare('terminating');
  if (subject.kind === 'collected') {
    const lease = asWatched(subject.lease, now);
    return (at) => decideCollection(lease, safeguardsAt(at), rules, at);
  }
  const lease = subject.lease && asWatched(subject.lease, now);
  const facts = { ...surroundingsOf(subject, status, now), lease };
  const { kind } = subject;
  return (at) => decideReap(kind, { ...facts, ...safeguardsAt(at) }, rules, at);
}

/** How long an overdue subject may yet wait for the brake, which looks only at heartbeats. */
function waitOf({ kind, lease }: Reapable, { server, namespace }: ReaperStatus, now: Now): number {
  const isHeartbeat = kind !== 'collected' && lease && cadenceOf(asWatched(lease, now));
  return isHeartbeat ? Math.max(0, waitsOf(server, now).get(namespace) ?? 0) : 0;
}

/** Follows the decisions from one wait to the next. It cannot foresee the brake engaging. */
export function forecastOf(subject: Reapable, status: ReaperStatus, now: Now): Forecast {
  const decide = decider(subject, status, now);
  let delay: Due['delay'];
  for (let inMs = 0; ;) {
    const decision = decide(estimated(now, inMs));
    if (decision.kind === 'spare') return decision;
    if (decision.kind === 'reap') {
      const waitMs = inMs === 0 ? waitOf(subject, status, now) : 0;
      return {
        ...decision,
        kind: 'due',
        inMs: inMs + waitMs,
        delay: waitMs > 0 ? 'waiting' : delay,
      };
    }
    if (decision.why === 'paused' || decision.why === 'braked') delay ??= decision.why;
    inMs += Math.ceil(decision.remainingMs);
    if (inMs === Infinity)
      return { kind: 'spare', why: delay ? 'paused for ever' : 'never expires' };
  }
}
