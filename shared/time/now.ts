// One moment by each of the clocks that matter, and times as the API writes them. Pure.

import { clamp } from '../math/clamp.js';

/** The API server cuts its stamps and its Date header to whole seconds. */
export const ROUNDING_MS = 1000;

export interface Now {
  readonly monotonicMs: number;
  /** This machine's clock. It refines what is shown, and proves nothing. */
  readonly wallMs: number;
  /** The API server's clock reads at least this. Undefined unless it has lately said so itself. */
  readonly serverMs: number | undefined;
  /** The same by the Date header. A proxy may have written that, so it proves nothing. */
  readonly headerMs?: number | undefined;
}

/** An earlier moment, by what the clocks have shown since. */
export function rewound(now: Now, monotonicMs: number): Now {
  const byMs = now.monotonicMs - monotonicMs;
  const { wallMs, serverMs, headerMs } = now;
  return {
    monotonicMs,
    wallMs: wallMs - byMs,
    serverMs: serverMs && serverMs - byMs,
    headerMs: headerMs && headerMs - byMs,
  };
}

export function parseTime(text: string | undefined): number | undefined {
  const ms = Date.parse(text ?? '');
  return Number.isNaN(ms) ? undefined : ms;
}

/** The API server accepts exactly six fraction digits. */
export function microTime(wallMs: number): string {
  const micros = String(Math.floor((wallMs % 1) * 1000)).padStart(3, '0');
  return new Date(Math.floor(wallMs)).toISOString().replace('Z', `${micros}Z`);
}

/** The best reading of the API server's clock: ours, where the two agree. */
export function clusterTimeMs(now: Now): number {
  const { wallMs, headerMs, serverMs = headerMs } = now;
  if (serverMs === undefined) return wallMs;
  return clamp(wallMs, serverMs, serverMs + ROUNDING_MS);
}

/** Whether the Date header is missing, or this machine's clock does not bear it out. */
export function clocksDisagree({ wallMs, headerMs }: Now): boolean {
  return headerMs === undefined || Math.abs(wallMs - headerMs) > 2 * ROUNDING_MS;
}
