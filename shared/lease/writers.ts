// Who last wrote a Lease, and when, by what the API server records in its managedFields.

import type { ManagedFields } from '../kube/objects.js';
import { PRODUCT } from '../product.js';
import { parseTime } from '../time/now.js';
import type { Lease } from './lease.js';

/** Undefined if there is no entry, or one lacks a time. */
export function newestWriteTimeMs(entries: readonly ManagedFields[]): number | undefined {
  const newest = Math.max(...entries.map((entry) => parseTime(entry.time) ?? NaN));
  return Number.isFinite(newest) ? newest : undefined;
}

export function specWriters(lease: Lease): ManagedFields[] {
  return (lease.metadata.managedFields ?? []).filter((entry) => entry.fieldsV1?.['f:spec']);
}

/** Whether the last write to the spec was another program's, or cannot be shown to be ours. */
export function isForeign(lease: Lease): boolean {
  const writers = specWriters(lease);
  const oursMs = newestWriteTimeMs(writers.filter((entry) => entry.manager === PRODUCT));
  if (oursMs === undefined) return true;
  return writers.some(
    (entry) =>
      entry.manager !== PRODUCT &&
      (entry.fieldsV1?.['f:spec']?.['f:renewTime'] !== undefined ||
        (parseTime(entry.time) ?? Infinity) > oursMs),
  );
}
