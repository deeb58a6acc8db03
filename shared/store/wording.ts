// The phrases about Leases that the plugin, the library and the server share.

import { isKind } from '../lease/kind.js';
import { KEY_OF_LABEL, REAP_LABEL } from '../lease/labels.js';
import { isExclusive, type Lease } from '../lease/lease.js';
import {
  holderOf,
  msUntilAvailable,
  reasonOf,
  statusOf,
  type ObservedLease,
} from '../lease/state.js';
import { keyTextOf } from '../lock/rules/hold.js';
import { RUN_TTL_SECONDS } from '../lock/rules/schedule.js';
import { lockLabelValue } from '../lock/rules/slots.js';
import type { Waiting } from '../lock/rules/turn.js';
import { formatDuration, formatWait } from '../text/duration.js';
import { escapeText } from '../text/escape.js';
import { quote } from '../text/input-error.js';
import { listSome } from '../text/listing.js';
import type { Now } from '../time/now.js';
import type { LeaseError } from './errors.js';

export function describeExpiry(remainingMs: number): string {
  if (remainingMs === Infinity) return 'never expires';
  return remainingMs > 0
    ? `expires in ${formatWait(remainingMs)} unless renewed`
    : `expired ${formatDuration(-remainingMs)} ago`;
}

/** How a clock that is `skewMs` fast stands to the API server's. */
export function describeSkew(skewMs: number): string {
  return `${formatDuration(Math.abs(skewMs))} ${skewMs > 0 ? 'ahead of' : 'behind'} the API server's`;
}

/** A phrase for messages, such as `held by "ci-7" (release 4.2), expires in 41s`. */
export function describeHolding(seen: ObservedLease, now: Now): string {
  const { state, remainingMs } = statusOf(seen, now);
  if (state === 'Free') return 'free';
  const holder = holderOf(seen.lease);
  const reason = reasonOf(seen.lease);
  const who = holder ? `held by ${quote(holder)}` : `backing pod ${seen.lease.metadata.name}`;
  const why = reason ? ` (${escapeText(reason)})` : '';
  return `${who}${why}, and ${describeExpiry(remainingMs)}`;
}

/** `waiting` is undefined if nobody was seen in the way, and yet the time ran out. */
export function describeWaiting(lock: string, waiting: Waiting | undefined, now: Now): string {
  if (!waiting) return `lock ${lock} could not be written`;
  const { blocker, others, ahead } = waiting;
  if (!blocker) {
    const stuck = ahead.find(({ observation }) => observation.durationMs > RUN_TTL_SECONDS * 1000);
    const advice =
      stuck &&
      `: the ticket ${stuck.lease.metadata.name} was edited, and ${describeExpiry(statusOf(stuck, now).remainingMs)}. "kubectl lease delete --force" removes it`;
    return `lock ${lock} is next for ${ahead.length} earlier waiter(s)${advice ?? ''}`;
  }
  if (isKind(blocker.lease, 'ticket')) {
    const reason = reasonOf(blocker.lease);
    return `lock ${lock} is about to be frozen by ${quote(holderOf(blocker.lease))}${reason ? ` (${escapeText(reason)})` : ''}`;
  }
  const { name, labels } = blocker.lease.metadata;
  const key = labels?.[KEY_OF_LABEL] === lockLabelValue(lock) && keyTextOf(blocker.lease);
  // The freeze that is in a key's way is another lock.
  const named = isExclusive(blocker.lease) ? name : lock;
  const holders = listSome(others.map(({ lease }) => quote(holderOf(lease))));
  const rest = holders && `; its other ${key ? 'keys' : 'slots'} are held by ${holders}`;
  const what = key ? `key ${quote(key)} of lock ${lock}` : `lock ${named}`;
  const holding = `${what} is ${describeHolding(blocker, now)}`;
  if (statusOf(blocker, now).state === 'Live') return holding + rest;
  const waitMs = msUntilAvailable(blocker, now);
  return `${holding}; proving that takes a wait of ${formatWait(waitMs)}${rest}`;
}

export function howToConsent(namespace: string, pod: string): string {
  return `kubectl label pod ${pod} -n ${namespace} --overwrite ${REAP_LABEL}=true`;
}

/** The fields of a `BUSY` error. */
export function holderFields(lease: Lease | undefined): Pick<LeaseError, 'holder' | 'reason'> {
  return { holder: (lease && holderOf(lease)) || undefined, reason: lease && reasonOf(lease) };
}
