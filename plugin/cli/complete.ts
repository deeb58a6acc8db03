// Answers kubectl's completion: candidates, one a line, then a directive for the shell.

import { parserFor } from '../../shared/flags/parser.js';
import { loadKubeconfig } from '../../shared/kube/config/kubeconfig.js';
import { Discovery, type DiscoveredType } from '../../shared/kube/discovery.js';
import type { KubeObject } from '../../shared/kube/objects.js';
import type { Resource, Selection } from '../../shared/kube/resource.js';
import { withoutTickets } from '../../shared/lock/rules/tickets.js';
import { resourceOf } from '../../shared/subjects/objects/dependents.js';
import { isLeaseType, isNamespaceType } from '../../shared/subjects/owner/rules/ownership.js';
import { openCluster } from './cluster.js';
import { flagsOf, resolve, type Command, type Completion, type Invocation } from './command.js';
import { GLOBAL_FLAGS } from './global-flags.js';
import { normalise } from './normalise.js';
import { namesAnObject } from './target.js';

/** Cobra's directives: let the shell complete file names, or don't. */
const FILES = ':0';
const NO_FILES = ':4';
/** Nor add a space, since a name follows `KIND/`. */
const NO_SPACE = ':6';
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
    const entries = loadKubeconfig(context.flags.kubeconfig, context.env)[`${name}s`];
    return [...new Set(entries.map((entry) => entry.name ?? ''))];
  }
  if (/^(kubeconfig|certificate-authority|client-.*|dir|filename)$/.test(name)) return undefined;
  return flagsOf(command)[name]?.choices ?? [];
}

/** Whether KIND/NAME can be the subject of a heartbeat. */
function hasHeartbeats(type: DiscoveredType): boolean {
  return type.namespaced ? !isLeaseType(type) : isNamespaceType(type);
}

async function objectNames(
  completes: readonly Completion[],
  word: string,
  context: Context,
): Promise<string[]> {
  if (completes.length === 0) return [];
  const { client, namespace } = openCluster(context);
  const prefix = word.slice(0, word.indexOf('/') + 1);
  const discovery = new Discovery(client, { timeoutMs: TIMEOUT_MS });
  if (prefix && namesAnObject(word)) {
    const type = completes.includes('objects') && (await discovery.find(prefix.slice(0, -1)));
    if (!type || !hasHeartbeats(type)) return [];
    const names = await namesOf(resourceOf({ client, namespace, discovery }, type));
    return names.map((name) => prefix + name);
  }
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
  const names = [
    ...leases.map((name) => prefix + name),
    ...pods.map((name) => (prefix || 'pod/') + name),
  ];
  // There are dozens of kinds, so they are offered only when no name fits.
  if (
    prefix ||
    !word ||
    !completes.includes('objects') ||
    names.some((name) => name.startsWith(word))
  )
    return names;
  const types = (await discovery.all()).filter(hasHeartbeats);
  return [...new Set(types.map(({ kind }) => `${kind.toLowerCase()}/`))];
}

async function candidates(
  commands: readonly Command[],
  typed: readonly string[],
  host: Pick<Context, 'streams' | 'env'>,
): Promise<readonly string[] | undefined> {
  const [, flagPart, word = ''] = /^(?:(--?[^=]+)=)?(.*)$/s.exec(typed.at(-1) ?? '') ?? [];
  const { options, words, argv } = normalise(
    [...typed.slice(0, -1), ...(flagPart ? [flagPart] : [])],
    (before) => flagsOf(resolve(commands, before).command),
  );
  if (argv) return undefined;
  const { command, args, matches } = resolve(commands, words);
  const unfinished = /^--([^=]+)$/.exec(options.at(-1) ?? '')?.[1];
  const finished = unfinished ? options.slice(0, -1) : options;
  const context = { ...host, flags: parserFor(GLOBAL_FLAGS).strict(false).parseSync(finished) };
  const depth = words.filter((given) => given !== 'help').length;
  let found: readonly string[] | undefined = [];
  if (unfinished) found = await flagValues(unfinished, command, context);
  else if (word.startsWith('-')) found = Object.keys(flagsOf(command)).map((name) => `--${name}`);
  else if (!command) found = [...new Set(matches.map(({ name }) => name.split(' ')[depth] ?? ''))];
  else if (words[0] !== 'help' && args.length < command.arity[1])
    found = await objectNames(
      (args.length > 0 ? command.completesRest : undefined) ?? command.completes ?? [],
      word,
      context,
    );
  return found?.filter((candidate) => candidate.startsWith(word));
}

export async function complete(
  commands: readonly Command[],
  typed: readonly string[],
  host: Pick<Context, 'streams' | 'env'>,
): Promise<void> {
  // An error would land in the middle of the user's command line.
  const found = await candidates(commands, typed, host).catch(() => []);
  const ending = found?.some((word) => word.endsWith('/')) ? NO_SPACE : NO_FILES;
  for (const line of [...(found ?? []), found ? ending : FILES]) host.streams.line(line);
}
