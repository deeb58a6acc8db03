// Whether a pod, an owner or a Namespace may be reaped, or a Lease collected. Pure.
//
// The server decides twice. The first time is on what the watches have reported, and settles only
// when to look again. The second is on a fresh read, which is condition 4, and only that one can
// delete. The plugin forecasts with the same functions.

import type { Metadata } from '../kube/objects.js';
import type { Now } from '../time/now.js';
import { combineConsent, namespaceConsentIn, type NamespaceConsent } from './consent.js';
import { msUntilProven } from '../lease/expiry.js';
import { REAP_LABEL } from '../lease/labels.js';
import { cadenceOf, type LeaseRecord, type PodRecord } from './records.js';
import { isArmed, isKeptNamespace, whyProtected } from '../heartbeat/rules/namespace.js';
import { mayBack } from '../heartbeat/rules/stamp.js';

/** Any client that is alive has retried by then, however long its ttl. */
const MAX_GRACE_MS = 300_000;
const CONSENTING = { [REAP_LABEL]: 'true' };

export interface ReapRules {
  readonly maxSkewMs: number;
  readonly missingLeaseGraceMs: number;
}

/** What keeps anything from being deleted, however silent. Times are monotonic. */
export interface Safeguards {
  /** The API server has taken writes without a break since this time. */
  readonly writableSinceMs: number;
  /** When the last pause ends, or ended. */
  readonly pausedUntilMs?: number;
  /** When the brake lets go, or did so because the heartbeats returned. */
  readonly brakedUntilMs?: number;
}

export interface ReapFacts extends Safeguards {
  readonly pod: PodRecord;
  readonly namespaceConsent: NamespaceConsent | undefined;
  /** The Lease of the Pod's name, whoever owns it. */
  readonly lease: LeaseRecord | undefined;
}

export interface NamespaceFacts extends Safeguards {
  readonly namespace: Metadata;
  /** A server runs in it. */
  readonly isServers: boolean;
  /** The Lease inside it that has the name of a Namespace's heartbeat. */
  readonly lease: LeaseRecord | undefined;
}

interface Silence {
  readonly reason: 'expired' | 'missing-lease';
  /** How long a silence it takes. */
  readonly limitMs: number;
  readonly remainingMs: number;
}

export interface Reap extends Silence {
  readonly kind: 'reap';
  readonly action: 'delete' | 'evict';
}

export interface Delay {
  readonly kind: 'wait';
  /** `grace`: it has its ttl again, after an outage, a new leader, a pause or the brake. */
  readonly why: 'not silent' | 'paused' | 'braked' | 'grace';
  /** Until it is worth asking again. */
  readonly remainingMs: number;
}

export interface Spare {
  readonly kind: 'spare';
  readonly why:
    'terminating' | 'vetoed' | 'no consent' | 'no Lease' | 'protected' | 'kept' | 'not armed';
}

export type ReapDecision = Spare | Delay | Reap;

export function decideReap(facts: ReapFacts, rules: ReapRules, now: Now): ReapDecision {
  if (facts.pod.terminating) return { kind: 'spare', why: 'terminating' };

  // 1. Consent. Nothing on a Lease can give it.
  if (facts.namespaceConsent === 'never') return { kind: 'spare', why: 'vetoed' };
  const action = combineConsent(facts.pod.consent, facts.namespaceConsent);
  if (action === 'none') return { kind: 'spare', why: 'no consent' };

  // 2. Silence.
  const silence = silenceOf(facts, rules, now);
  if (!silence) return { kind: 'spare', why: 'no Lease' };
  return decideOnSilence(silence, action, facts, now);
}

/** For a Lease that owns objects. Each of them consented, by naming it as its owner. */
export function decideOwnerReap(
  facts: Omit<ReapFacts, 'pod'>,
  rules: ReapRules,
  now: Now,
): ReapDecision {
  const { lease, namespaceConsent } = facts;
  if (namespaceConsent === 'never') return { kind: 'spare', why: 'vetoed' };
  if (!lease?.isOwner || !Number.isFinite(lease.durationMs))
    return { kind: 'spare', why: 'no consent' };
  return decideOnSilence(expiryOf(lease, rules, now), 'delete', facts, now);
}

