// Hands declared flags to yargs. Loading yargs opens process.stdout: see `replaceStream`.

import yargs, { type Argv } from 'yargs';
import { InputError } from '../text/input-error.js';
import type { Flag, Flags, Values } from './flag.js';

/** yargs would otherwise turn `1.10` into 1.1, `a.b` into an object and `--no-x` into `--x`. */
const VERBATIM = {
  'boolean-negation': false,
  'camel-case-expansion': false,
  'dot-notation': false,
  'parse-numbers': false,
};

function checked(name: string, flag: Flag, given: string | string[] = []): unknown {
  try {
    return flag.parse([given].flat());
  } catch (error) {
    throw error instanceof InputError ? new InputError(`--${name}: ${error.message}`) : error;
  }
}

/**
 * Every flag takes one value, a toggle too: yargs reads any boolean but "true" as false, so that a
 * mistyped `--dry-run=yes` would be a real run. A bad command line throws an InputError.
 */
export function parserFor<F extends Flags>(flags: F): Argv<Values<F>> {
  // Given no folder, yargs asks for the current one, which may have been deleted.
  const parser = yargs([], '/')
    .locale('en')
    .updateStrings({ 'Not enough arguments following: %s': '--%s needs a value' })
    .parserConfiguration(VERBATIM)
    .help(false)
    .version(false)
    .strict()
    .exitProcess(false)
    .fail((message) => {
      throw new InputError(message);
    });
  for (const [name, flag] of Object.entries(flags)) {
    parser.option(name, {
      nargs: 1,
      describe: flag.describe,
      // Even when undefined, this has `coerce` called for a flag that was not given.
      default: flag.default,
      coerce: (given?: string | string[]) => checked(name, flag, given),
    });
  }
  return parser as Argv<Values<F>>;
}
