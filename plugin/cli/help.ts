import yargs, { type Argv, type Options } from 'yargs';
import { COMMANDS } from '../commands/index.js';
import type { Command } from './command.js';
import type { Flags } from './flag.js';
import { GLOBAL_FLAGS } from './global-flags.js';

const WIDTH = 100;
const PROGRAM = 'kubectl lease';
const ABOUT =
  'See who holds a Lease, run a command under a lock, or keep a pod alive by heartbeat.';
const EXAMPLES: Command['examples'] = [
  ['See who holds what', 'kubectl lease list -A'],
  ['Never let two deploys overlap', 'kubectl lease run deploy -- ./deploy.sh'],
  ['Have pod web reaped a minute after this command stops', 'kubectl lease heartbeat pod/web'],
];
const EXIT_CODES =
  'Exit codes: 0 success, 1 error, 2 usage, 75 held by another or timed out, 76 lock or pod lost.';

function page(usage: string, text: string, flags: Flags): Argv {
  const options = Object.entries(flags).map(([name, { describe, short }]): [string, Options] => [
    name,
    { describe, alias: short === name ? undefined : short, group: 'Flags:' },
  ]);
  return yargs()
    .locale('en')
    .scriptName(PROGRAM)
    .help(false)
    .version(false)
    .parserConfiguration({ 'camel-case-expansion': false })
    .wrap(WIDTH)
    .usage(`Usage: ${usage}\n\n${text}`)
    .options(Object.fromEntries(options));
}

/** Not through yargs, which would wrap a command line that is meant to be copied. */
function examplesText(examples: Command['examples']): string {
  return `Examples:\n${examples.map(([why, line]) => `  # ${why}\n  ${line}`).join('\n\n')}`;
}

export async function helpFor(command: Command | undefined): Promise<string> {
  if (!command) {
    const overview = page(`${PROGRAM} COMMAND [flags]`, ABOUT, GLOBAL_FLAGS);
    for (const { name, summary } of COMMANDS) overview.command(name, summary);
    return `${await overview.getHelp()}\n\n${examplesText(EXAMPLES)}\n\n${EXIT_CODES}\n`;
  }
  const { name, aliases, usage, summary, details, flags, examples } = command;
  const also = aliases ? ` Also called ${aliases.join(' and ')}.` : '';
  const body = page(
    `${PROGRAM} ${name} ${usage}`.trim(),
    `${summary}.${also}\n\n${details}`,
    flags,
  );
  const footer = `"${PROGRAM} --help" lists the connection flags and the exit codes.`;
  return `${(await body.getHelp()).trimEnd()}\n\n${examplesText(examples)}\n\n${footer}\n`;
}
