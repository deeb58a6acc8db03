// An admission policy or a webhook may change a write on its way in. Others go by what was stored.

import { formatSeconds } from '../text/duration.js';
import { quote } from '../text/input-error.js';
import { parseTime, ROUNDING_MS } from '../time/now.js';
import { isKind } from './kind.js';
import {
  EARLIER_ONCE_ANNOTATION,
  EXCLUSIVE_ANNOTATION,
  KEY_OF_LABEL,
  LOCK_LABEL,
  ONCE_ANNOTATION,
  OWNER_LABEL,
  SLOTS_ANNOTATION,
  STEPS_ANNOTATION,
  TICKET_LABEL,
} from './labels.js';
import type { Lease } from './lease.js';
import { holderOf } from './state.js';

/** What others must find, to wait for us or to spare the Lease. The rest is only for showing. */
const NEEDED_MARKS = [
  ['labels', [LOCK_LABEL, KEY_OF_LABEL, TICKET_LABEL, OWNER_LABEL]],
  ['annotations', [SLOTS_ANNOTATION, EXCLUSIVE_ANNOTATION, STEPS_ANNOTATION]],
  ['annotations', [ONCE_ANNOTATION, EARLIER_ONCE_ANNOTATION]],
] as const;

/**
 * How `stored` falls short of `sent`, in words that follow "the cluster stores it". Undefined if it will do.
 * A caller that keeps renewing can do with a shorter ttl, down to `minTtlSeconds`.
 */
export function alterationOf(
  sent: Lease,
  stored: Lease,
  minTtlSeconds = Infinity,
): string | undefined {
  const wanted = sent.spec ?? {};
  const got = stored.spec ?? {};
  if (holderOf(stored) !== holderOf(sent))
    return `with the holder ${quote(holderOf(stored))}, not ${quote(holderOf(sent))}`;
  if (parseTime(got.acquireTime) !== parseTime(wanted.acquireTime) && holderOf(sent))
    return 'with another acquireTime';
  const renewedMs = parseTime(got.renewTime) ?? -Infinity;
  if (renewedMs < (parseTime(wanted.renewTime) ?? -Infinity) - ROUNDING_MS)
    return 'without its new renewTime';
  const ttlSeconds = wanted.leaseDurationSeconds ?? 0;
  const storedSeconds = got.leaseDurationSeconds ?? Infinity;
  if (storedSeconds < Math.min(ttlSeconds, minTtlSeconds))
    return `with a ttl of ${formatSeconds(storedSeconds)}, not ${formatSeconds(ttlSeconds)}`;
  for (const [field, keys] of NEEDED_MARKS) {
    const before = sent.metadata[field] ?? {};
    const after = stored.metadata[field] ?? {};
    const lost = keys.find((key) => key in before && after[key] !== before[key]);
    if (lost) return `without our ${lost}`;
  }
  if (isKind(sent, 'lock', 'pause') && isKind(stored, 'pod', 'owner'))
    return 'as a heartbeat, whose end deletes something';
  return undefined;
}
