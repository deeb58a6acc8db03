import type { Flags } from '../../shared/flags/flag.js';
import { parserFor } from '../../shared/flags/parser.js';
import type { Command } from './command.js';
import { GLOBAL_FLAGS } from './global-flags.js';

const WIDTH = 80;
/** Flags that few callers need. Help lists them last, under a heading of their own. */
const RARE_FLAGS = new Set(
  `force max-skew holder-from kill-after conflict-exit-code interval server-namespace
  field-selector ignore-not-found watch-only output-watch-events show-kind show-managed-fields
  chunk-size template allow-missing-template-keys
  cluster user server token as as-group as-uid certificate-authority client-certificate client-key
  tls-server-name insecure-skip-tls-verify`.split(/\s+/),
);
const PROGRAM = 'kubectl lease';
const ABOUT =
  'See who holds a Lease, run a command under a lock, or keep a pod alive by\nheartbeat.';
const EXAMPLES: Command['examples'] = [
  ['See who holds what', 'kubectl lease list -A'],
  ['Never let two deploys overlap', 'kubectl lease run deploy -- ./deploy.sh'],
  ['Have pod web reaped a minute after this command stops', 'kubectl lease heartbeat pod/web'],
];
const EXIT_CODES =
  'Exit codes: 0 success, 1 error, 2 usage, 75 held by another or timed out,\n76 lock or pod lost.';

async function flagsText(introduction: string, flags: Flags): Promise<string> {
  const page = parserFor(flags).wrap(WIDTH).usage(introduction);
  const rarity = (name: string): number => Number(RARE_FLAGS.has(name));
  for (const name of Object.keys(flags).sort((a, b) => rarity(a) - rarity(b))) {
    const short = flags[name]?.short;
    page.group(name, RARE_FLAGS.has(name) ? 'Less common flags:' : 'Flags:');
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

/** Breaks a long line between words, and never inside quotes. */
function folded(line: string, lineBreak: string, words: RegExp): string {
  return (line.match(words) ?? []).reduce((text, word) => {
    const used = text.length - text.lastIndexOf('\n');
    // Leave room for a backslash, unless this is the last word.
    const room = line.endsWith(word) ? WIDTH : WIDTH - 2;
    return text + (used + word.length > room ? lineBreak : ' ') + word;
  }, ' ');
}

/** Not through yargs, which would wrap a command line so that it could not be copied. */
function examplesText(examples: Command['examples']): string {
  const texts = examples.map(
    ([why, line]) =>
      `${folded(`# ${why}`, '\n  # ', /\S+/g)}\n${folded(line, ' \\\n    ', /("[^"]*"|'[^']*'|\S)+/g)}`,
  );
  return `Examples:\n${texts.join('\n\n')}`;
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
