// A lock's last holders. Each is recorded in the write that ends its hold, for display only.

import { jsonAnnotation, withAnnotation } from '../../kube/objects.js';
import { isKind } from '../../lease/kind.js';
import { HISTORY_ANNOTATION } from '../../lease/labels.js';
import type { Lease } from '../../lease/lease.js';
import { holderOf, reasonOf } from '../../lease/state.js';
import { microTime, parseTime } from '../../time/now.js';
import { isPlaceholder } from './placeholders.js';

const MAX_HOLDERS = 10;
const MAX_TEXT_LENGTH = 200;
/** Kubernetes allows 256 KiB of annotations, and a release must never fail for want of room. */
const MAX_ANNOTATIONS_LENGTH = 64_000;

/** `failed`: the work threw, or could not start. `lost`: the holder could not renew in time. */
const ENDINGS = ['released', 'failed', 'lost', 'expired', 'broken'] as const;

export interface Ending {
  readonly how: (typeof ENDINGS)[number];
  /** Of the command, if one ran to its end. */
  readonly exitCode?: number | undefined;
}

/** The times are on the clocks of those who wrote them. */
export interface PastHolder extends Ending {
  readonly holder: string;
  readonly reason?: string | undefined;
  readonly acquireTime?: string | undefined;
  /** For a hold that expired, its last renewal. */
  readonly endTime?: string | undefined;
}

function clipped(text: string): string {
  return text.length > MAX_TEXT_LENGTH ? `${text.slice(0, MAX_TEXT_LENGTH - 3)}...` : text;
}

function timeIn(value: unknown): string | undefined {
  const isTime = typeof value === 'string' && value.length <= 40 && parseTime(value) !== undefined;
  return isTime ? value : undefined;
}

/** Keeps only what is well formed, within the limits. */
function checked(entry: unknown): PastHolder[] {
  const fields = (entry ?? {}) as Partial<Record<keyof PastHolder, unknown>>;
  const { holder, reason, exitCode } = fields;
  const how = ENDINGS.find((ending) => ending === fields.how);
  if (typeof holder !== 'string' || !how) return [];
  return [
    {
      holder: clipped(holder),
      reason: typeof reason === 'string' ? clipped(reason) : undefined,
      acquireTime: timeIn(fields.acquireTime),
      endTime: timeIn(fields.endTime),
      how,
      exitCode: Number.isInteger(exitCode) ? (exitCode as number) : undefined,
    },
  ];
}

/** The latest first. */
export function recentHoldersOf(lease: Lease): PastHolder[] {
  const entries = jsonAnnotation(lease, HISTORY_ANNOTATION);
  return Array.isArray(entries) ? entries.flatMap(checked).slice(0, MAX_HOLDERS) : [];
}

/** Records how the present hold ends. Apply it before the change that ends the hold. */
export function withEnding(lease: Lease, ending: Ending, wallMs: number): Lease {
  const holder = holderOf(lease);
  if (!holder || isPlaceholder(lease) || !isKind(lease, 'lock', 'pause')) return lease;
  const others = withAnnotation(lease, HISTORY_ANNOTATION).metadata.annotations;
  if (JSON.stringify(others).length > MAX_ANNOTATIONS_LENGTH) return lease;
  const latest = checked({
    ...ending,
    holder,
    reason: reasonOf(lease),
    acquireTime: lease.spec?.acquireTime,
    endTime: ending.how === 'expired' ? lease.spec?.renewTime : microTime(wallMs),
  });
  const entries = [...latest, ...recentHoldersOf(lease)].slice(0, MAX_HOLDERS);
  return withAnnotation(lease, HISTORY_ANNOTATION, JSON.stringify(entries));
}
