// A flag of the plugin or the server: how it is written, and how its text becomes a checked value.

import { checkTtlSeconds, parseDurationMs } from '../text/duration.js';
import { InputError, quote } from '../text/input-error.js';

export interface Flag<T = unknown> {
  readonly describe: string;
  readonly short?: string | undefined;
  /** What it means with no value. A flag that has this takes a value only after `=`. */
  readonly bare?: string;
  /** The text that stands in when it is not given. Help shows it. */
  readonly default?: string;
  /** For completion. */
  readonly choices?: readonly string[];
  /** Takes every value that was given, in order. */
  parse(texts: readonly string[]): T;
}

export type Flags = Readonly<Record<string, Flag>>;
export type Values<F extends Flags> = { readonly [Name in keyof F]: ReturnType<F[Name]['parse']> };

/** As in kubectl, the last value wins, so an alias or a kustomize patch can append a flag. */
export function value<T>(
  describe: string,
  read: (text: string) => T,
  short?: string,
): Flag<T | undefined> {
  const parse = (texts: readonly string[]): T | undefined => {
    const last = texts.at(-1);
    return last === undefined ? undefined : read(last);
  };
  return { describe, short, parse };
}

export function anyText(describe: string, short?: string): Flag<string | undefined> {
  return value(describe, (given) => given, short);
}

export function withDefault<T>(given: string, flag: Flag<T | undefined>): Flag<T> {
  return { ...flag, default: given } as Flag<T>;
}

export function repeated<T>(describe: string, parse: (texts: readonly string[]) => T): Flag<T> {
  return { describe, parse };
}

export function toggle(describe: string, short?: string): Flag<boolean> {
  const parse = (texts: readonly string[]): boolean => {
    const last = texts.at(-1) ?? 'false';
    if (/^(1|t|true|0|f|false)$/i.test(last)) return /^[1t]/i.test(last);
    throw new InputError(`${quote(last)} is neither true nor false`);
  };
  return { describe, short, bare: 'true', parse };
}

export function oneOf<const T extends string>(choices: readonly T[], given: string): T {
  const found = choices.find((choice) => choice.toLowerCase() === given.toLowerCase());
  if (found !== undefined) return found;
  throw new InputError(`${quote(given)} is not one of ${choices.join(', ')}`);
}

export function choice<const T extends string>(
  describe: string,
  choices: readonly T[],
  short?: string,
): Flag<T | undefined> {
  const flag = value(`${describe}: ${choices.join('|')}`, (given) => oneOf(choices, given), short);
  return { ...flag, choices };
}

export function durationMs(describe: string): Flag<number | undefined> {
  return value(describe, parseDurationMs);
}

export function ttlSeconds(describe: string, minimum: number): Flag<number | undefined> {
  return value(describe, (given) => checkTtlSeconds(parseDurationMs(given) / 1000, minimum));
}

export function wholeNumber(given: string): number {
  if (/^\d{1,9}$/.test(given)) return Number(given);
  throw new InputError(`${quote(given)} is not a whole number`);
}
