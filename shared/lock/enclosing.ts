// The holds that a process runs under. Each `run` adds its own to a variable that CMD inherits.
// The variable only points at a hold: the Lease says whether that hold still has the lock.

import type { Environment } from '../kube/config/connection.js';
import type { Lease } from '../lease/lease.js';
import { holderOf } from '../lease/state.js';
import { digestOf } from './key.js';

export const HOLDS_VARIABLE = 'KUBECTL_LEASE_HOLDS';

export interface EnclosingHold {
  readonly id: string;
  readonly token: string;
  readonly ttlSeconds: number;
}

/** The UID makes it differ between clusters, and between namespaces. */
export function holdIdOf(lease: Lease): string {
  return digestOf(lease.metadata.uid, holderOf(lease), lease.spec?.acquireTime);
}

export function asEnclosing(held: {
  lease: Lease;
  token: string;
  ttlSeconds: number;
}): EnclosingHold {
  return { id: holdIdOf(held.lease), token: held.token, ttlSeconds: held.ttlSeconds };
}

/** The innermost first. */
export function enclosingHolds(env: Environment): EnclosingHold[] {
  return [...(env[HOLDS_VARIABLE] ?? '').matchAll(/\b([0-9a-f]{16}):(\d+):(\d+)\b/g)].map(
    ([, id = '', token = '', ttl]) => ({ id, token, ttlSeconds: Number(ttl) }),
  );
}

export function formatHolds(holds: readonly EnclosingHold[]): string {
  return holds.map(({ id, token, ttlSeconds }) => `${id}:${token}:${ttlSeconds}`).join(' ');
}

export function enclosingHoldOf(
  lease: Lease,
  holds: readonly EnclosingHold[] = [],
): EnclosingHold | undefined {
  return holds.find(({ id }) => id === holdIdOf(lease));
}
