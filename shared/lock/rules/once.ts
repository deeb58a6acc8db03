// The values of `--once` whose run has succeeded.

import { jsonAnnotation, withAnnotation } from '../../kube/objects.js';
import { ONCE_ANNOTATION } from '../../lease/labels.js';
import type { Lease } from '../../lease/lease.js';

const MAX_VALUES = 10;

/** The latest first. What cannot be read counts as no success, so the work runs again. */
export function successesOf(lease: Lease): string[] {
  const values = jsonAnnotation(lease, ONCE_ANNOTATION);
  return Array.isArray(values) ? values.filter((value) => typeof value === 'string') : [];
}

export function withSuccess(lease: Lease, value: string): Lease {
  const earlier = successesOf(lease);
  if (earlier.includes(value)) return lease;
  const values = JSON.stringify([value, ...earlier].slice(0, MAX_VALUES));
  return withAnnotation(lease, ONCE_ANNOTATION, values);
}

/** Work that is run again and cut short has not succeeded, whatever became of it before. */
export function withoutSuccess(lease: Lease, value: string | undefined): Lease {
  const earlier = successesOf(lease);
  const rest = earlier.filter((other) => other !== value);
  if (rest.length === earlier.length) return lease;
  return withAnnotation(lease, ONCE_ANNOTATION, rest.length > 0 ? JSON.stringify(rest) : undefined);
}
