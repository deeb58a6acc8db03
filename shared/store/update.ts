// Read, decide, write on condition, and start again if the Lease changed in between.

import { isConflict, isUnknownOutcome, UnsentError } from '../kube/errors.js';
import type { Call } from '../kube/http/transport.js';
import { retry } from '../kube/retry.js';
import type { Lease } from '../lease/lease.js';
import { observed, type ObservedLease } from '../lease/state.js';
import type { Clock } from '../time/clock.js';
import type { Leases } from './client.js';
import { confirmServerTime } from './server-time.js';

const MAX_CONFLICTS = 30;
const MAX_UNKNOWN_OUTCOMES = 2;

/** An attempt's way to ask for a fresh read. */
export const AGAIN = Symbol('again');

export function retryConflicts<T>(
  clock: Clock,
  attempt: () => Promise<T>,
  call?: Call,
): Promise<T> {
  const isFinal = (error: unknown): boolean => !isConflict(error);
  return retry(clock, attempt, {
    signal: call?.signal,
    isFinal,
    maxAttempts: MAX_CONFLICTS,
    maxBackoffMs: 100,
  });
}

/** Calls `attempt` on our own copy of a Lease, and on a fresh read whenever that proves stale. */
export async function updateLease<T>(
  leases: Leases,
  ours: Lease,
  attempt: (current: Lease | undefined) => Promise<T>,
  call: Call,
): Promise<T> {
  try {
    return await attempt(ours);
  } catch (error) {
    if (!isConflict(error)) throw error;
  }
  const again = async (): Promise<T> => attempt(await leases.find(ours.metadata.name, call));
  return retryConflicts(leases.client.clock, again, call);
}

/** Calls `attempt` on fresh reads of one Lease, which remember how long it has not changed. */
export function withLease<T>(
  leases: Leases,
  name: string,
  attempt: (seen: ObservedLease | undefined) => Promise<T | typeof AGAIN>,
  call?: Call,
): Promise<T> {
  const { client } = leases;
  let seen: ObservedLease | undefined;
  let unknownOutcomes = 0;
  const untilDone = async (): Promise<T> => {
    for (;;) {
      const lease = await leases.find(name, call);
      seen = lease && observed(lease, seen, client.clock.monotonicMs());
      if (seen) await confirmServerTime(client, [seen], call);
      try {
        const result = await attempt(seen);
        if (result !== AGAIN) return result;
      } catch (error) {
        // The write may have been applied. The next read tells.
        const mayRepeat = isUnknownOutcome(error) || error instanceof UnsentError;
        if (!mayRepeat || ++unknownOutcomes > MAX_UNKNOWN_OUTCOMES) throw error;
      }
    }
  };
  return retryConflicts(client.clock, untilDone, call);
}
