// What a command declares, and what it is given to run with.

import type { Environment } from '../../shared/kube/config/connection.js';
import type { Streams } from '../output/streams.js';
import type { Flags, Values } from './flag.js';
import type { GLOBAL_FLAGS } from './global-flags.js';

export type GlobalValues = Values<typeof GLOBAL_FLAGS>;

export interface Invocation<V = unknown> {
  readonly args: readonly string[];
  readonly flags: V & GlobalValues;
  /** What followed `--`. */
  readonly command: readonly string[];
  readonly streams: Streams;
  readonly env: Environment;
}

export interface Command<F extends Flags = Flags> {
  readonly name: string;
  readonly aliases?: readonly string[];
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
  readonly completes?: readonly ('leases' | 'pods')[];
  /** Whether it takes a command after `--`. */
  readonly runs?: 'always' | 'optionally';
  /** Returns the exit code. */
  run(invocation: Invocation<Values<F>>): Promise<number> | number;
}

export function defineCommand<F extends Flags>(command: Command<F>): Command {
  return command;
}
