import { keyOf } from '../../../shared/kube/objects.js';
import type { Page, Selection } from '../../../shared/kube/resource.js';
import { NAMESPACE_LEASE, TICKET_LABEL } from '../../../shared/lease/labels.js';
import type { Lease } from '../../../shared/lease/lease.js';
import { firstObserved, holderOf, statusOf } from '../../../shared/lease/state.js';
import { withoutTickets } from '../../../shared/lock/rules/tickets.js';
import type { Client, Leases } from '../../../shared/store/client.js';
import { settleClocks } from '../../../shared/store/server-time.js';
import { InputError } from '../../../shared/text/input-error.js';
import type { Now } from '../../../shared/time/now.js';
import { getOrAdvise } from '../../cli/advice.js';
import { openCluster } from '../../cli/cluster.js';
import { defineCommand } from '../../cli/command.js';
import { EXIT, forEachReporting } from '../../cli/exit.js';
import { checkTarget, parseNamespace, parseTarget, type Target } from '../../cli/target.js';
import { inTeamNamespaces, TEAM_VIEW } from '../../cli/team-view.js';
import { sortedBy } from '../../output/sorting.js';
import { watchLeases, type Change } from './changes.js';
import { isWatch, LIST_FLAGS, outputOf, type ListInvocation, type Output } from './list-flags.js';
import { printerFor, type Printer } from './printers.js';
import { WaiterCounts } from './waiters.js';

interface Listing {
  readonly invocation: ListInvocation;
  readonly client: Client;
  /** The current one. */
  readonly namespace: string;
  readonly leases: Leases;
  readonly targets: readonly Target[];
  /** Applies when there are no targets. */
  readonly selection: Selection;
  readonly output: Output;
  readonly printer: Printer;
}

function isWanted({ flags }: ListInvocation, { seen }: Change, now: Now): boolean {
  return flags.state.length === 0 || flags.state.includes(statusOf(seen, now).state);
}

async function sorted({ flags, env }: ListInvocation, changes: Change[]): Promise<Change[]> {
  const path = flags['sort-by'];
  return path ? sortedBy(path, changes, ({ seen }) => seen.lease, env) : changes;
}

async function* pagesOf(listing: Listing): AsyncGenerator<Page<Lease>> {
  const { invocation, client, leases, selection } = listing;
  let hasBegun = false;
  try {
    for await (const page of leases.pages(selection)) {
      hasBegun = true;
      yield page;
    }
  } catch (error) {
    if (hasBegun || !invocation.flags['all-namespaces']) throw error;
    yield* await inTeamNamespaces(listing, error, (name) => client.leases(name).list(selection));
    invocation.streams.warn(TEAM_VIEW);
  }
}

async function printOnce(listing: Listing): Promise<number> {
  const { invocation, client, leases, targets, printer } = listing;
  const { flags, streams } = invocation;
  // Unless they must be sorted, Leases go to the printer page by page, and are not kept.
  const unsorted: Change[] = [];
  let count = 0;
  const add = async (items: readonly Lease[]): Promise<void> => {
    await settleClocks(client);
    const now = client.now();
    for (const lease of items) {
      const change: Change = { seen: firstObserved(lease, now), type: 'ADDED' };
      if (!isWanted(invocation, change, now)) continue;
      count++;
      if (flags['sort-by']) unsorted.push(change);
      else printer.add(change, now);
    }
  };
  const exitCode = await forEachReporting(targets, streams, async (target) => {
    const { name } = target;
    const lease = await (flags['ignore-not-found'] ? leases.find(name) : getOrAdvise(leases, name));
    if (lease) await add([checkTarget(target, lease)]);
  });
  if (targets.length === 0) {
    for await (const page of pagesOf(listing)) await add(page.items);
  }
  if (count === 0 && flags['ignore-not-found']) return exitCode;
  const now = client.now();
  for (const change of await sorted(invocation, unsorted)) printer.add(change, now);
  streams.write(await printer.flush());
  if (count === 0 && listing.output.kind === 'table' && exitCode === EXIT.ok) {
    const { namespace } = leases;
    streams.note(`No resources found${namespace ? ` in ${namespace} namespace` : ''}.`);
  }
  return exitCode;
}

