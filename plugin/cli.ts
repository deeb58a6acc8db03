import type { Environment } from '../shared/kube/connection.js';
import { InputError, quote } from '../shared/lease/input-error.js';
import { GLOBAL_FLAGS } from './arguments/global-flags.js';
import { normalise, type Normalised } from './arguments/normalise.js';
import { parseFlags } from './arguments/parse.js';
import type { Command } from './command.js';
import { COMPLETE_VERB } from './commands/completion.js';
import { findCommand, flagsOf } from './commands/index.js';
import { EXIT, report } from './exit.js';
import { openStreams } from './output/streams.js';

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
}

/** Runs one command line, and returns its exit code. */
export async function main(args: readonly string[], env: Environment): Promise<number> {
  const streams = openStreams(env);
  let verbose = false;
  try {
    if (args[0] === COMPLETE_VERB) {
      const { complete } = await import('./complete.js');
      return await complete(args.slice(1), streams, env);
    }
    const line = normalise(args[0] === '--version' ? ['version'] : args, (verb) =>
      flagsOf(verb === undefined || verb === 'help' ? undefined : commandNamed(verb)),
    );
    if (line.unfinished) throw new InputError(`--${line.unfinished} needs a value`);
    const [verb = 'help', ...rest] = line.words;
    const topic = verb === 'help' ? rest[0] : verb;
    const command = topic === undefined ? undefined : commandNamed(topic);
    const flags = parseFlags(line.options, { ...command?.flags, ...GLOBAL_FLAGS });
    if (!command || verb === 'help' || flags.help) {
      const { helpFor } = await import('./output/help.js');
      streams.write(await helpFor(command));
      return EXIT.ok;
    }
    verbose = Boolean(flags.v);
    checkShape(command, line);
    return await command.run({ args: rest, flags, command: line.command ?? [], streams, env });
  } catch (error) {
    return report(error, streams, verbose);
  }
}
