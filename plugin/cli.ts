import type { Environment } from '../shared/kube/connection.js';
import { readCommandLine } from './arguments/command-line.js';
import { COMPLETE_VERB } from './commands/completion.js';
import { EXIT, report } from './exit.js';
import { openStreams } from './output/streams.js';

/** Runs one command line, and returns its exit code. */
export async function main(args: readonly string[], env: Environment): Promise<number> {
  const streams = openStreams(env);
  let verbose = false;
  try {
    if (args[0] === COMPLETE_VERB) {
      const { complete } = await import('./complete.js');
      return await complete(args.slice(1), streams, env);
    }
    const line = readCommandLine(args);
    if (line.kind === 'help') {
      const { helpFor } = await import('./output/help.js');
      streams.write(await helpFor(line.command));
      return EXIT.ok;
    }
    const { command, flags, argv } = line;
    verbose = Boolean(flags.v);
    return await command.run({ args: line.args, flags, command: argv, streams, env });
  } catch (error) {
    return report(error, streams, verbose);
  }
}
