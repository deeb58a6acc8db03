// The values of `--once` whose run has succeeded. Every renewal carries the record, so only the
// latest values are kept as text, for people to read. The earlier ones take 10 bytes each.

import { jsonAnnotation, withAnnotation } from '../../kube/objects.js';
import { EARLIER_ONCE_ANNOTATION, ONCE_ANNOTATION } from '../../lease/labels.js';
import type { Lease } from '../../lease/lease.js';
import { hash64 } from '../../text/digest.js';

const MAX_VALUES = 1000;
const MAX_TEXTS = 10;
/** Beside a full record, about 1 new value in 10^12 is taken for an earlier one. */
const DIGEST_LENGTH = 10;
const DIGEST = new RegExp(`.{${DIGEST_LENGTH}}`, 'g');

function digestOf(value: string): string {
  return hash64(value).toString(36).padStart(DIGEST_LENGTH, '0').slice(-DIGEST_LENGTH);
}

/** The latest values, the very latest first. What cannot be read counts as no success. */
export function successesOf(lease: Lease): string[] {
  const values = jsonAnnotation(lease, ONCE_ANNOTATION);
  return Array.isArray(values) ? values.filter((value) => typeof value === 'string') : [];
}

function earlierDigestsOf(lease: Lease): string[] {
  return lease.metadata.annotations?.[EARLIER_ONCE_ANNOTATION]?.match(DIGEST) ?? [];
}

/** The list stays, even if it is empty, while there are digests: it keeps the Lease from `gc`. */
function withRecord(lease: Lease, texts: readonly string[], digests: readonly string[]): Lease {
  const list = texts.length + digests.length > 0 ? JSON.stringify(texts) : undefined;
  const listed = withAnnotation(lease, ONCE_ANNOTATION, list);
  return withAnnotation(listed, EARLIER_ONCE_ANNOTATION, digests.join('') || undefined);
}

export function recordsSuccess(lease: Lease, value: string): boolean {
  return successesOf(lease).includes(value) || earlierDigestsOf(lease).includes(digestOf(value));
}

export function withSuccess(lease: Lease, value: string): Lease {
  if (recordsSuccess(lease, value)) return lease;
  const texts = [value, ...successesOf(lease)];
  const digests = [...texts.splice(MAX_TEXTS).map(digestOf), ...earlierDigestsOf(lease)];
  return withRecord(lease, texts, digests.slice(0, MAX_VALUES - texts.length));
}

/** Work that is run again and cut short has not succeeded, whatever became of it before. */
export function withoutSuccess(lease: Lease, value: string | undefined): Lease {
  if (value === undefined || !recordsSuccess(lease, value)) return lease;
  const digest = digestOf(value);
  return withRecord(
    lease,
    successesOf(lease).filter((other) => other !== value),
    earlierDigestsOf(lease).filter((other) => other !== digest),
  );
}
