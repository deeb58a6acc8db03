// A heartbeat on a plain name may find a lock there, or another holder. The lock's code then decides.

import { CLEAN_UP, type Departure } from '../../heartbeat/exit.js';
import type { Terms } from '../../heartbeat/rules/terms.js';
import type { Call } from '../../kube/http/transport.js';
import { isUsedAsLock } from '../../lease/kind.js';
import type { Lease } from '../../lease/lease.js';
import { holderOf, type ObservedLease } from '../../lease/state.js';
import { taken, type LockSpec } from '../../lease/transitions.js';
import { acquire } from '../../lock/acquire.js';
import { checkNoRival, furtherSlotOf } from '../../lock/own-slots.js';
import { removeIfUnused, saveEnding } from '../../lock/release.js';
import { givenUp, renewedHold } from '../../lock/rules/hold.js';
import { everHadSlots, lockNameOf } from '../../lock/rules/slots.js';
import { stepsOf } from '../../lock/rules/steps.js';
import type { Client, Leases } from '../../store/client.js';
import { awaitExpiry } from '../../store/collect.js';
import { checkAllowed, LeaseError } from '../../store/errors.js';
import { describeHolding, holderFields } from '../../store/wording.js';

/** Others count on the Lease beyond its present hold. */
export function isNeededAsLock(lease: Lease): boolean {
  return everHadSlots(lease) || stepsOf(lease).size > 0;
}

/** The terms for the further slot that `holder` has in the lock that was named, if it has one. */
export async function inOwnSlot(
  client: Client,
  terms: Terms,
  holder: string | undefined,
): Promise<Terms> {
  if (!holder) return terms;
  const leases = client.leases(terms.namespace);
  const first = await leases.find(terms.name);
  if (first && holderOf(first) === holder) return terms;
  const slot = (await furtherSlotOf(holder, leases, terms.name, first))?.lease;
  return slot ? { ...terms, name: slot.metadata.name, lock: terms.name } : terms;
}

/** The Lease as it is once it has passed to `spec.holder`. Throws BUSY if its holder is still live. */
export async function takeOver(
  client: Client,
  { namespace, name, force, maxSkewMs }: Terms,
  seen: ObservedLease,
  spec: LockSpec,
  { signal }: Call,
): Promise<Lease> {
  const { lease } = seen;
  if (isUsedAsLock(lease) || isNeededAsLock(lease)) {
    const request = { namespace, name, force, maxSkewMs, spec, reentrant: true };
    const held = await acquire(client, request, { waitMs: 0, signal, minTtlSeconds: 0 });
    return renewedHold(held.lease, client.now().wallMs, spec.ttlSeconds);
  }
  checkAllowed(lease, 'take', force);
  if (await awaitExpiry(client, seen, maxSkewMs)) return taken(lease, spec, client.now().wallMs);
  const holding = describeHolding(seen, client.now());
  throw new LeaseError('BUSY', `lease ${name} is ${holding}`, holderFields(lease));
}

/** Call this before and after a first write. A lock's further slots can outlive its own Lease. */
export async function checkOtherSlots(
  client: Client,
  terms: Terms,
  lease: Lease,
  isNew: boolean,
  call: Call,
): Promise<void> {
  const mayHaveSlots = isNew ? holderOf(lease) !== terms.name : everHadSlots(lease);
  if (mayHaveSlots)
    await checkNoRival(client, { ...terms, name: terms.lock ?? terms.name }, lease, call);
}

/** Ends the hold as `release` does, and deletes the lock if nobody needs it. */
export async function endHold(leases: Leases, lease: Lease): Promise<Departure> {
  const next = givenUp(lease, { how: 'released' }, leases.client.now().wallMs);
  await saveEnding(leases, next, CLEAN_UP);
  return (await removeIfUnused(leases, lockNameOf(lease))) ? 'deleted' : 'released';
}
