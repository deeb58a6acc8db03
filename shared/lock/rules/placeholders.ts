// A placeholder holds a lock in place of its last holder, whose work may not have stopped yet.

import { FOREIGN_FACTOR } from '../../lease/expiry.js';
import { DEFAULT_TTL_SECONDS } from '../../lease/labels.js';
import { isExclusive, type Lease } from '../../lease/lease.js';
import { holderOf } from '../../lease/state.js';
import { MAX_INT32, storedTtlSeconds, taken, type LockSpec } from '../../lease/transitions.js';
import { isForeign } from '../../lease/writers.js';
import { asExclusive } from './slots.js';
import { longestStepSeconds, stepsOf, withSteps } from './steps.js';

const BROKEN_PREFIX = 'broken-by:';
const STOPPING_PREFIX = 'released-by:';

/** A placeholder keeps the lock for as long as the old holder may take to stop. */
export function broken(
  lease: Lease,
  by: string,
  reason: string | undefined,
  wallMs: number,
): Lease {
  const stored = storedTtlSeconds(lease);
  const factor = isForeign(lease) ? FOREIGN_FACTOR : 1;
  const ttlSeconds =
    stored === undefined ? DEFAULT_TTL_SECONDS : Math.min(stored * factor, MAX_INT32);
  return withPlaceholder(lease, { holder: BROKEN_PREFIX + by, ttlSeconds, reason }, wallMs);
}

/** A placeholder keeps a lock that was released until the steps that ran under it have stopped. */
export function stopping(lease: Lease, wallMs: number): Lease {
  const spec = {
    holder: STOPPING_PREFIX + holderOf(lease),
    ttlSeconds: longestStepSeconds(lease),
    reason: 'its steps are stopping',
  };
  return withSteps(withPlaceholder(lease, spec, wallMs), stepsOf(lease));
}

function withPlaceholder(lease: Lease, spec: LockSpec, wallMs: number): Lease {
  const next = taken(lease, spec, wallMs);
  return isExclusive(lease) ? asExclusive(next) : next;
}

/** With `holder`, whether it was that holder who released it. */
export function isStopping(lease: Lease, holder?: string): boolean {
  const current = holderOf(lease);
  return holder ? current === STOPPING_PREFIX + holder : current.startsWith(STOPPING_PREFIX);
}

export function isPlaceholder(lease: Lease): boolean {
  return isBroken(lease) || isStopping(lease);
}

export function isBroken(lease: Lease): boolean {
  return holderOf(lease).startsWith(BROKEN_PREFIX);
}
