// Who last wrote a Lease, and when, by what the API server records in its managedFields.

import { isMap, type ManagedFields } from '../kube/objects.js';
import { FIELD_MANAGER, FIELD_MANAGERS } from '../product.js';
import { parseTime } from '../time/now.js';
import { REASON_ANNOTATION } from './labels.js';
import type { Lease } from './lease.js';

/** Undefined if there is no entry, or one lacks a time. */
export function newestWriteTimeMs(entries: readonly ManagedFields[]): number | undefined {
  const newest = Math.max(...entries.map((entry) => parseTime(entry.time) ?? NaN));
  return Number.isFinite(newest) ? newest : undefined;
}

export function specWriters(lease: Lease): ManagedFields[] {
  return (lease.metadata.managedFields ?? []).filter((entry) => entry.fieldsV1?.['f:spec']);
}

function isOurs({ manager = '' }: ManagedFields): boolean {
  return FIELD_MANAGERS.includes(manager);
}

/** Whether the last write to the spec was another program's, or cannot be shown to be ours. */
export function isForeign(lease: Lease): boolean {
  const writers = specWriters(lease);
  const oursMs = newestWriteTimeMs(writers.filter(isOurs));
  if (oursMs === undefined) return true;
  return writers.some(
    (entry) =>
      !isOurs(entry) &&
      (entry.fieldsV1?.['f:spec']?.['f:renewTime'] !== undefined ||
        (parseTime(entry.time) ?? Infinity) > oursMs),
  );
}

/** Whether it was we who gave it an owner, as `--owner` does. */
export function hasOurOwner({ metadata }: Lease): boolean {
  return (metadata.managedFields ?? []).some(
    (entry) => isOurs(entry) && entry.fieldsV1?.['f:metadata']?.['f:ownerReferences'],
  );
}

/** Whether it was we who gave it this label. */
export function hasOurLabel({ metadata }: Lease, key: string): boolean {
  return (metadata.managedFields ?? []).some((entry) => {
    const labels = entry.fieldsV1?.['f:metadata']?.['f:labels'];
    return isOurs(entry) && isMap(labels) && `f:${key}` in labels;
  });
}

/** A tree of field names, as in `fieldsV1`. */
interface FieldSet {
  readonly [key: string]: FieldSet | undefined;
}

function union(a: FieldSet, b: FieldSet): FieldSet {
  const merged = Object.entries(b).map(([key, fields = {}]) => [key, union(a[key] ?? {}, fields)]);
  return { ...a, ...(Object.fromEntries(merged) as FieldSet) };
}

/**
 * The managedFields for a write of `lease` to carry. As a rule it carries none, and the API server
 * keeps its own. There are two exceptions:
 *
 * - The server records no write time for a Lease that has no entry, such as one that was created
 *   empty. Any entry gets it started, and ours claims nothing that matters.
 * - A field stays with its manager until its value changes. So our present name takes over what
 *   the former one wrote, or Flux would remove the holder from a hold that we have renewed.
 */
export function managedFieldsFor({ metadata }: Lease): ManagedFields[] | undefined {
  const { uid, managedFields: entries = [] } = metadata;
  const ours = entries.filter(isOurs);
  const isInOrder = entries.length > 0 && ours.every(({ manager }) => manager === FIELD_MANAGER);
  if (!uid || isInOrder) return undefined;
  const harmless = { 'f:metadata': { 'f:annotations': { [`f:${REASON_ANNOTATION}`]: {} } } };
  const sets = ours.map(({ fieldsV1 = {} }) => fieldsV1 as FieldSet);
  const entry = {
    manager: FIELD_MANAGER,
    operation: 'Update',
    apiVersion: 'coordination.k8s.io/v1',
    time: ours.find(({ time }) => parseTime(time) === newestWriteTimeMs(ours))?.time,
    fieldsType: 'FieldsV1',
    fieldsV1: (sets.length > 0 ? sets.reduce(union) : harmless) as object,
  };
  return [...entries.filter((other) => !isOurs(other)), entry];
}
