import { hasStatus, isConflict } from '../kube/errors.js';
import type { Call } from '../kube/http/transport.js';
import { isFinal, retry, type Attempt } from '../kube/retry.js';
import { whyRefused } from '../lease/guards.js';
import type { Lease } from '../lease/lease.js';
import { isFree } from '../lease/state.js';
import type { Leases } from '../store/client.js';
import { saveIntact, saveOnlyIntact } from '../store/intact.js';
import { updateLease } from '../store/update.js';
import { LockCache } from './cache.js';
import { afterRelease, type ReleaseOptions } from './rules/hold.js';
import { isPlaceholder } from './rules/placeholders.js';

const RELEASE_MS = 3000;
/** A lock that is not released merely expires, but work whose success is not recorded runs again. */
const RECORD_MS = 30_000;

/** Ends a hold under which work may still run: a placeholder that was cut short would let it overlap. */
export function saveEnding(leases: Leases, next: Lease, call?: Call): Promise<Lease> {
  return (isPlaceholder(next) ? saveOnlyIntact : saveIntact)(leases, next, call);
}

/** Frees the lock if it is still the acquisition that `ours` records. `ours` may be stale. */
export function releaseLock(
  leases: Leases,
  ours: Lease,
  options: ReleaseOptions = {},
): Promise<void> {
  const { clock } = leases.client;
  const mustRecord = options.success !== undefined;
  // Without a UID, `ours` is a creation that got no reply. Writing it could create the Lease.
  let ownCopy = ours.metadata.uid ? ours : undefined;
  const attempt = async (tried: Attempt): Promise<void> => {
    const call = { ...tried, timeoutMs: RELEASE_MS };
    const free = async (current: Lease | undefined): Promise<void> => {
      if (!current && mustRecord) throw new Error('its Lease was deleted');
      const next = current && afterRelease(current, ours, options, clock.wallMs());
      if (next && next !== current) await saveEnding(leases, next, call);
    };
    const known = ownCopy;
    // An attempt that got no reply may have been applied, so the later ones begin with a read.
    ownCopy = undefined;
    const current = known ?? (await leases.find(ours.metadata.name, call));
    await (current ? updateLease(leases, current, free, call) : free(undefined));
  };
  const withinMs = mustRecord ? RECORD_MS : RELEASE_MS / 2;
  // This may be the holder's first update, and yet a 403 need not last: a role may be being replaced.
  const isHopeless = (error: unknown): boolean =>
    isFinal(error) && !(mustRecord && hasStatus(error, 403));
  return retry(clock, attempt, { withinMs, hedgeMs: RELEASE_MS / 4, isFinal: isHopeless });
}

/**
 * Deletes a lock's Leases if all its slots are free, so the last holder to leave does it. Each delete
 * is conditional on the version that was seen free, so it never removes a hold or a new record.
 */
export async function removeIfUnused(leases: Leases, name: string): Promise<boolean> {
  const call = { timeoutMs: RELEASE_MS };
  const cache = new LockCache(leases, name);
  await cache.refreshAll(call);
  const slots = cache.slots().map(({ lease }) => lease);
  if (!slots.every(isFree)) return false;
  const unused = slots.filter((lease) => !whyRefused(lease, 'remove'));
  try {
    // Slot 0 goes last, since it says that there are others.
    for (const lease of unused.reverse()) await leases.delete(lease, call);
    return unused.length === slots.length;
  } catch (error) {
    // Someone has just taken the lock, or is removing it too.
    if (!isConflict(error)) throw error;
    return false;
  }
}
