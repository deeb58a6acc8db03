// Leases and moments for the pure rules. Times are in seconds from when the Lease was first seen.

import type { Metadata } from '../../../shared/kube/objects.js';
import type { Lease, LeaseSpec } from '../../../shared/lease/lease.js';
import { firstObserved } from '../../../shared/lease/state.js';
import { PRODUCT } from '../../../shared/product.js';
import { microTime, type Now } from '../../../shared/time/now.js';

const EPOCH_MS = Date.UTC(2030, 0, 1);
export const SEEDED = { seed: 20300101, numRuns: 300 };

export const timeAt = (seconds: number) => microTime(EPOCH_MS + seconds * 1000);

export function at(seconds: number): Now {
  const wallMs = EPOCH_MS + seconds * 1000;
  return { monotonicMs: seconds * 1000, wallMs, serverMs: wallMs };
}

export function specEntry(manager: string, seconds: number | undefined, field = 'renewTime') {
  const time = seconds === undefined ? undefined : timeAt(seconds);
  return { manager, time, fieldsV1: { 'f:spec': { [`f:${field}`]: {} } } };
}

export const podOwner = (uid: string, name = 'web') => ({
  apiVersion: 'v1',
  kind: 'Pod',
  name,
  uid,
});

/** Named web, held by bob for 30 s, and written by the plugin at `renewed`. */
export function sample(
  renewed: number,
  spec: LeaseSpec = {},
  metadata: Partial<Metadata> = {},
): Lease {
  return {
    metadata: {
      name: 'web',
      namespace: 'ci',
      uid: 'lease-1',
      creationTimestamp: timeAt(renewed),
      managedFields: [specEntry(PRODUCT, renewed)],
      ...metadata,
    },
    spec: { holderIdentity: 'bob', leaseDurationSeconds: 30, renewTime: timeAt(renewed), ...spec },
  };
}

export const seen = (lease: Lease) => firstObserved(lease, at(0));
