// Whether a subject may be reaped, or a Lease collected. Pure.
//
// The server decides twice. The first time is on what the watches have reported, and settles only
// when to look again. The second is on a fresh read, which is condition 4, and only that one can
// delete. The plugin forecasts with the same functions.

import { msUntilProven } from '../lease/expiry.js';
import { NAMESPACE_RULES } from '../subjects/namespace/rules/reaping.js';
import { OWNER_RULES } from '../subjects/owner/rules/reaping.js';
import { POD_RULES } from '../subjects/pod/rules/reaping.js';
import type {
  ArmedKind,
  Spare,
  Standing,
  SubjectRules,
  Surroundings,
} from '../subjects/rules/reaping.js';
import type { Now } from '../time/now.js';
import { cadenceOf, type LeaseRecord } from './records.js';

/** Any client that is alive has retried by then, however long its ttl. */
const MAX_GRACE_MS = 300_000;

export const SUBJECT_RULES: Readonly<Record<ArmedKind, SubjectRules>> = {
  pod: POD_RULES,
  owner: OWNER_RULES,
  namespace: NAMESPACE_RULES,
};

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

export interface ReapFacts extends Surroundings, Safeguards {
  readonly lease: LeaseRecord | undefined;
}

export interface Silence {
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

export type ReapDecision = Spare | Delay | Reap;

export function decideReap(
  kind: ArmedKind,
  facts: ReapFacts,
  rules: ReapRules,
  now: Now,
): ReapDecision {
  // 1. Consent. Nothing on a Lease can give it.
  const standing = SUBJECT_RULES[kind].standingIn(facts);
  if (standing.kind === 'spare') return standing;
  const { action } = standing;

  // 2. Silence.
  const silence = silenceOf(standing, facts.lease, rules, now);
  const { remainingMs, limitMs } = silence;
  if (remainingMs > 0) return { kind: 'wait', why: 'not silent', remainingMs };

  // 3. The client could have renewed: it has had the time, and a working API server.
  const safeguards = cadenceOf(facts.lease) ? facts : { ...facts, brakedUntilMs: undefined };
  const wait = delayFor(limitMs, safeguards, now);
  if (wait.remainingMs > 0) return wait;

  return { ...silence, kind: 'reap', action, remainingMs: Math.max(remainingMs, wait.remainingMs) };
}

/** When it will have been silent for long enough, whatever may delay it then. Undefined if it is spared. */
export function silenceFor(
  kind: ArmedKind,
  facts: Omit<ReapFacts, keyof Safeguards>,
  rules: ReapRules,
  now: Now,
): Silence | undefined {
  const standing = SUBJECT_RULES[kind].standingIn(facts);
  return standing.kind === 'spare' ? undefined : silenceOf(standing, facts.lease, rules, now);
}

/** For anything that has been silent for its `limitMs`. It may go once `remainingMs` is 0 or less. */
function delayFor(limitMs: number, safeguards: Safeguards, now: Now): Delay {
  const { writableSinceMs, pausedUntilMs = -Infinity, brakedUntilMs = -Infinity } = safeguards;
  const pausedMs = pausedUntilMs - now.monotonicMs;
  const brakedMs = brakedUntilMs - now.monotonicMs;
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

function silenceOf(
  standing: Exclude<Standing, Spare>,
  lease: LeaseRecord | undefined,
  rules: ReapRules,
  now: Now,
): Silence {
  const { minMs = 0 } = standing;
  if (standing.kind === 'armed' && lease) {
    return expiryOf(minMs > lease.durationMs ? { ...lease, durationMs: minMs } : lease, rules, now);
  }
  // Any Lease of this name that is being renewed is a heartbeat, stamped or not.
  const sinceMs = standing.kind === 'unleased' ? standing.sinceMs : Infinity;
  const heardMs = Math.max(sinceMs, lease?.observedAtMs ?? -Infinity);
  const durationMs = lease && Number.isFinite(lease.durationMs) ? lease.durationMs : 0;
  const limitMs = Math.max(rules.missingLeaseGraceMs, durationMs, minMs);
  return { reason: 'missing-lease', limitMs, remainingMs: heardMs + limitMs - now.monotonicMs };
}

function graceLeftMs(limitMs: number, sinceMs: number, now: Now): number {
  return sinceMs + Math.min(limitMs, MAX_GRACE_MS) - now.monotonicMs;
}

/** For a Lease that `isCollectable`. Another program's is waited out for longer, and no brake or veto applies. */
export function decideCollection(
  lease: LeaseRecord,
  safeguards: Safeguards,
  rules: ReapRules,
  now: Now,
): Delay | Reap {
  const limitMs = lease.durationMs;
  const remainingMs = msUntilProven(lease, now, 'take', rules.maxSkewMs);
  if (remainingMs > 0) return { kind: 'wait', why: 'not silent', remainingMs };
  const delay = delayFor(limitMs, { ...safeguards, brakedUntilMs: undefined }, now);
  if (delay.remainingMs > 0) return delay;
  return { kind: 'reap', action: 'delete', reason: 'expired', limitMs, remainingMs };
}
