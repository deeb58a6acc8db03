import type { Environment } from '../shared/kube/config/connection.js';
import { outputSettled } from '../shared/output.js';
import { readCommandLine } from './cli/command-line.js';
import { EXIT, report } from './cli/exit.js';
import { COMPLETE_VERB } from './commands/admin/completion.js';
import { COMMANDS } from './commands/index.js';
import type { Streams } from './output/streams.js';
import { checkArguments, checkVariables } from './process/encoding.js';
import { dieIfInterrupted, ignoreHangups, obeySignalsAsInit } from './process/interruption.js';
import { isUnderNohup } from './process/nohup.js';

async function runCommandLine(
  args: readonly string[],
  env: Environment,
  streams: Streams,
): Promise<number> {
  let verbose = false;
  try {
    let exitCode: number = EXIT.ok;
    const line = args[0] === COMPLETE_VERB ? undefined : readCommandLine(COMMANDS, args);
    if (!line) {
      const { complete } = await import('./cli/complete.js');
      await complete(COMMANDS, args.slice(1), { streams, env });
    } else if (line.kind === 'help') {
      const { helpFor } = await import('./cli/help.js');
      streams.write(await helpFor(line.topic));
    } else {
      const { command, flags, argv } = line;
      verbose = Boolean(flags.v);
      checkArguments(args);
      checkVariables(env, 'KUBECTL_LEASE_');
      exitCode = await command.run({ args: line.args, flags, command: argv, streams, env });
    }
    await dieIfInterrupted(streams.flush());
    return exitCode;
  } catch (error) {
    return report(error, streams, verbose);
  }
}

/** Runs one command line, and returns its exit code once all of its output is written. */
export async function main(
  args: readonly string[],
  env: Environment,
  streams: Streams,
): Promise<number> {
  if (isUnderNohup(env)) ignoreHangups();
  obeySignalsAsInit();
  const exitCode = await runCommandLine(args, env, streams);
  await dieIfInterrupted(outputSettled());
  return exitCode;
}
