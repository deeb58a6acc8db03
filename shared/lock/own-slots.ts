import type { Call } from '../kube/http/transport.js';
import type { Lease } from '../lease/lease.js';
import { holderOf, type ObservedLease } from '../lease/state.js';
import { Client, type Leases } from '../store/client.js';
import { LeaseError } from '../store/errors.js';
import { confirmServerTime } from '../store/server-time.js';
import { describeWaiting, holderFields } from '../store/wording.js';
import { rewound } from '../time/now.js';
import { LockCache } from './cache.js';
import { checkIsNoFurtherSlot, mismatchWith, type LockRequest } from './request.js';
import { isStopping } from './rules/placeholders.js';
import { everHadSlots, slotsOf } from './rules/slots.js';
import { decideTurn } from './rules/turn.js';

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

/**
 * Throws if the lock is held with another number of slots than `own` has. Others take a lock past a
 * slot that has expired, so whoever renews one without `acquire` asks before and after the write.
 */
export async function checkNoRival(
  client: Client,
  lock: Pick<LockRequest, 'namespace' | 'name' | 'maxSkewMs'>,
  own: Lease,
  call?: Call,
): Promise<void> {
  const { namespace, name, maxSkewMs } = lock;
  if (own.metadata.name === name) checkIsNoFurtherSlot(own);
  const cache = new LockCache(client.leases(namespace), name);
  const askedMs = client.clock.monotonicMs();
  await cache.refreshAll(call, true);
  await confirmServerTime(client, cache.slots(), call);
  const me = { name, holder: holderOf(own), slots: slotsOf(own) || 1, reentrant: true, maxSkewMs };
  const turn = decideTurn(me, cache.slots(), undefined, rewound(client.now(), askedMs));
  if (turn.kind === 'mismatch') throw mismatchWith(turn.rival.lease, me);
  if (turn.kind !== 'wait') return;
  const why = describeWaiting(name, turn, client.now());
  throw new LeaseError('BUSY', why, holderFields(turn.blocker?.lease));
}
