import { keyOf } from '../kube/objects.js';
import { whyRefused, type LeaseAction } from '../lease/guards.js';
import type { Lease } from '../lease/lease.js';

/** The request is well formed, but what is in the cluster rules it out. Nothing was changed. */
export class Refusal extends Error {
  override readonly name = 'Refusal';
}

/** `BUSY`: another holds the Lease. `LOST`: the lock, the Lease or the pod was lost. */
export class LeaseError extends Error {
  override readonly name = 'LeaseError';
  /** For `BUSY`, who holds it. Undefined if only earlier waiters, or faults, were in the way. */
  readonly holder: string | undefined;
  /** Why that holder has it, if it said. */
  readonly reason: string | undefined;

  constructor(
    readonly code: 'BUSY' | 'LOST',
    message: string,
    options?: {
      readonly cause?: unknown;
      readonly holder?: string | undefined;
      readonly reason?: string | undefined;
    },
  ) {
    super(message, options);
    this.holder = options?.holder;
    this.reason = options?.reason;
  }
}

const ATTEMPTS: Record<LeaseAction, string> = {
  take: 'be a lock, or change its holder',
  free: 'be released or broken',
  renew: 'be renewed',
  beat: 'be a heartbeat',
  adopt: 'own objects',
  arm: 'keep a Namespace alive',
  delete: 'be deleted',
  collect: 'be collected',
  remove: 'be removed',
};

/** @internal */
export function checkAllowed(lease: Lease, action: LeaseAction, force?: boolean): void {
  const why = whyRefused(lease, action, force);
  if (why) throw new Refusal(`lease ${keyOf(lease)} cannot ${ATTEMPTS[action]}: ${why}`);
}
