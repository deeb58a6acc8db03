// From the words typed to a checked request. Nothing here reads a kubeconfig or the cluster.

import type { Flag, Flags, Values } from '../../shared/flags/flag.js';
import { parserFor } from '../../shared/flags/parser.js';
import { InputError, quote } from '../../shared/text/input-error.js';
import { flagsOf, resolve, type Command, type Invocation } from './command.js';
import { normalise } from './normalise.js';

export type CommandLine =
  | { readonly kind: 'help'; readonly topic: Command | Command[] }
  | {
      readonly kind: 'run';
      readonly command: Command;
      readonly args: readonly string[];
      readonly flags: Invocation<Values<Flags>>['flags'];
      /** What followed `--`. */
      readonly argv: readonly string[];
    };

function checkShape(
  { name, usage, arity, runs }: Command,
  args: readonly string[],
  argv: readonly string[] | undefined,
): void {
  const hint = `usage: kubectl lease ${name} ${usage}`.trim();
  const stray = args[arity[1]] ?? (runs ? undefined : argv?.[0]);
  if (stray !== undefined) throw new InputError(`unexpected argument ${quote(stray)}; ${hint}`);
  if (args.length < arity[0]) throw new InputError(`a name is missing; ${hint}`);
  if ((runs === 'always' || (runs && argv)) && !argv?.[0]) {
    throw new InputError(`a command is missing after "--"; ${hint}`);
  }
}

/** Each flag that yargs knows adds to the start-up time, so it is told only of those given. */
function parseFlags<F extends Flags>(flags: F, options: readonly string[]): Values<F> {
  const names = new Set(options.map((option) => option.slice(2).split('=', 1)[0]));
  const given: Record<string, Flag> = {};
  const defaults: Record<string, unknown> = {};
  for (const [name, flag] of Object.entries(flags)) {
    if (names.has(name)) given[name] = flag;
    else defaults[name] = flag.parse(flag.default === undefined ? [] : [flag.default]);
  }
  return { ...defaults, ...parserFor(given).parseSync(options) } as Values<F>;
}

export function readCommandLine(
  commands: readonly Command[],
  typed: readonly string[],
): CommandLine {
  const { options, words, argv } = normalise(
    typed[0] === '--version' ? ['version'] : typed,
    (before) => flagsOf(resolve(commands, before).command),
  );
  const { command, args, matches } = resolve(commands, words);
  const flags = parseFlags(flagsOf(command), options);
  if (!command || words[0] === 'help' || flags.help)
    return { kind: 'help', topic: command ?? matches };
  checkShape(command, args, argv);
  return { kind: 'run', command, args, flags, argv: argv ?? [] };
}
