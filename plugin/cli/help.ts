import type { Flags } from '../../shared/flags/flag.js';
import { parserFor } from '../../shared/flags/parser.js';
import type { Command } from './command.js';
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

async function flagsText(introduction: string, flags: Flags): Promise<string> {
  const page = parserFor(flags).wrap(WIDTH).usage(introduction);
  for (const [name, { short }] of Object.entries(flags)) {
    page.group(name, 'Flags:');
    if (short && short !== name) page.alias(name, short);
  }
  return (await page.getHelp()).trimEnd();
}

/** yargs has one heading for commands, so each group is a page of its own. */
async function groupText(commands: readonly Command[], group = 'Commands'): Promise<string> {
  const page = parserFor({}).scriptName(PROGRAM).wrap(WIDTH);
  for (const { name, summary } of commands) page.command(name, summary);
  return (await page.getHelp()).replace(/^.*?Commands:/s, `${group}:`).trimEnd();
}

/** Not through yargs, which would wrap a command line that is meant to be copied. */
function examplesText(examples: Command['examples']): string {
  return `Examples:\n${examples.map(([why, line]) => `  # ${why}\n  ${line}`).join('\n\n')}`;
}

async function overview(commands: readonly Command[]): Promise<string[]> {
  const groups = [...new Set(commands.map(({ group }) => group))].map((group) =>
    groupText(
      commands.filter((command) => command.group === group),
      group,
    ),
  );
  return [
    `Usage: ${PROGRAM} COMMAND [flags]`,
    ABOUT,
    ...(await Promise.all(groups)),
    (await flagsText('', GLOBAL_FLAGS)).trimStart(),
    examplesText(EXAMPLES),
    EXIT_CODES,
  ];
}

async function commandPage(command: Command): Promise<string[]> {
  const { name, aliases, usage, summary, details, flags, examples } = command;
  const also = aliases ? ` Also called ${aliases.join(' and ')}.` : '';
  const line = `Usage: ${PROGRAM} ${name} ${usage}`.trim();
  return [
    await flagsText(`${line}\n\n${summary}.${also}\n\n${details}`, flags),
    examplesText(examples),
    `"${PROGRAM} --help" lists the connection flags and the exit codes.`,
  ];
}

export async function helpFor(topic: Command | Command[]): Promise<string> {
  const parts = await (Array.isArray(topic) ? overview(topic) : commandPage(topic));
  return `${parts.join('\n\n')}\n`;
}
