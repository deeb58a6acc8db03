import { keyOf, type Labels } from '../kube/objects.js';
import { liveAmong } from '../lease/conditions.js';
import { LOCK_LABEL, SLOTS_ANNOTATION } from '../lease/labels.js';
import type { Lease } from '../lease/lease.js';
import { holderOf, type ObservedLease } from '../lease/state.js';
import { checkAllowed, LeaseError, Refusal } from '../store/errors.js';
import { holderFields } from '../store/wording.js';
import { InputError, quote } from '../text/input-error.js';
import { checkText, MAX_NAME_LENGTH } from '../text/names.js';
import type { Now } from '../time/now.js';
import { enclosingHoldOf, type EnclosingHold } from './enclosing.js';
import { keyTextOf, stepTtlSeconds, type Claim, type Step } from './rules/hold.js';
import { recordsSuccess } from './rules/once.js';
import { isSlotOf, MAX_SLOTS, slotName, slotsOf } from './rules/slots.js';
import { MAX_STEPS, stepsOf } from './rules/steps.js';

export interface LockRequest extends Claim {
  /** The holder was named on purpose, so a Lease in that name is already ours. */
  readonly reentrant?: boolean | undefined;
  readonly labels?: Labels | undefined;
  readonly annotations?: Labels | undefined;
  readonly force?: boolean | undefined;
  readonly maxSkewMs?: number | undefined;
  /** The work is not needed once it has succeeded with this value. */
  readonly once?: string | undefined;
  /** It is needed all the same. Its success is forgotten as it starts, and recorded anew at its end. */
  readonly again?: boolean | undefined;
  /** The holds that this process runs under. They outlast it, so it must never wait for one. */
  readonly enclosing?: readonly EnclosingHold[] | undefined;
  /** Run as a step of an enclosing hold, or of one in the name `holder`, if that has the lock. */
  readonly asStep?: { readonly holder: string | undefined } | undefined;
}

export function checkIsNoFurtherSlot(lease: Lease): void {
  if (lease.metadata.labels?.[LOCK_LABEL] !== undefined)
    throw new Refusal(`lease ${keyOf(lease)} is one slot of another lock: name that lock`);
}

/** Throws unless the request may use `lease` as one of its lock's slots. */
export function checkMayUse(lease: Lease, { name, key, force }: LockRequest): void {
  checkAllowed(lease, 'take', force);
  if (lease.metadata.name === name) checkIsNoFurtherSlot(lease);
  const stored = keyTextOf(lease);
  if (key === undefined || stored === undefined || stored === key) return;
  throw new Refusal(
    `lease ${keyOf(lease)} is the lock for key ${quote(stored)}, not ${quote(key)}`,
  );
}

/** The name in which the caller may hold locks from earlier commands, if it has one. */
export function namedHolderOf({ reentrant, spec, asStep }: LockRequest): string | undefined {
  return reentrant ? spec.holder : asStep?.holder;
}

/** Only the lock's `own` Lease counts: a further slot may once have been another lock. */
export function hasSucceeded({ once, again }: LockRequest, own: Lease): boolean {
  return once !== undefined && !again && recordsSuccess(own, once);
}

/** The slot whose hold the request would run under as a step, if there is one. */
export function hostSlotOf(
  { name, asStep, enclosing }: LockRequest,
  seen: readonly ObservedLease[],
): ObservedLease | undefined {
  if (!asStep) return undefined;
  // Another lock may have the name of one of our slots.
  const slots = seen.filter(({ lease }) => lease.metadata.name === name || isSlotOf(name, lease));
  return (
    slots.find(({ lease }) => enclosingHoldOf(lease, enclosing)) ??
    slots.find(({ lease }) => holderOf(lease) === asStep.holder)
  );
}

/** Without a ttl of its own, a step rides out the same outages as the command that it runs under. */
export function stepIn(
  host: Lease,
  { name, spec, enclosing, once }: LockRequest,
  id: string,
): Step {
  const steps = stepsOf(host);
  if (steps.size >= MAX_STEPS && !steps.has(id)) {
    throw new Refusal(
      `lock ${name} already lists ${MAX_STEPS} steps, running or killed: release it and take it again`,
    );
  }
  if (once !== undefined && slotsOf(host) > 1) {
    throw new Refusal(
      `lock ${name} is held with ${slotsOf(host)} slots, so it cannot run something once`,
    );
  }
  const inherited = spec.ttlIsDefault ? enclosingHoldOf(host, enclosing)?.ttlSeconds : undefined;
  return { id, ttlSeconds: stepTtlSeconds(host, inherited ?? spec.ttlSeconds) };
}

/** Refuses even if another slot may come free: if every holder waited for a second slot, they would deadlock. */
export function checkNotEnclosed(
  { enclosing }: LockRequest,
  slots: readonly ObservedLease[],
  now: Now,
): void {
  const ancestor = liveAmong(slots, now).find(({ lease }) => enclosingHoldOf(lease, enclosing));
  if (!ancestor) return;
  throw new LeaseError(
    'BUSY',
    `lock ${ancestor.lease.metadata.name} is held by the "run" or "withLock" that this runs under, which cannot end first: use "run --reentrant", or the option "reentrant", to work under its hold`,
    holderFields(ancestor.lease),
  );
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
export function checkOnce(
  value: string | undefined,
  { slots = 1, again }: Pick<LockRequest, 'slots' | 'again'> = {},
): string | undefined {
  if (value === undefined && again)
    throw new InputError('"again" needs a value of "once" to run again');
  if (value === undefined) return undefined;
  if (slots > 1) throw new InputError('a lock with more than one slot cannot run something once');
  return checkText('value to run once', value);
}

export function mismatchWith(
  rival: Lease,
  { name, slots = 1 }: Pick<LockRequest, 'name' | 'slots'>,
): Refusal {
  const stored = `${SLOTS_ANNOTATION}=${quote(rival.metadata.annotations?.[SLOTS_ANNOTATION] ?? '')}`;
  return new Refusal(
    slotsOf(rival) === 0
      ? `lease ${keyOf(rival)} is held, and its annotation ${stored} is no number of slots: correct that, or wait until it is free`
      : `lock ${name} is in use with ${slotsOf(rival)} slot(s), not ${slots}: every caller must ask for the same number`,
  );
}
