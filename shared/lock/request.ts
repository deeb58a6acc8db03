import { keyOf } from '../kube/objects.js';
import { keyTextOf, stepTtlSeconds, type Claim, type Step } from './rules/hold.js';
import type { Lease } from '../lease/lease.js';
import { successesOf } from './rules/once.js';
import { slotsOf } from './rules/slots.js';
import { holderOf } from '../lease/state.js';
import { MAX_STEPS, stepsOf } from './rules/steps.js';
import { LeaseError, Refusal } from '../store/errors.js';
import { checkIsLock, checkMayChange } from '../store/guards.js';
import { holderFields } from '../store/wording.js';
import { quote } from '../text/input-error.js';
import { enclosingHoldOf, type EnclosingHold } from './enclosing.js';

export interface LockRequest extends Claim {
  /** The holder was named on purpose, so a Lease in that name is already ours. */
  readonly reentrant?: boolean | undefined;
  readonly force?: boolean | undefined;
  readonly maxSkewMs?: number | undefined;
  /** The work is not needed once it has succeeded with this value. */
  readonly once?: string | undefined;
  /** The holds that this process runs under. They outlast it, so it must never wait for one. */
  readonly enclosing?: readonly EnclosingHold[] | undefined;
  /** Run as a step of an enclosing hold, or of one in the name `holder`, if that has the lock. */
  readonly asStep?: { readonly holder: string | undefined } | undefined;
}

/** Throws unless the request may use `lease` as one of its lock's slots. */
export function checkMayUse(lease: Lease, { key, force }: LockRequest): void {
  checkIsLock(lease);
  checkMayChange(lease, force);
  const stored = keyTextOf(lease);
  if (key === undefined || stored === undefined || stored === key) return;
  throw new Refusal(
    `lease ${keyOf(lease)} is the lock for key ${quote(stored)}, not ${quote(key)}`,
  );
}

export function hasSucceeded({ once }: LockRequest, slots: readonly Lease[]): boolean {
  return once !== undefined && slots.some((lease) => successesOf(lease).includes(once));
}

/** The slot whose hold the request runs under as a step, if there is one. */
export function hostOf(
  { asStep, enclosing }: LockRequest,
  slots: readonly Lease[],
): Lease | undefined {
  if (!asStep) return undefined;
  return (
    slots.find((lease) => enclosingHoldOf(lease, enclosing)) ??
    slots.find((lease) => holderOf(lease) === asStep.holder)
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

/** With slots another may come free, but if every holder waited so, none ever would. */
export function checkNotEnclosed({ name, enclosing }: LockRequest, slots: readonly Lease[]): void {
  const ancestor = slots.find((lease) => enclosingHoldOf(lease, enclosing));
  if (!ancestor) return;
  throw new LeaseError(
    'BUSY',
    `lock ${name} is held by the "run" that this command runs under, which cannot end first: use "run --reentrant" to work under its hold`,
    holderFields(ancestor),
  );
}
