// What the leader writes about itself on its Lease, for the plugin and for the next leader. Anyone may
// read it, so it holds states and times, and no tenant's name, user or reason: see anonymity.ts.

import { jsonAnnotation, withAnnotation } from '../kube/objects.js';
import { DRY_RUN_REASON, REPORT_ANNOTATION } from '../lease/labels.js';
import type { Lease } from '../lease/lease.js';
import { holderOf, reasonOf } from '../lease/state.js';
import { clamp } from '../math/clamp.js';
import type { BrakeWait, Engagement } from './brake.js';
import type { Pause } from './pause.js';

export interface WebhookNames {
  readonly configuration: string;
  readonly service: string;
  /** Absent if the server was given its certificate in files. */
  readonly secret?: string | undefined;
}

export interface ReaperReport {
  /** The holder that wrote it. The next leader replaces it at once. */
  readonly leader: string;
  /** The server's service account, or NO_ACCOUNT. */
  readonly user?: string | undefined;
  /** Absent unless the server is confined. */
  readonly namespaces?: readonly string[] | undefined;
  /** Absent under --no-webhook. */
  readonly webhook?: WebhookNames | undefined;
  readonly maxSkewMs: number;
  readonly missingLeaseGraceMs: number;
  readonly gcSelector?: string | undefined;
  /** The admission policy limits its account. Absent if it does not. */
  readonly fenced?: boolean | undefined;
  /** Why it cannot do its work. */
  readonly problems: readonly Problem[];
  /** The cluster's pause, whose own Lease is not public. Absent if the leader cannot read that. */
  readonly pause?: Pause | undefined;
  /** The brake's engagements. Their times are the API server's. */
  readonly holds: readonly Engagement[];
  /** The brake's waits. Absent if there is none. Their times are the API server's. */
  readonly doubts?: readonly BrakeWait[] | undefined;
}

/** In place of the name of a person whose login the server runs with. */
export const NO_ACCOUNT = 'a user';

/** How the one problem begins that stops nothing but the reaping of pods. */
export const MAY_NOT_DELETE_PODS = 'it may not delete pods';

export interface Problem {
  /** Absent if it affects them all. */
  readonly namespace?: string | undefined;
  /** It names no namespace. */
  readonly text: string;
  /** For the log alone. */
  readonly cause?: string;
}

/** A type's name, a list of one shape, or an object. A key that ends in `?` may be missing. */
type Shape = string | readonly [Shape] | { readonly [key: string]: Shape };

const SCOPED = { 'namespace?': 'string' };
const REPORT: Shape = {
  leader: 'string',
  'user?': 'string',
  'namespaces?': ['string'],
  'webhook?': { configuration: 'string', service: 'string', 'secret?': 'string' },
  maxSkewMs: 'number',
  missingLeaseGraceMs: 'number',
  'gcSelector?': 'string',
  'fenced?': 'boolean',
  problems: [{ ...SCOPED, text: 'string' }],
  'pause?': { untilMs: 'number', resumedMs: 'number' },
  holds: [
    {
      ...SCOPED,
      silent: 'number',
      onsetMs: 'number',
      sinceMs: 'number',
      untilMs: 'number',
      'total?': 'number',
      'leftMs?': 'number',
    },
  ],
  'doubts?': [{ namespace: 'string', sinceMs: 'number', untilMs: 'number' }],
};

function fits(value: unknown, shape: Shape): boolean {
  if (typeof shape === 'string') return typeof value === shape;
  if (0 in shape) return Array.isArray(value) && value.every((item) => fits(item, shape[0]));
  if (typeof value !== 'object' || value === null) return false;
  return Object.entries(shape).every(([key, part]) => {
    const field = (value as Record<string, unknown>)[key.replace('?', '')];
    return (field === undefined && key.endsWith('?')) || fits(field, part);
  });
}

/** Undefined if there is none that can be read. */
export function reportOf(lease: Lease): ReaperReport | undefined {
  const value = jsonAnnotation(lease, REPORT_ANNOTATION);
  return fits(value, REPORT) ? (value as ReaperReport) : undefined;
}

export function withReport(lease: Lease, report: ReaperReport): Lease {
  return withAnnotation(lease, REPORT_ANNOTATION, JSON.stringify(report));
}

export function isDryRunLeader(lease: Lease): boolean {
  return holderOf(lease) !== '' && reasonOf(lease) === DRY_RUN_REASON;
}

/** Puts an engagement's times on another clock. */
export function shifted(engagement: Engagement, byMs: number): Engagement {
  const move = (ms: number): number => Math.round(ms + byMs);
  const { onsetMs, sinceMs, untilMs } = engagement;
  return { ...engagement, onsetMs: move(onsetMs), sinceMs: move(sinceMs), untilMs: move(untilMs) };
}

/** JSON has no Infinity. */
const NEVER_MS = Number.MAX_SAFE_INTEGER;

/** `byMs` takes its times from our monotonic clock to the API server's. */
export function pauseForReport({ untilMs, resumedMs }: Pause, byMs: number): Pause {
  const move = (ms: number): number => clamp(Math.round(ms + byMs), 0, NEVER_MS);
  return { untilMs: move(untilMs), resumedMs: move(resumedMs) };
}

/** `byMs` takes its times from the API server's clock to our monotonic one. */
export function pauseFromReport({ untilMs, resumedMs }: Pause, byMs: number): Pause {
  const move = (ms: number): number =>
    ms === 0 ? -Infinity : ms === NEVER_MS ? Infinity : ms + byMs;
  return { untilMs: move(untilMs), resumedMs: move(resumedMs) };
}
