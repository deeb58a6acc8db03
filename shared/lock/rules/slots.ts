import { withAnnotation, withLabels } from '../../kube/objects.js';
import { newLease } from '../../lease/kind.js';
import {
  EXCLUSIVE_ANNOTATION,
  LOCK_LABEL,
  SLOTS_ANNOTATION,
  TICKET_LABEL,
} from '../../lease/labels.js';
import { holdNote, type Lease } from '../../lease/lease.js';
import { hash64 } from '../../text/digest.js';
import { MAX_LABEL_LENGTH } from '../../text/names.js';

export const MAX_SLOTS = 100;

/** Slot 0 is the lock's own Lease, so that callers with any number of slots meet there. */
export function slotName(lock: string, slot: number): string {
  return slot === 0 ? lock : `${lock}-slot-${slot}`;
}

export function lockNameOf({ metadata: { name, labels } }: Lease): string {
  return labels?.[LOCK_LABEL] === undefined ? name : name.replace(/-slot-\d+$/, '');
}

export function slotNumberOf(lock: string, { metadata: { name } }: Lease): number {
  return name === lock ? 0 : Number(name.slice(name.lastIndexOf('-') + 1));
}

/** The number of slots that the Lease's last holder asked for. 0 if it cannot be read. */
export function slotsOf(lease: Lease): number {
  const text = lease.metadata.annotations?.[SLOTS_ANNOTATION] ?? '1';
  return /^\d{1,3}$/.test(text) ? Number(text) : 0;
}

export function everHadSlots(lease: Lease): boolean {
  return lease.metadata.annotations?.[SLOTS_ANNOTATION] !== undefined;
}

export function asExclusive(lease: Lease): Lease {
  return withAnnotation(lease, EXCLUSIVE_ANNOTATION, holdNote(lease.spec));
}

/** The annotation is never removed: it tells later holders that other slots may exist. */
function withSlots(lease: Lease, slots: number): Lease {
  if (slots === 1 && !everHadSlots(lease)) return lease;
  return withAnnotation(lease, SLOTS_ANNOTATION, String(slots));
}

/** Tells later callers to look at the other slots too. */
export function notingSlots(lease: Lease): Lease {
  return everHadSlots(lease) ? lease : withAnnotation(lease, SLOTS_ANNOTATION, '1');
}

/** The lock's name as a label value. A long name is cut, and ends in its 64-bit FNV-1a hash. */
export function lockLabelValue(lock: string): string {
  if (lock.length <= MAX_LABEL_LENGTH) return lock;
  return lock.slice(0, MAX_LABEL_LENGTH - 16) + hash64(lock).toString(16).padStart(16, '0');
}

/** Marks a Lease, or makes one, as slot `slot` of `slots`. */
export function asSlot(
  current: Lease | undefined,
  lock: { readonly namespace: string; readonly name: string },
  slot: number,
  slots: number,
): Lease {
  const made = current ?? newLease('lock', lock.namespace, slotName(lock.name, slot));
  const lease = withSlots(made, slots);
  return slot === 0 ? lease : withLabels(lease, { [LOCK_LABEL]: lockLabelValue(lock.name) });
}

export function isSlotOf(lock: string, { metadata: { labels } }: Lease): boolean {
  return labels?.[LOCK_LABEL] === lockLabelValue(lock) && labels[TICKET_LABEL] === undefined;
}

/** Selects a lock's tickets, and its slots after the first. */
export function slotsAndTicketsSelector(lock: string): string {
  return `${LOCK_LABEL}=${lockLabelValue(lock)}`;
}
