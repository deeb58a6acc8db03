// What `wait` can wait for, as a pure decision over the Leases that it watches.

import type { Now } from '../time/now.js';
import { msUntilProven } from './expiry.js';
import { isFree, msUntilAvailable, statusOf, type ObservedLease } from './state.js';

export type Condition =
  | { readonly kind: 'live' | 'free' | 'expired' | 'deleted' }
  /** At least this many are live; for 0, none is. */
  | { readonly kind: 'count'; readonly count: number };

export function liveAmong(leases: readonly ObservedLease[], now: Now): ObservedLease[] {
  return leases.filter((seen) => statusOf(seen, now).state === 'Live');
}

function longest(times: readonly number[]): number {
  return times.reduce((most, ms) => Math.max(most, ms), 0);
}

/** 0 once every Lease meets the condition. Infinity if time alone will never bring that about. */
export function msUntilMet(
  condition: Condition,
  leases: readonly ObservedLease[],
  now: Now,
  maxSkewMs?: number,
): number {
  const live = liveAmong(leases, now);
  switch (condition.kind) {
    case 'deleted':
      return leases.length === 0 ? 0 : Infinity;
    case 'live':
      return leases.length > 0 && live.length === leases.length ? 0 : Infinity;
    case 'count':
      if (condition.count > 0) return live.length >= condition.count ? 0 : Infinity;
      return longest(live.map((seen) => statusOf(seen, now).remainingMs));
    case 'free':
      return longest(leases.map((seen) => msUntilAvailable(seen, now, maxSkewMs)));
    case 'expired':
      if (leases.length === 0 || leases.some(({ lease }) => isFree(lease))) return Infinity;
      return longest(
        leases.map(({ observation }) => msUntilProven(observation, now, 'reap', maxSkewMs)),
      );
  }
}
