// What a command declares, and what it is given to run with.

import type { Flags, Values } from '../../shared/flags/flag.js';
import type { Environment } from '../../shared/kube/config/connection.js';
import { InputError, quote } from '../../shared/text/input-error.js';
import { nearest } from '../../shared/text/nearest.js';
import type { Streams } from '../output/streams.js';
import { GLOBAL_FLAGS } from './global-flags.js';

export type GlobalValues = Values<typeof GLOBAL_FLAGS>;

export interface Invocation<V = unknown> {
  readonly args: readonly string[];
  readonly flags: V & GlobalValues;
  /** What followed `--`. */
  readonly command: readonly string[];
  readonly streams: Streams;
  readonly env: Environment;
}

/** `objects` is KIND/NAME, of any namespaced kind or of a Namespace. */
export type Completion = 'leases' | 'pods' | 'objects';

export interface Command<F extends Flags = Flags> {
  /** A verb, or a verb and its sub-verb with a space between. */
  readonly name: string;
  /** The heading that help lists it under. */
  readonly group?: string;
  readonly aliases?: readonly string[];
  /** Words that are no command, and that someone who wants this one might try. */
  readonly suggestFor?: readonly string[];
  /** The arguments, as help shows them. */
  readonly usage: string;
  readonly summary: string;
  readonly details: string;
  /** Each is a comment and a command line. */
  readonly examples: readonly (readonly [string, string])[];
  readonly flags: F;
  /** The fewest and the most arguments. */
  readonly arity: readonly [number, number];
  /** What its arguments complete to. */
  readonly completes?: readonly Completion[];
  /** What those after the first complete to, if that is different. */
  readonly completesRest?: readonly Completion[];
  /** Whether it takes a command after `--`. */
  readonly runs?: 'always' | 'optionally';
  /** Returns the exit code. */
  run(invocation: Invocation<Values<F>>): Promise<number> | number;
}

export function defineCommand<F extends Flags>(command: Command<F>): Command {
  return command;
}

export function flagsOf(command: Command | undefined): Flags & typeof GLOBAL_FLAGS {
  return { ...command?.flags, ...GLOBAL_FLAGS };
}

interface Resolved {
  /** Undefined if the words stop short of a whole name. */
  readonly command: Command | undefined;
  /** The words after its name. */
  readonly args: readonly string[];
  /** The commands that the words may still lead to. */
  readonly matches: Command[];
}

function suggestionsFor(commands: readonly Command[], typed: string): string[] {
  const spellings = ({ name, aliases = [], suggestFor = [] }: Command): string[] => [
    // A sub-verb may be typed without its verb, and a verb without its sub-verb.
    ...new Set([name, ...name.split(' ')]),
    ...aliases,
    ...suggestFor,
  ];
  const near = nearest(typed, commands.flatMap(spellings));
  return commands
    .filter((command) => spellings(command).some((word) => near.includes(word)))
    .map(({ name }) => name);
}

/** Finds the command that the words name, after `help` if they begin with that. */
export function resolve(commands: readonly Command[], typed: readonly string[]): Resolved {
  const words = typed.slice(typed[0] === 'help' ? 1 : 0);
  const agrees = (name: string): boolean =>
    name.split(' ').every((part, index) => part === (words[index] ?? part));
  const matches = commands.filter(({ name, aliases = [] }) => [name, ...aliases].some(agrees));
  const length = matches[0]?.name.split(' ').length;
  if (length === undefined) {
    const isVerb = commands.some(({ name }) => name.startsWith(`${words[0]} `));
    const unknown = words.slice(0, isVerb ? 2 : 1).join(' ');
    const near = suggestionsFor(commands, unknown).map((name) => `"kubectl lease ${name}"`);
    const hint = near.length > 0 ? `did you mean ${near.join(' or ')}? Or ` : '';
    throw new InputError(`unknown command ${quote(unknown)}: ${hint}see "kubectl lease --help"`);
  }
  const command = words.length < length ? undefined : matches[0];
  return { command, args: words.slice(length), matches };
}