/** Returns a function that tells whether a Lease's holder or state differs from the last time. */
function holderChanges(): (change: Change, now: Now) => boolean {
  const last = new Map<string, string>();
  return ({ seen, type }, now) => {
    const key = keyOf(seen.lease);
    const before = last.get(key);
    const after = `${statusOf(seen, now).state} ${holderOf(seen.lease)}`;
    if (type === 'DELETED') last.delete(key);
    else last.set(key, after);
    return last.get(key) !== before;
  };
}

async function printChanges(listing: Listing): Promise<number> {
  const { invocation, client, leases, targets, selection, printer } = listing;
  const { flags, streams } = invocation;
  if (flags['sort-by']) streams.warn('--sort-by orders only the first list of a watch');
  const isNews = flags['changes-only'] ? holderChanges() : () => true;
  const names = targets.map(({ name }) => name);
  const scope = { leases, names, selection, forMs: flags['request-timeout'] || Infinity };
  await watchLeases(client, scope, streams, async (changes, isFirst) => {
    const now = client.now();
    for (const change of isFirst ? await sorted(invocation, changes) : changes) {
      const { lease } = change.seen;
      const target = targets.find(({ name }) => name === lease.metadata.name);
      if (target) checkTarget(target, lease);
      if (!isNews(change, now) || (isFirst && flags['watch-only'])) continue;
      if (isWanted(invocation, change, now)) printer.add(change, now);
    }
    streams.write(await printer.flush());
    await streams.flush();
  });
  return EXIT.ok;
}

async function runList(invocation: ListInvocation): Promise<number> {
  const { args, flags } = invocation;
  const inside = args.length === 1 && !flags.key ? parseNamespace(args[0]) : undefined;
  const targets = args.map((arg) => parseTarget(inside ? NAMESPACE_LEASE : arg, flags.key));
  if (flags.key && args.length === 0) throw new InputError('--key needs the name of a lock');
  if (args.length > 0 && (flags['all-namespaces'] || flags.selector || flags['field-selector'])) {
    throw new InputError(
      'a name cannot be combined with --all-namespaces or --selector, or with --field-selector',
    );
  }
  if (flags['output-watch-events'] && !isWatch(invocation))
    throw new InputError('--output-watch-events needs --watch');
  const output = outputOf(invocation);
  const { client, namespace } = openCluster(invocation);
  const leases = client.leases(flags['all-namespaces'] ? undefined : (inside ?? namespace));
  leases.pageSize = flags['chunk-size'] ?? leases.pageSize;
  const selection = {
    labelSelector: args.length === 0 ? withoutTickets(flags.selector) : undefined,
    fieldSelector: flags['field-selector'],
  };
  const waiters = flags.output === 'wide' ? new WaiterCounts(leases) : undefined;
  const printer = printerFor(invocation, output, waiters);
  const listing = { invocation, client, namespace, leases, targets, selection, output, printer };
  const running = new AbortController();
  try {
    await waiters?.load(isWatch(invocation) ? running.signal : undefined);
    return await (isWatch(invocation) ? printChanges(listing) : printOnce(listing));
  } finally {
    running.abort('ended');
  }
}

export const list = defineCommand({
  name: 'list',
  aliases: ['get', 'ls'],
  usage: '[NAME...|namespace/NAME]',
  summary: 'Show Leases, who holds them, and when they expire',
  details: `It takes the flags of "kubectl get", and needs kubectl on PATH for templates, custom columns and --sort-by. A watch ends after --request-timeout, if that is given.

Times follow the API server's clock. One marked "~" is a guess from another clock. Waiters' tickets are hidden, unless the selector names ${TICKET_LABEL}.

On a terminal, long names and holders are cut to fit. "-o wide" cuts nothing, and adds the reason, the ttl, the number of transitions, how long the holder has had it, how many are waiting, and its kind: lock, member, owner, pod, namespace, pause, ticket or foreign.`,
  examples: [
    ['Every Lease in the cluster', 'kubectl lease list -A'],
    [
      'Count the live members of a group',
      'kubectl lease list -l app=agent --state Live -o name | wc -l',
    ],
    ['Watch a lock change hands, with reasons', 'kubectl lease list deploy --changes-only -o wide'],
    [
      'Print the holder, if the lock is held',
      "kubectl lease get deploy --state Live -o 'jsonpath={.spec.holderIdentity}'",
    ],
  ],
  flags: LIST_FLAGS,
  arity: [0, Infinity],
  completes: ['leases'],
  run: runList,
});
