import { choice, oneOf, repeated, toggle, type Values } from '../../../shared/flags/flag.js';
import { TICKET_LABEL } from '../../../shared/lease/labels.js';
import type { Lease } from '../../../shared/lease/lease.js';
import {
  firstObserved,
  STATES,
  statusOf,
  type ObservedLease,
} from '../../../shared/lease/state.js';
import { withoutTickets } from '../../../shared/lease/tickets.js';
import type { Client } from '../../../shared/store/client.js';
import { settleClocks } from '../../../shared/store/server-time.js';
import { InputError } from '../../../shared/text/input-error.js';
import type { Now } from '../../../shared/time/now.js';
import { openCluster } from '../../cli/cluster.js';
import { defineCommand, type Invocation } from '../../cli/command.js';
import { key, allNamespaces, selector } from '../../cli/common-flags.js';
import { EXIT, forEachReporting } from '../../cli/exit.js';
import { checkTarget, parseTarget } from '../../cli/target.js';
import { formatList, formatOne, shown } from '../../output/objects.js';
import { watchLeases } from './changes.js';
import { LeaseTable } from './lease-table.js';

const FLAGS = {
  'all-namespaces': allNamespaces,
  key,
  selector,
  state: {
    ...repeated(`Only those in this state, or these: ${STATES.join('|')}`, (texts) =>
      texts.flatMap((text) => text.split(',')).map((state) => oneOf(STATES, state)),
    ),
    choices: STATES,
  },
  watch: toggle('Then print each change, and each expiry', 'w'),
  'no-headers': toggle('Leave out the header row'),
  output: choice('The format', ['wide', 'json', 'yaml', 'name'], 'o'),
};

type ListInvocation = Invocation<Values<typeof FLAGS>>;

function tableFor({ flags, streams }: ListInvocation): LeaseTable {
  return new LeaseTable({
    namespaces: flags['all-namespaces'],
    wide: flags.output === 'wide',
    headers: !flags['no-headers'],
    colour: streams.colour,
  });
}

function isWanted({ flags }: ListInvocation, seen: ObservedLease, now: Now): boolean {
  return flags.state.length === 0 || flags.state.includes(statusOf(seen, now).state);
}

async function printOnce(
  invocation: ListInvocation,
  client: Client,
  namespace?: string,
): Promise<number> {
  const { flags, streams, args } = invocation;
  const format = flags.output === 'wide' ? undefined : flags.output;
  const leases = client.leases(namespace);
  const table = tableFor(invocation);
  const objects: Lease[] = [];
  let count = 0;
  const add = async (items: readonly Lease[]): Promise<void> => {
    await settleClocks(client);
    const now = client.now();
    for (const lease of items) {
      const seen = firstObserved(lease, now);
      if (!isWanted(invocation, seen, now)) continue;
      count++;
      if (format) objects.push(shown(lease));
      else table.add(seen, now);
    }
  };
  const exitCode = await forEachReporting(
    args.map((arg) => parseTarget(arg, flags.key)),
    streams,
    async (target) => {
      await add([checkTarget(target, await leases.get(target.name))]);
    },
  );
  if (args.length === 0) {
    for await (const page of leases.pages({ labelSelector: withoutTickets(flags.selector) }))
      await add(page.items);
  }
  if (!format) streams.write(table.flush());
  else if (args.length !== 1) streams.write(formatList(format, objects));
  else for (const lease of objects) streams.write(formatOne(format, lease));
  if (count === 0 && !format && exitCode === EXIT.ok) {
    streams.note(`No resources found${namespace ? ` in ${namespace} namespace` : ''}.`);
  }
  return exitCode;
}

async function printChanges(
  invocation: ListInvocation,
  client: Client,
  namespace?: string,
): Promise<number> {
  const { flags, streams, args } = invocation;
  const format = flags.output === 'wide' ? undefined : flags.output;
  const table = tableFor(invocation);
  let separator = '';
  const targets = args.map((arg) => parseTarget(arg, flags.key));
  const names = targets.map(({ name }) => name);
  const labelSelector = names.length === 0 ? withoutTickets(flags.selector) : undefined;
  await watchLeases(client, { namespace, names, labelSelector }, streams, async (changes) => {
    const now = client.now();
    for (const { seen, deleted } of changes) {
      const target = targets.find(({ name }) => name === seen.lease.metadata.name);
      if (target) checkTarget(target, seen.lease);
      if (!isWanted(invocation, seen, now)) continue;
      if (format) streams.write(separator + formatOne(format, seen.lease));
      else table.add(seen, now, deleted);
      if (format === 'yaml') separator = '---\n';
    }
    streams.write(table.flush());
    await streams.flush();
  });
  return EXIT.ok;
}

export const list = defineCommand({
  name: 'list',
  aliases: ['get', 'ls'],
  usage: '[NAME...]',
  summary: 'Show Leases, who holds them, and when they expire',
  details: `Times follow the API server's clock. One marked "~" is a guess from another clock. Waiters' tickets are hidden, unless the selector names ${TICKET_LABEL}.`,
  examples: [
    ['Every Lease in the cluster', 'kubectl lease list -A'],
    [
      'Count the live members of a group',
      'kubectl lease list -l app=agent --state Live -o name | wc -l',
    ],
    ['Watch a lock change hands, with reasons', 'kubectl lease list deploy -w -o wide'],
  ],
  flags: FLAGS,
  arity: [0, Infinity],
  completes: ['leases'],
  run(invocation) {
    const { args, flags } = invocation;
    for (const arg of args) parseTarget(arg, flags.key);
    if (flags.key && args.length === 0) throw new InputError('--key needs the name of a lock');
    if (args.length > 0 && (flags['all-namespaces'] || flags.selector)) {
      throw new InputError('a name cannot be combined with --all-namespaces or --selector');
    }
    const { client, namespace } = openCluster(invocation);
    const print = flags.watch ? printChanges : printOnce;
    return print(invocation, client, flags['all-namespaces'] ? undefined : namespace);
  },
});
