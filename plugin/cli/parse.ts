// The parser of yargs, without the rest of it, which only help needs and which is slow to load.
import parse from 'yargs-parser';
import { InputError } from '../../shared/text/input-error.js';
import type { Flags, Values } from './flag.js';

/** yargs would otherwise turn `1.10` into 1.1, `a.b` into an object and `--no-x` into `--x`. */
const VERBATIM = {
  'boolean-negation': false,
  'camel-case-expansion': false,
  'dot-notation': false,
  'nargs-eats-options': true,
  'parse-numbers': false,
};

/** Turns normalised options into each flag's checked value. */
export function parseFlags<F extends Flags>(options: readonly string[], flags: F): Values<F> {
  const given = options.filter((_, index) => index % 2 === 0).map((option) => option.slice(2));
  const parsed: Readonly<Record<string, unknown>> = parse([...options], {
    configuration: VERBATIM,
    string: given,
    narg: Object.fromEntries(given.map((name) => [name, 1])),
  });
  const values = Object.entries(flags).map(([name, flag]) => {
    try {
      return [name, flag.parse([parsed[name] ?? []].flat() as string[])];
    } catch (error) {
      throw error instanceof InputError ? new InputError(`--${name}: ${error.message}`) : error;
    }
  });
  return Object.fromEntries(values) as Values<F>;
}
