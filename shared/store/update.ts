// Read, decide, write on condition, and start again if the Lease changed in between.

import { isConflict, isUnknownOutcome } from '../kube/errors.js';
import type { Call } from '../kube/http/transport.js';
import type { Resource } from '../kube/resource.js';
import { observe } from '../lease/expiry.js';
import type { Lease } from '../lease/lease.js';
import type { ObservedLease } from '../lease/state.js';
import { backoffMs, sleep } from '../time/clock.js';
import { confirmServerTime } from './server-time.js';

const MAX_CONFLICTS = 30;
const MAX_UNKNOWN_OUTCOMES = 2;

/** An attempt's way to ask for a fresh reading. */
export const AGAIN = Symbol('again');

/** Retries `attempt` after a lost race. */
export async function retryingConflicts<T>(
  attempt: () => Promise<T | typeof AGAIN>,
  signal?: AbortSignal,
): Promise<T> {
  for (let conflicts = 0; ;) {
    try {
      const result = await attempt();
      if (result !== AGAIN) return result;
    } catch (error) {
      if (!isConflict(error) || ++conflicts > MAX_CONFLICTS) throw error;
      if (conflicts > 1) await sleep(backoffMs(conflicts, 2, 200), signal);
    }
  }
}

/** Calls `attempt` on fresh readings of one Lease, which remember how long it has not changed. */
export function withLease<T>(
  leases: Resource<Lease>,
  name: string,
  attempt: (seen: ObservedLease | undefined) => Promise<T | typeof AGAIN>,
  call?: Call,
): Promise<T> {
  let seen: ObservedLease | undefined;
  let unknownOutcomes = 0;
  return retryingConflicts(async () => {
    const lease = await leases.find(name, call);
    const readMs = leases.transport.clock.monotonicMs();
    seen = lease && { lease, observation: observe(lease, seen?.observation, readMs) };
    if (seen) await confirmServerTime(leases.transport, [seen], call);
    try {
      return await attempt(seen);
    } catch (error) {
      // The write may have been applied. The next reading tells.
      if (isUnknownOutcome(error) && ++unknownOutcomes <= MAX_UNKNOWN_OUTCOMES) return AGAIN;
      throw error;
    }
  }, call?.signal);
}
