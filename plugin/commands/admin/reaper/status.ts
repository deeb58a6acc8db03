import { choice } from '../../../../shared/flags/flag.js';
import { PAUSE_LEASE } from '../../../../shared/lease/labels.js';
import { listNamespaces } from '../../../../shared/reaping/anonymity.js';
import type { ReaperStatus } from '../../../../shared/reaping/forecast.js';
import {
  findServers,
  reaperFor,
  serversFor,
  type ServerSearch,
} from '../../../../shared/store/servers.js';
import type { Now } from '../../../../shared/time/now.js';
import { openCluster } from '../../../cli/cluster.js';
import { defineCommand } from '../../../cli/command.js';
import { allNamespaces, selector } from '../../../cli/common-flags.js';
import { EXIT } from '../../../cli/exit.js';
import { inTeamNamespaces, TEAM_VIEW } from '../../../cli/team-view.js';
import { serialise } from '../../../output/objects.js';
import type { Streams } from '../../../output/streams.js';
import { Table } from '../../../output/table.js';
import { formatForecast, unknownsIn } from '../../../reaping/explain.js';
import { describeRestraints, restraintsOn, type Restraints } from '../../../reaping/restraints.js';
import { describeUnconfirmed, namedServer, SERVER_FLAGS } from '../../../reaping/server-flag.js';
import { mergeInventories, readInventory, type Inventory } from './inventory.js';
import { readRows, type Row } from './rows.js';

interface Status extends Restraints {
  readonly state: ReaperStatus['state'] | 'paused' | 'braked' | 'waiting';
  readonly serverNamespace: string | undefined;
  /** Absent unless the server is confined. */
  readonly namespaces: readonly string[] | undefined;
  readonly problems: readonly string[];
  /** What the caller cannot see. */
  readonly unknown: readonly string[];
  /** The namespaces with a Lease of the leader's name that is not believed. */
  readonly unconfirmed: readonly string[];
  readonly items: readonly Row[];
}

function stateOf(
  { state, server }: Pick<ReaperStatus, 'state' | 'server'>,
  { pauses, holds, waits }: Restraints,
  wanted: string | undefined,
): Status['state'] {
  if (state === 'absent' || state === 'dry run') return state;
  if (pauses.some(({ namespace }) => (namespace ?? wanted) === wanted)) return 'paused';
  if (holds.length > 0) return 'braked';
  if (server?.pause === 'unknown') return 'unknown';
  return waits.length > 0 ? 'waiting' : state;
}

function summarise(
  search: ServerSearch,
  wanted: string | undefined,
  { leases, pods, namespaces }: Inventory,
  now: Now,
): Omit<Status, 'items'> {
  const reaper = reaperFor(search, wanted);
  const live = serversFor(search, wanted);
  const pauses = leases.filter(({ metadata }) => metadata.name === PAUSE_LEASE);
  const restraints = restraintsOn(wanted, live, pauses, now);
  const problems = live
    .flatMap(({ report }) => report?.problems ?? [])
    .filter(({ namespace }) => wanted === undefined || (namespace ?? wanted) === wanted)
    .map(({ text }) => text);
  // A server that is confined to other namespaces explains why none runs here.
  const server = reaper.server ?? reaperFor(search, undefined).server;
  return {
    state: stateOf(reaper, restraints, wanted),
    serverNamespace: server?.namespace,
    namespaces: server?.report?.namespaces,
    ...restraints,
    problems,
    unknown: [
      ...unknownsIn({ ...reaper, pause: undefined }),
      ...(namespaces ? [] : ['a Namespace forbids reaping, or consents to it']),
      ...(pods ? [] : ['any pod is set to be deleted']),
    ].map((text) => `whether ${text}`),
    unconfirmed: search.unconfirmed,
  };
}

function print(streams: Streams, status: Status, isWide: boolean): void {
  const { state, serverNamespace, namespaces, problems, unknown, unconfirmed, items } = status;
  const notes = [
    serverNamespace &&
      `the server is in namespace ${serverNamespace}${namespaces ? `, and works only in ${listNamespaces(namespaces)}` : ''}`,
    unknown.length > 0 &&
      `you cannot see ${unknown.join(', or ')}; the rows assume that nothing unseen is in the way`,
    ...describeRestraints(status),
    ...problems.map((text) => `it cannot work: ${text}`),
    unconfirmed.length > 0 && describeUnconfirmed(unconfirmed),
  ];
  streams.line(`Reaper: ${state}`);
  for (const note of notes) if (note) streams.line(`  ${note}`);
  if (items.length === 0)
    return streams.note(
      `Nothing here is ${unknown.length > 0 ? 'seen to be ' : ''}set to be deleted.`,
    );
  const rows = items.map(({ namespace, kind, name, action, inSeconds, why, reason }) => {
    const when =
      inSeconds === null ? '-' : inSeconds === 0 ? 'now' : `in ${formatForecast(inSeconds * 1000)}`;
    return [
      namespace,
      `${kind.toLowerCase()}/${name}`,
      action,
      when,
      reason ? `${why} (${reason})` : why,
    ];
  });
  const table = [['NAMESPACE', 'NAME', 'ACTION', 'WHEN', 'WHY'], ...rows];
  streams.write(`\n${new Table().render(table.map((row) => row.slice(isWide ? 0 : 1)))}`);
}

export const status = defineCommand({
  name: 'reaper status',
  usage: '',
  summary: 'Show what the reaper would delete, and when',
  details:
    "It gives the reaper's state: running, dry run, paused, braked, waiting (to see whether the brake will engage), absent, or unknown to you. Then comes a row for each armed Namespace, each pod that is labelled or has a Lease, and each Lease that owns objects or is collected, by the reaper's own rules. For a pod with no Lease, the time is the earliest possible. It cannot foresee the brake engaging.",
  examples: [
    ['What is about to go here?', 'kubectl lease reaper status'],
    ['When does each preview go?', 'kubectl lease reaper status -A -l app=preview'],
    ['The whole cluster, for a script', 'kubectl lease reaper status -A -o json'],
  ],
  flags: {
    'all-namespaces': allNamespaces,
    selector,
    output: choice('Print it for a program', ['json', 'yaml'], 'o'),
    ...SERVER_FLAGS,
  },
  arity: [0, 0],
  async run(invocation) {
    const { flags, streams, env } = invocation;
    const { client, namespace } = openCluster(invocation);
    const wanted = flags['all-namespaces'] ? undefined : namespace;
    const search = await findServers(client, namedServer(env, flags['server-namespace']), wanted);
    const read = (name: string | undefined): Promise<Inventory> =>
      readInventory(client, search, name, flags.selector);
    const inventory = await read(wanted).catch(async (error: unknown) => {
      if (wanted) throw error;
      const each = await inTeamNamespaces({ client, namespace }, error, read);
      streams.warn(TEAM_VIEW);
      return mergeInventories(each);
    });
    const items = await readRows(client, search, inventory);
    const found = { ...summarise(search, wanted, inventory, client.now()), items };
    if (flags.output) streams.write(serialise(flags.output, found));
    else print(streams, found, wanted === undefined);
    return EXIT.ok;
  },
});
