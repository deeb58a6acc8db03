// kubectl's flag syntax is not yargs's: `-nci` is a namespace, a toggle never takes the next word,
// and nothing after `--` may be touched. This rewrites each flag as `--long-name=value`.

import type { Flags } from '../../shared/flags/flag.js';
import { InputError, quote } from '../../shared/text/input-error.js';

export interface Normalised {
  /** For yargs. The last has no `=` if the command line ended before its value. */
  readonly options: readonly string[];
  /** The verb and its arguments. */
  readonly words: readonly string[];
  /** What followed `--`. Undefined if there was no `--`. */
  readonly argv?: readonly string[];
}

/** `flagsAfter` gives the flags that may follow these words. */
export function normalise(
  args: readonly string[],
  flagsAfter: (words: readonly string[]) => Flags,
): Normalised {
  const queue = [...args];
  const options: string[] = [];
  const words: string[] = [];
  for (let token; (token = queue.shift()) !== undefined;) {
    if (token === '--') return { options, words, argv: queue };
    const [, spelling, rest = ''] = /^(--[^=]*|-.)(.*)$/s.exec(token) ?? [];
    if (spelling === undefined) {
      words.push(token);
      continue;
    }
    const [name, flag] =
      Object.entries(flagsAfter(words)).find(
        ([long, { short }]) => spelling === `--${long}` || (short && spelling === `-${short}`),
      ) ?? [];
    // There is no telling whether an unknown flag takes the next word.
    if (!flag) {
      const hint = words.length > 0 ? 'see --help' : 'name the command first, or see --help';
      throw new InputError(`unknown flag ${quote(spelling)}: ${hint}`);
    }
    const next = queue[0] ?? '';
    let text = flag.bare;
    if (rest !== '') {
      // In `-Aw`, another flag follows the toggle.
      if (flag.bare !== undefined && /^[a-z]/i.test(rest)) queue.unshift(`-${rest}`);
      else text = rest.replace(/^=/, '');
    } else if (flag.bare === undefined || (name === 'v' && /^\d+$/.test(next))) {
      text = queue.shift();
    } else if (flag.bare === 'true' && /^(true|false)$/.test(next)) {
      // `--force false` would force, and take "false" for a name.
      throw new InputError(`--${name} takes a value only after "=": write --${name}=${next}`);
    }
    options.push(text === undefined ? `--${name}` : `--${name}=${text}`);
  }
  return { options, words };
}
