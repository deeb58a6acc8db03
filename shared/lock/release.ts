import { isConflict } from '../kube/errors.js';
import { retry, type Attempt } from '../kube/retry.js';
import { isOurLock } from './rules/history.js';
import { parted, type Parting } from './rules/hold.js';
import type { Lease } from '../lease/lease.js';
import { hasSuccesses } from './rules/once.js';
import { isFree } from '../lease/state.js';
import type { Leases } from '../store/client.js';
import { updateLease } from '../store/update.js';
import { LockCache } from './cache.js';

const RELEASE_MS = 3000;
/** A lock that is not released merely expires, but work whose success is not recorded runs again. */
const RECORD_MS = 30_000;

/** Frees the lock if it is still the acquisition that `ours` records. `ours` may be stale. */
export function releaseLock(leases: Leases, ours: Lease, parting: Parting = {}): Promise<void> {
  const { clock } = leases.client;
  const mustRecord = parting.success !== undefined;
  // Without a UID, `ours` is a creation that got no reply. Writing it could create the Lease.
  let ownCopy = ours.metadata.uid ? ours : undefined;
  const attempt = async (tried: Attempt): Promise<void> => {
    const call = { ...tried, timeoutMs: RELEASE_MS };
    const free = async (current: Lease | undefined): Promise<void> => {
      if (!current && mustRecord) throw new Error('its Lease was deleted');
      const next = current && parted(current, ours, parting, clock.wallMs());
      if (next && next !== current) await leases.save(next, call);
    };
    const known = ownCopy;
    // An attempt that got no reply may have been applied, so the later ones begin with a read.
    ownCopy = undefined;
    const current = known ?? (await leases.find(ours.metadata.name, call));
    await (current ? updateLease(leases, current, free, call) : free(undefined));
  };
  const withinMs = mustRecord ? RECORD_MS : RELEASE_MS / 2;
  return retry(clock, attempt, { withinMs, hedgeMs: RELEASE_MS / 4 });
}

/**
 * Deletes a lock's Leases if all its slots are free, so the last holder to leave does it. Each delete
 * is conditional on the version that was seen free, so it never removes a hold or a new record.
 */
export async function removeIfUnused(leases: Leases, name: string): Promise<void> {
  const call = { timeoutMs: RELEASE_MS };
  const cache = new LockCache(leases, name);
  await cache.refreshAll(call);
  const slots = cache.slots().map(({ lease }) => lease);
  if (!slots.every(isFree)) return;
  const unused = slots.filter((lease) => isOurLock(lease) && !hasSuccesses(lease));
  try {
    // Slot 0 goes last, since it says that there are others.
    for (const lease of unused.reverse()) await leases.delete(lease, call);
  } catch (error) {
    // Someone has just taken the lock, or is removing it too.
    if (!isConflict(error)) throw error;
  }
}
