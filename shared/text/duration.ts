import { InputError, quote } from './input-error.js';

const UNIT_MS: Readonly<Record<string, number>> = {
  ms: 1,
  s: 1000,
  m: 60_000,
  h: 3_600_000,
  d: 86_400_000,
};
/** leaseDurationSeconds is an int32. */
const MAX_SECONDS = 2 ** 31 - 1;
const MAX_TEXT_LENGTH = 40;
const PART = /(\d+(?:\.\d+)?)(ms|s|m|h|d)/g;

function sumOfParts(parts: Iterable<RegExpMatchArray>): number {
  return [...parts].reduce(
    (sum, [, count, unit]) => sum + Number(count) * (UNIT_MS[unit ?? ''] ?? NaN),
    0,
  );
}

/** Reads `90s`, `1h30m`, `1.5h` or `2d`. A bare number is seconds, as in `--request-timeout`. */
export function parseDurationMs(text: string): number {
  const withUnit = /^\d+(\.\d+)?$/.test(text) ? `${text}s` : text;
  const parts = text.length > MAX_TEXT_LENGTH ? [] : [...withUnit.matchAll(PART)];
  if (parts.length === 0 || parts.map(([part]) => part).join('') !== withUnit) {
    throw new InputError(`${quote(text)} is not a duration: write it like 30s, 5m, 1h30m or 7d`);
  }
  const totalMs = sumOfParts(parts);
  if (totalMs > MAX_SECONDS * 1000) {
    throw new InputError(
      `${quote(text)} is longer than the limit of ${formatSeconds(MAX_SECONDS)}`,
    );
  }
  return Math.round(totalMs);
}

export function checkTtlSeconds(seconds: number, minimum: number): number {
  if (Number.isInteger(seconds) && seconds >= minimum && seconds <= MAX_SECONDS) return seconds;
  throw new InputError(
    `the ttl must be a whole number of seconds from ${minimum} to ${MAX_SECONDS}, not ${seconds}`,
  );
}

/** Each row: below this many seconds, show these units. The steps are those of kubectl's AGE. */
const STEPS: readonly (readonly [number, string, string?])[] = [
  [120, 's'],
  [600, 'm', 's'],
  [3 * 3600, 'm'],
  [8 * 3600, 'h', 'm'],
  [48 * 3600, 'h'],
  [8 * 86_400, 'd', 'h'],
];

export function formatDuration(ms: number): string {
  const wholeMs = Math.max(0, Math.floor(ms / 1000)) * 1000;
  const [, major, minor] = STEPS.find(([limit]) => wholeMs < limit * 1000) ?? [0, 'd'];
  const majorMs = UNIT_MS[major] ?? 1;
  const rest = minor ? Math.floor((wholeMs % majorMs) / (UNIT_MS[minor] ?? 1)) : 0;
  return `${Math.floor(wholeMs / majorMs)}${major}${rest > 0 ? `${rest}${minor}` : ''}`;
}

/** Rounds up, so that time that is still to pass does not read as 0s. */
export function formatWait(ms: number): string {
  return formatDuration(ms + 999);
}

/** For a duration that was set, and not measured: as `formatDuration`, with nothing left off. */
export function formatSeconds(seconds: number): string {
  if (seconds < 120) return `${Math.round(seconds * 1000) / 1000}s`;
  const most = formatDuration(seconds * 1000);
  const rest = Math.floor(seconds) - sumOfParts(most.matchAll(PART)) / 1000;
  return rest > 0 ? most + formatSeconds(rest) : most;
}
