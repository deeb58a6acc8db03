// Whether a pod may be reaped, or a Lease collected. Pure.
//
// Each is judged twice. The first time is on what the watches have reported, and decides only when
// to look again. The second is on a fresh read, which is condition 4, and only that one can delete.

import type { Consent } from '../../shared/lease/consent.js';
import { msUntilProven } from '../../shared/lease/expiry.js';
import { REAP_LABEL } from '../../shared/lease/labels.js';
import { mayBack } from '../../shared/lease/stamp.js';
import type { Now } from '../../shared/time/now.js';
import type { LeaseRecord, PodRecord } from './records.js';

/** Any client that is alive has retried by then, however long its ttl. */
const MAX_HOLD_MS = 300_000;
const CONSENTING = { [REAP_LABEL]: 'true' };

export interface Rules {
  readonly maxSkewMs: number;
  readonly missingLeaseGraceMs: number;
}

export interface Facts {
  readonly pod: PodRecord;
  readonly namespaceConsent: Consent | undefined;
  /** The Lease of the Pod's name, whoever owns it. */
  readonly lease: LeaseRecord | undefined;
  /** The API server has taken writes without a break since this time (monotonic). */
  readonly writableSinceMs: number;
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

export type Decision =
  | { readonly kind: 'spare'; readonly why: 'terminating' | 'no consent' | 'no Lease' }
  | { readonly kind: 'wait'; readonly why: 'not silent' | 'held'; readonly remainingMs: number }
  | Reap;

export function decideReap(facts: Facts, rules: Rules, now: Now): Decision {
  if (facts.pod.terminating) return { kind: 'spare', why: 'terminating' };

  // 1. Consent. Nothing on a Lease can give it.
  const action = facts.pod.consent ?? facts.namespaceConsent ?? 'none';
  if (action === 'none') return { kind: 'spare', why: 'no consent' };

  // 2. Silence.
  const silence = silenceOf(facts, rules, now);
  if (!silence) return { kind: 'spare', why: 'no Lease' };
  const { remainingMs, limitMs } = silence;
  if (remainingMs > 0) return { kind: 'wait', why: 'not silent', remainingMs };

  // 3. The silence is the client's: it has had the time, and a working API server, to renew.
  const heldMs = msUntilReleased(limitMs, facts.writableSinceMs, now);
  if (heldMs > 0) return { kind: 'wait', why: 'held', remainingMs: heldMs };

  return { ...silence, kind: 'reap', action, remainingMs: Math.max(remainingMs, heldMs) };
}

function silenceOf({ pod, lease }: Facts, rules: Rules, now: Now): Silence | undefined {
  const expires = lease !== undefined && Number.isFinite(lease.durationMs);
  if (expires && lease.backing.podUid !== undefined && mayBackPod(lease, pod)) {
    const remainingMs = Math.max(
      msUntilProven(lease, now, 'reap', rules.maxSkewMs),
      // The API server's clock can jump too, so it never spares us the first minutes of watching.
      msUntilReleased(lease.durationMs, lease.observedAtMs, now),
    );
    return { reason: 'expired', limitMs: lease.durationMs, remainingMs };
  }
  // A Namespace's consent reaches only the pods that have a Lease of their own.
  if (pod.consent === undefined) return undefined;
  // Any Lease of this name that is being renewed is a heartbeat, stamped or not.
  const heardMs = Math.max(pod.observedAtMs, lease?.observedAtMs ?? -Infinity);
  const limitMs = Math.max(rules.missingLeaseGraceMs, expires ? lease.durationMs : 0);
  return { reason: 'missing-lease', limitMs, remainingMs: heardMs + limitMs - now.monotonicMs };
}

function msUntilReleased(limitMs: number, heldSinceMs: number, now: Now): number {
  return heldSinceMs + Math.min(limitMs, MAX_HOLD_MS) - now.monotonicMs;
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
  writableSinceMs: number,
  rules: Rules,
  now: Now,
): number {
  return Math.max(
    msUntilProven(lease, now, 'take', rules.maxSkewMs),
    msUntilReleased(lease.durationMs, writableSinceMs, now),
  );
}
