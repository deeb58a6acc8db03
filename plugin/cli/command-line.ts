// From the words typed to a checked request. Nothing here touches a file or the cluster.

import { InputError, quote } from '../../shared/text/input-error.js';
import { findCommand, flagsOf } from '../commands/index.js';
import type { Command, GlobalValues } from './command.js';
import type { Flags, Values } from './flag.js';
import { normalise, type Normalised } from './normalise.js';
import { parseFlags } from './parse.js';

export type CommandLine =
  | { readonly kind: 'help'; readonly command: Command | undefined }
  | {
      readonly kind: 'run';
      readonly command: Command;
      readonly args: readonly string[];
      readonly flags: Values<Flags> & GlobalValues;
      /** What followed `--`. */
      readonly argv: readonly string[];
    };

function commandNamed(verb: string): Command {
  const command = findCommand(verb);
  if (command) return command;
  throw new InputError(`unknown command ${quote(verb)}: see "kubectl lease --help"`);
}

function checkShape({ name, usage, arity, runs }: Command, { words, command }: Normalised): void {
  const hint = `usage: kubectl lease ${name} ${usage}`.trim();
  const stray = words[arity[1] + 1] ?? (runs ? undefined : command?.[0]);
  if (stray !== undefined) throw new InputError(`unexpected argument ${quote(stray)}; ${hint}`);
  if (words.length - 1 < arity[0]) throw new InputError(`a name is missing; ${hint}`);
  if ((runs === 'always' || (runs && command)) && !command?.[0]) {
    throw new InputError(`a command is missing after "--"; ${hint}`);
  }
  // Node has already put this mark in place of each byte that was not UTF-8.
  const mangled = command?.find((word) => word.includes('\ufffd'));
  if (mangled !== undefined)
    throw new InputError(`${quote(mangled)} is not UTF-8, and cannot be passed on unchanged`);
}

export function readCommandLine(typed: readonly string[]): CommandLine {
  const line = normalise(typed[0] === '--version' ? ['version'] : typed, (verb) =>
    flagsOf(verb === undefined || verb === 'help' ? undefined : commandNamed(verb)),
  );
  if (line.unfinished) throw new InputError(`--${line.unfinished} needs a value`);
  const [verb = 'help', ...args] = line.words;
  const topic = verb === 'help' ? args[0] : verb;
  const command = topic === undefined ? undefined : commandNamed(topic);
  const flags = parseFlags(line.options, flagsOf(command));
  if (!command || verb === 'help' || flags.help) return { kind: 'help', command };
  checkShape(command, line);
  return { kind: 'run', command, args, flags, argv: line.command ?? [] };
}
