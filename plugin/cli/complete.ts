// Answers kubectl's completion: candidates, one a line, then a directive for the shell.

import type { Environment } from '../../shared/kube/config/connection.js';
import { loadKubeconfig } from '../../shared/kube/config/kubeconfig.js';
import type { KubeObject } from '../../shared/kube/objects.js';
import type { Resource, Selection } from '../../shared/kube/resource.js';
import { withoutTickets } from '../../shared/lease/tickets.js';
import { COMMANDS, findCommand, flagsOf } from '../commands/index.js';
import type { Streams } from '../output/streams.js';
import { openCluster } from './cluster.js';
import type { Command, Invocation } from './command.js';
import { EXIT } from './exit.js';
import { GLOBAL_FLAGS } from './global-flags.js';
import { normalise } from './normalise.js';
import { parseFlags } from './parse.js';

/** Cobra's directives: let the shell complete file names, or don't. */
const FILES = ':0';
const NO_FILES = ':4';
const TIMEOUT_MS = 3000;

type Context = Omit<Invocation, 'args' | 'command'>;

async function namesOf(
  resource: Resource<KubeObject>,
  selection: Selection = {},
): Promise<string[]> {
  const { items } = await resource.list(selection, { timeoutMs: TIMEOUT_MS });
  return items.map(({ metadata }) => metadata.name);
}

/** Undefined for a file name. */
async function flagValues(
  name: string,
  command: Command | undefined,
  context: Context,
): Promise<readonly string[] | undefined> {
  if (name === 'namespace') return namesOf(openCluster(context).client.namespaces());
  if (name === 'context' || name === 'cluster' || name === 'user') {
    return [...loadKubeconfig(context.flags.kubeconfig, context.env)[`${name}s`].keys()];
  }
  if (/^(kubeconfig|certificate-authority|client-.*|dir)$/.test(name)) return undefined;
  return flagsOf(command)[name]?.choices ?? [];
}

async function objectNames(
  { completes = [] }: Command,
  word: string,
  context: Context,
): Promise<string[]> {
  if (completes.length === 0) return [];
  const { client, namespace } = openCluster(context);
  const prefix = word.slice(0, word.indexOf('/') + 1);
  const isPod = prefix.startsWith('po');
  const pods =
    isPod || (!prefix && completes.includes('pods'))
      ? await namesOf(client.pods(namespace)).catch(() => [])
      : [];
  const selection = { labelSelector: withoutTickets(undefined) };
  const leases =
    !isPod && completes.includes('leases')
      ? await namesOf(client.leases(namespace), selection)
      : [];
  return [...leases.map((name) => prefix + name), ...pods.map((name) => (prefix || 'pod/') + name)];
}

async function candidates(
  args: readonly string[],
  streams: Streams,
  env: Environment,
): Promise<readonly string[] | undefined> {
  const [, flagPart, word = ''] = /^(?:(--?[^=]+)=)?(.*)$/s.exec(args.at(-1) ?? '') ?? [];
  const before = [...args.slice(0, -1), ...(flagPart ? [flagPart] : [])];
  const line = normalise(before, (verb) => flagsOf(findCommand(verb)));
  if (line.command) return undefined;
  const command = findCommand(line.words[0]);
  const context = { flags: parseFlags(line.options, GLOBAL_FLAGS), streams, env };
  let found: readonly string[] | undefined = [];
  if (line.unfinished) found = await flagValues(line.unfinished, command, context);
  else if (word.startsWith('-')) found = Object.keys(flagsOf(command)).map((name) => `--${name}`);
  else if (['', 'help'].includes(line.words.join(' '))) found = COMMANDS.map(({ name }) => name);
  else if (command && line.words.length <= command.arity[1])
    found = await objectNames(command, word, context);
  return found?.filter((candidate) => candidate.startsWith(word));
}

export async function complete(
  args: readonly string[],
  streams: Streams,
  env: Environment,
): Promise<number> {
  // An error would land in the middle of the user's command line.
  const found = await candidates(args, streams, env).catch(() => []);
  for (const candidate of found ?? []) streams.line(candidate);
  streams.line(found ? NO_FILES : FILES);
  return EXIT.ok;
}