/** The consent is the mark on the Namespace itself. A missing Lease is never silence. */
export function decideNamespaceReap(
  facts: NamespaceFacts,
  rules: ReapRules,
  now: Now,
): ReapDecision {
  const { namespace, isServers, lease } = facts;
  if (namespace.deletionTimestamp) return { kind: 'spare', why: 'terminating' };
  if (namespaceConsentIn(namespace.labels) === 'never') return { kind: 'spare', why: 'vetoed' };
  if (whyProtected(namespace, isServers)) return { kind: 'spare', why: 'protected' };
  if (!isArmed(namespace))
    return { kind: 'spare', why: isKeptNamespace(namespace) ? 'kept' : 'not armed' };
  if (!lease || lease.namespaceUid !== namespace.uid || !Number.isFinite(lease.durationMs))
    return { kind: 'spare', why: 'no Lease' };
  return decideOnSilence(expiryOf(lease, rules, now), 'delete', facts, now);
}

function decideOnSilence(
  silence: Silence,
  action: Reap['action'],
  facts: Safeguards & Pick<ReapFacts, 'lease'>,
  now: Now,
): ReapDecision {
  const { remainingMs, limitMs } = silence;
  if (remainingMs > 0) return { kind: 'wait', why: 'not silent', remainingMs };

  // 3. The client could have renewed: it has had the time, and a working API server.
  const safeguards = cadenceOf(facts.lease) ? facts : { ...facts, brakedUntilMs: undefined };
  const wait = delayFor(limitMs, safeguards, now);
  if (wait.remainingMs > 0) return wait;

  return { ...silence, kind: 'reap', action, remainingMs: Math.max(remainingMs, wait.remainingMs) };
}

/** For anything that has been silent for its `limitMs`. It may go once `remainingMs` is 0 or less. */
export function delayFor(limitMs: number, safeguards: Safeguards, now: Now): Delay {
  const { writableSinceMs, pausedUntilMs = -Infinity, brakedUntilMs = -Infinity } = safeguards;
  const [pausedMs, brakedMs] = [pausedUntilMs - now.monotonicMs, brakedUntilMs - now.monotonicMs];
  if (pausedMs > 0) return { kind: 'wait', why: 'paused', remainingMs: pausedMs };
  if (brakedMs > 0) return { kind: 'wait', why: 'braked', remainingMs: brakedMs };
  const sinceMs = Math.max(writableSinceMs, pausedUntilMs, brakedUntilMs);
  return { kind: 'wait', why: 'grace', remainingMs: graceLeftMs(limitMs, sinceMs, now) };
}

function expiryOf(lease: LeaseRecord, rules: ReapRules, now: Now): Silence {
  const remainingMs = Math.max(
    msUntilProven(lease, now, 'reap', rules.maxSkewMs),
    // The API server's clock can jump too, so it never spares us the first minutes of watching.
    graceLeftMs(lease.durationMs, lease.observedAtMs, now),
  );
  return { reason: 'expired', limitMs: lease.durationMs, remainingMs };
}

function silenceOf({ pod, lease }: ReapFacts, rules: ReapRules, now: Now): Silence | undefined {
  const expires = lease !== undefined && Number.isFinite(lease.durationMs);
  if (expires && lease.backing.podUid !== undefined && mayBackPod(lease, pod)) {
    return expiryOf(lease, rules, now);
  }
  // A Namespace's consent reaches only the pods that have a Lease of their own.
  if (pod.consent === undefined) return undefined;
  // Any Lease of this name that is being renewed is a heartbeat, stamped or not.
  const heardMs = Math.max(pod.observedAtMs, lease?.observedAtMs ?? -Infinity);
  const limitMs = Math.max(rules.missingLeaseGraceMs, expires ? lease.durationMs : 0);
  return { reason: 'missing-lease', limitMs, remainingMs: heardMs + limitMs - now.monotonicMs };
}

function graceLeftMs(limitMs: number, sinceMs: number, now: Now): number {
  return sinceMs + Math.min(limitMs, MAX_GRACE_MS) - now.monotonicMs;
}

export function mayBackPod(
  { backing }: LeaseRecord,
  pod: Pick<PodRecord, 'uid' | 'consent'>,
): boolean {
  const labels = (pod.consent ?? 'none') === 'none' ? undefined : CONSENTING;
  return mayBack(backing, { uid: pod.uid, labels });
}

/** 0 or less once a held Lease that backs no pod may be deleted. */
export function msUntilCollectable(
  lease: LeaseRecord,
  safeguards: Safeguards,
  rules: ReapRules,
  now: Now,
): number {
  return Math.max(
    msUntilProven(lease, now, 'take', rules.maxSkewMs),
    delayFor(lease.durationMs, safeguards, now).remainingMs,
  );
}
