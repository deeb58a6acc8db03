// What a caller asks of a heartbeat, whatever it keeps alive. Pure.

import { withAnnotations, type Labels } from '../../kube/objects.js';
import { isShared } from '../../lease/guards.js';
import { REASON_ANNOTATION } from '../../lease/labels.js';
import type { Lease } from '../../lease/lease.js';
import { msUntilAvailable, statusOf, type ObservedLease } from '../../lease/state.js';
import { storedTtlSeconds } from '../../lease/transitions.js';
import type { Now } from '../../time/now.js';
import { withClients, type Writer } from './clients.js';

export interface Terms extends Writer {
  /** Of the Lease. */
  readonly namespace: string;
  readonly name: string;
  /** If the Lease is a further slot: the lock that the caller named. */
  readonly lock?: string | undefined;
  /** By default what is stored. */
  readonly ttlSeconds?: number | undefined;
  /** The subject adds these, since it may have to overrule one. */
  readonly labels?: Labels | undefined;
  readonly annotations?: Labels | undefined;
  readonly reason?: string | undefined;
  /** The caller will delete the subject afterwards. */
  readonly remove?: boolean | undefined;
  /** The caller says how long the subject will stay, so another's `--rm` must heed that. By default unless `remove`. */
  readonly givesTime?: boolean | undefined;
  /** Arm a Namespace that somebody else has made. Unlike `force`, it undoes no `keep`, and shortens nothing. */
  readonly existing?: boolean | undefined;
  readonly force?: boolean | undefined;
}

/** A Lease that others share is shortened only by force, until it is proven to have expired. */
export function ttlFor(
  { ttlSeconds, force, maxSkewMs }: Pick<Terms, 'ttlSeconds' | 'force' | 'maxSkewMs'>,
  seen: ObservedLease | undefined,
  now: Now,
): number | undefined {
  const stored = seen && storedTtlSeconds(seen.lease);
  if (ttlSeconds === undefined || stored === undefined || force) return ttlSeconds ?? stored;
  const isInUse =
    seen?.lease.spec?.renewTime &&
    isShared(seen.lease) &&
    statusOf(seen, now).state !== 'Free' &&
    msUntilAvailable(seen, now, maxSkewMs) > 0;
  return isInUse ? Math.max(ttlSeconds, stored) : ttlSeconds;
}

/** Adds the caller's annotations and reason, and lists its client. */
export function withTerms(lease: Lease, terms: Terms, now: Now): Lease {
  const { annotations, reason } = terms;
  const added = { ...annotations, ...(reason !== undefined && { [REASON_ANNOTATION]: reason }) };
  return withClients(withAnnotations(lease, added), terms, now);
}
