import { unlessForbidden } from '../kube/errors.js';
import type { Call } from '../kube/http/transport.js';
import type { Resource } from '../kube/resource.js';
import type { Lease } from '../lease/lease.js';
import { isSlotOf, MAX_SLOTS, otherSlotsSelector, slotName } from '../lease/slots.js';
import { MAX_NAME_LENGTH } from '../text/names.js';

/** A lock's slots after the first. A caller who may not list asks for each name that one can have. */
export async function readOtherSlots(
  leases: Resource<Lease>,
  lock: string,
  call?: Call,
): Promise<readonly Lease[]> {
  const labelSelector = otherSlotsSelector(lock);
  const list = await leases.list({ labelSelector }, call).catch(unlessForbidden);
  if (list) return list.items;
  const found: Lease[] = [];
  for (let slot = 1; slot < MAX_SLOTS && slotName(lock, slot).length <= MAX_NAME_LENGTH; slot++) {
    const answer = await leases
      .find(slotName(lock, slot), call)
      .then((lease) => [lease], unlessForbidden);
    // A role that names its Leases shows no more than those.
    if (!answer) break;
    found.push(...answer.filter((lease) => lease !== undefined));
  }
  return found.filter((lease) => isSlotOf(lock, lease));
}
