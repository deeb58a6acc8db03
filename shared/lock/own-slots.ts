import type { Lease } from '../lease/lease.js';
import { holderOf, type ObservedLease } from '../lease/state.js';
import type { Leases } from '../store/client.js';
import { LockCache } from './cache.js';
import { isStopping } from './rules/placeholders.js';
import { everHadSlots } from './rules/slots.js';

/**
 * The further slot of lock `name` that `holder` has, or else has just released. `first` is slot 0 as it
 * was read: it may have been deleted, while the others are still held.
 */
export async function furtherSlotOf(
  holder: string,
  leases: Leases,
  name: string,
  first: Lease | undefined,
): Promise<ObservedLease | undefined> {
  if (first && !everHadSlots(first)) return undefined;
  const cache = new LockCache(leases, name);
  await cache.refreshAll();
  const further = cache.slots().filter(({ lease }) => lease.metadata.name !== name);
  return (
    further.find(({ lease }) => holderOf(lease) === holder) ??
    further.find(({ lease }) => isStopping(lease, holder))
  );
}
