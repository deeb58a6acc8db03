// What the leader writes about itself on its Lease, for the plugin and for the next leader.

import { withAnnotation } from '../kube/objects.js';
import type { Engagement } from './brake.js';
import { DRY_RUN_REASON, REPORT_ANNOTATION } from '../lease/labels.js';
import type { Lease } from '../lease/lease.js';
import { holderOf, reasonOf } from '../lease/state.js';

export interface WebhookNames {
  readonly configuration: string;
  readonly service: string;
  /** Absent if the server was given its certificate in files. */
  readonly secret?: string | undefined;
}

export interface ReaperReport {
  /** The holder that wrote it. The next leader replaces it at once, unless it is too old to report. */
  readonly leader: string;
  /** Whom the API server takes the server for. */
  readonly user?: string | undefined;
  /** Absent unless the server is confined. */
  readonly namespaces?: readonly string[] | undefined;
  /** Absent under --no-webhook. */
  readonly webhook?: WebhookNames | undefined;
  readonly maxSkewMs: number;
  readonly missingLeaseGraceMs: number;
  readonly gcSelector?: string | undefined;
  /** Why it cannot do its work. */
  readonly problems: readonly Problem[];
  /** The brake's engagements. Their times are the API server's. */
  readonly holds: readonly Engagement[];
}

export interface Problem {
  /** Absent if it affects them all. */
  readonly namespace?: string | undefined;
  readonly text: string;
}

type Shape = Readonly<Record<string, 'string' | 'number' | 'string?'>>;

function fits(value: unknown, shape: Shape): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return Object.entries(shape).every(([key, type]) => {
    const field = (value as Record<string, unknown>)[key];
    return type === 'string?'
      ? field === undefined || typeof field === 'string'
      : typeof field === type;
  });
}

function allFit(values: unknown, shape: Shape): boolean {
  return Array.isArray(values) && values.every((value) => fits(value, shape));
}

function isReport(value: unknown): value is ReaperReport {
  const [string, number, optional] = ['string', 'number', 'string?'] as const;
  const rules = { maxSkewMs: number, missingLeaseGraceMs: number, gcSelector: optional };
  if (!fits(value, { leader: string, user: optional, ...rules })) return false;
  const { namespaces = [], webhook, problems, holds } = value as Record<string, unknown>;
  const times = { onsetMs: number, sinceMs: number, untilMs: number };
  return (
    Array.isArray(namespaces) &&
    namespaces.every((name) => typeof name === 'string') &&
    (webhook === undefined ||
      fits(webhook, { configuration: string, service: string, secret: optional })) &&
    allFit(problems, { namespace: optional, text: string }) &&
    allFit(holds, { namespace: optional, silent: number, ...times })
  );
}

/** Undefined if there is none that can be read. */
export function reportOf({ metadata }: Lease): ReaperReport | undefined {
  try {
    const value: unknown = JSON.parse(metadata.annotations?.[REPORT_ANNOTATION] ?? '');
    return isReport(value) ? value : undefined;
  } catch {
    return undefined;
  }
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
