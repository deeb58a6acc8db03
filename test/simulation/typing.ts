// Runs a command line of the plugin as one process of the simulation.

import { flagsOf, resolve } from '../../plugin/cli/command.js';
import { report } from '../../plugin/cli/exit.js';
import { normalise } from '../../plugin/cli/normalise.js';
import { COMMANDS } from '../../plugin/commands/index.js';
import type { Process } from './process.js';

const parsed = new Map<string, ReturnType<typeof parseAnew>>();

export function parse(line: string) {
  if (parsed.size > 5000) parsed.clear();
  return parsed.get(line) ?? parsed.set(line, parseAnew(line)).get(line)!;
}

/** What `readCommandLine` does, less yargs, which would take half of the simulation's time. */
function parseAnew(line: string) {
  const typed = normalise(line.split(' '), (words) => flagsOf(resolve(COMMANDS, words).command));
  const { command, args } = resolve(COMMANDS, typed.words);
  const flags = {};
  for (const [name, flag] of Object.entries(flagsOf(command))) {
    const prefix = `--${name}=`;
    const given = typed.options.filter((option) => option.startsWith(prefix));
    const texts = given.map((option) => option.slice(prefix.length));
    flags[name] = flag.parse(texts.length > 0 || !flag.default ? texts : [flag.default]);
  }
  return { command: command!, args, flags, argv: typed.argv ?? [] };
}

export async function execute(process: Process, { command, argv }: ReturnType<typeof parse>) {
  const { world, args, flags, env } = process;
  const write = (text: string) => void (process.printed += text);
  const note = (text: string) => world.tell('onSay', process, (process.said = text));
  const streams = {
    ...{ write, note, warn: note, line: (text: string) => write(`${text}\n`) },
    ...{ width: () => Infinity, flush: async () => {} },
  };
  try {
    return await command.run({ args, flags, command: argv, streams, env } as never);
  } catch (error) {
    if (error instanceof TypeError || error instanceof RangeError) throw error;
    return report(error, streams as never);
  }
}
