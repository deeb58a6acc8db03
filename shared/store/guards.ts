// What a command must not do to a Lease.

import { keyOf } from '../kube/objects.js';
import { isSystemLease } from '../lease/guards.js';
import type { Lease } from '../lease/lease.js';
import { MAX_SLOTS, slotName } from '../lock/rules/slots.js';
import { isOwning, isPodBacked } from '../heartbeat/rules/stamp.js';
import { InputError, quote } from '../text/input-error.js';
import { checkText, MAX_NAME_LENGTH } from '../text/names.js';
import { Refusal } from './errors.js';

export function checkMayChange(lease: Lease, force: boolean | undefined): void {
  if (force || !isSystemLease(lease)) return;
  throw new Refusal(
    `lease ${keyOf(lease)} belongs to another program in a system namespace: changing it needs --force`,
  );
}

/** A pod-backed Lease is deleted with its pod, and anyone may renew it, so it excludes nobody. */
export function checkIsLock(lease: Lease): void {
  if (isOwning(lease)) {
    throw new Refusal(
      `lease ${keyOf(lease)} owns objects, so it cannot be a lock: use another name`,
    );
  }
  if (!isPodBacked(lease)) return;
  throw new Refusal(`lease ${keyOf(lease)} backs a pod, so it cannot be a lock: use another name`);
}

export function checkSlots(lock: string, slots: number): number {
  if (!Number.isInteger(slots) || slots < 1 || slots > MAX_SLOTS) {
    throw new InputError(`the number of slots must be a whole number from 1 to ${MAX_SLOTS}`);
  }
  if (slotName(lock, slots - 1).length > MAX_NAME_LENGTH) {
    throw new InputError(`the name ${quote(lock)} is too long to have a slot number added`);
  }
  return slots;
}

/** Holders of different slots would not wait for each other's success. */
export function checkOnce(value: string | undefined, slots = 1): string | undefined {
  if (value === undefined) return undefined;
  if (slots > 1) throw new InputError('a lock with more than one slot cannot run something once');
  return checkText('value to run once', value);
}
