// kubectl's flag syntax is not yargs's: `-nci` is a namespace, a toggle never takes the next word,
// and nothing after `--` may be touched. This rewrites a command line so that both read it alike.

import { InputError, quote } from '../../shared/text/input-error.js';
import type { Flag, Flags } from './flag.js';

export interface Normalised {
  /** Pairs of `--long-name` and its value. */
  readonly options: readonly string[];
  /** The verb and its arguments. */
  readonly words: readonly string[];
  /** What followed `--`. Undefined if there was no `--`. */
  readonly command: readonly string[] | undefined;
  /** A flag that came last, and lacks its value. */
  readonly unfinished: string | undefined;
}

interface Option {
  readonly name: string;
  readonly flag: Flag;
  readonly given: string | undefined;
}

function longOption(token: string, flags: Flags, hint: string): Option {
  const equals = token.indexOf('=');
  const name = token.slice(2, equals < 0 ? undefined : equals);
  const flag = Object.hasOwn(flags, name) ? flags[name] : undefined;
  if (!flag) throw new InputError(`unknown flag ${quote(`--${name}`)}: ${hint}`);
  return { name, flag, given: equals < 0 ? undefined : token.slice(equals + 1) };
}

function shortOptions(token: string, flags: Flags, hint: string): Option[] {
  const options: Option[] = [];
  for (let rest = token.slice(1); rest !== '';) {
    const letter = rest.slice(0, 1);
    const found = Object.entries(flags).find(([, { short }]) => short === letter);
    if (!found) throw new InputError(`unknown flag ${quote(`-${letter}`)}: ${hint}`);
    const [name, flag] = found;
    rest = rest.slice(1);
    if (rest !== '' && (flag.bare === undefined || /^[=\d]/.test(rest))) {
      return [...options, { name, flag, given: rest.replace(/^=/, '') }];
    }
    options.push({ name, flag, given: undefined });
  }
  return options;
}

/** `flagsOf` gives the flags that are known once the verb is, or before there is one. */
export function normalise(
  args: readonly string[],
  flagsOf: (verb: string | undefined) => Flags,
): Normalised {
  const queue = [...args];
  const options: string[] = [];
  const words: string[] = [];
  let unfinished: string | undefined;
  for (let token; (token = queue.shift()) !== undefined;) {
    if (token === '--') return { options, words, command: queue, unfinished };
    if (!/^-./s.test(token)) {
      words.push(token);
      continue;
    }
    const flags = flagsOf(words[0]);
    const hint = words.length > 0 ? 'see --help' : 'name the command first, or see --help';
    const found = token.startsWith('--')
      ? [longOption(token, flags, hint)]
      : shortOptions(token, flags, hint);
    for (const { name, flag, given } of found) {
      // `--force false` would force, and take "false" for a name.
      if (given === undefined && flag.bare === 'true' && /^(true|false)$/.test(queue[0] ?? '')) {
        throw new InputError(`--${name} takes a value only after "=": write --${name}=${queue[0]}`);
      }
      const isLevel = name === 'v' && /^\d+$/.test(queue[0] ?? '');
      const text = given ?? (flag.bare === undefined || isLevel ? queue.shift() : flag.bare);
      if (text === undefined) unfinished = name;
      else options.push(`--${name}`, text);
    }
  }
  return { options, words, command: undefined, unfinished };
}
