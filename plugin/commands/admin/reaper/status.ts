import { choice } from '../../../../shared/flags/flag.js';
import type { Event } from '../../../../shared/kube/kinds.js';
import { keyOf, type KubeObject } from '../../../../shared/kube/objects.js';
import { unlessForbidden } from '../../../../shared/kube/retry.js';
import { whyRefused } from '../../../../shared/lease/guards.js';
import { isKind } from '../../../../shared/lease/kind.js';
import { GC_LABEL, NODE_LEASE_NAMESPACE, PAUSE_LEASE } from '../../../../shared/lease/labels.js';
import type { Lease } from '../../../../shared/lease/lease.js';
import { isFree } from '../../../../shared/lease/state.js';
import { PRODUCT } from '../../../../shared/product.js';
import { consentIn } from '../../../../shared/reaping/consent.js';
import type { Reapable, ReaperStatus } from '../../../../shared/reaping/forecast.js';
import type { Client } from '../../../../shared/store/client.js';
import { settleClocks } from '../../../../shared/store/server-time.js';
import { findServers, reaperFor, type ServerSearch } from '../../../../shared/store/servers.js';
import { formatWait } from '../../../../shared/text/duration.js';
import type { Now } from '../../../../shared/time/now.js';
import { openCluster } from '../../../cli/cluster.js';
import { defineCommand } from '../../../cli/command.js';
import { allNamespaces } from '../../../cli/common-flags.js';
import { EXIT } from '../../../cli/exit.js';
import { serialise } from '../../../output/objects.js';
import type { Streams } from '../../../output/streams.js';
import { Table } from '../../../output/table.js';
import { explain, listTitles, type Explanation } from '../../../reaping/explain.js';
import { describeRestraints, restraintsOn, type Restraints } from '../../../reaping/restraints.js';
import { namedServer, SERVER_FLAGS } from '../../../reaping/server-flag.js';
import { ownedTitles, readOwned } from '../../inspect/owned.js';

interface Row {
  readonly namespace: string;
  readonly kind: 'Pod' | 'Lease';
  readonly name: string;
  readonly action: Explanation['action'];
  /** Unless it is renewed. 0 if it is overdue, and null if it is not going to happen. */
  readonly inSeconds: number | null;
  readonly why: string;
  /** For a Lease that owns objects: what goes with it. */
  readonly dependents?: readonly string[];
}

interface Status extends Restraints {
  readonly state: ReaperStatus['state'] | 'paused' | 'braked';
  readonly serverNamespace: string | undefined;
  /** Absent unless the server is confined. */
  readonly namespaces: readonly string[] | undefined;
  readonly problems: readonly string[];
  readonly items: readonly Row[];
}

async function readNamespaces(
  client: Client,
  wanted: string | undefined,
): Promise<readonly KubeObject[]> {
  const namespaces = client.namespaces();
  return wanted ? [await namespaces.get(wanted)] : (await namespaces.list({})).items;
}

/** The held Leases that the server collects once they expire. Tickets come and go too fast to show. */
async function readCollectable(
  client: Client,
  wanted: string | undefined,
  all: readonly Lease[],
  labelSelector: string | undefined,
): Promise<Lease[]> {
  const selected = labelSelector ? (await client.leases(wanted).list({ labelSelector })).items : [];
  const keys = new Set(selected.map(keyOf));
  return all
    .filter((lease) => lease.metadata.labels?.[GC_LABEL] === 'true' || keys.has(keyOf(lease)))
    .filter((lease) => lease.metadata.namespace !== NODE_LEASE_NAMESPACE)
    .filter(
      (lease) => !whyRefused(lease, 'collect', true) && !isFree(lease) && !isKind(lease, 'ticket'),
    );
}

function byObject(events: readonly Event[]): Map<string | undefined, Event[]> {
  const groups = new Map<string | undefined, Event[]>();
  for (const event of events) {
    const uid = event.involvedObject?.uid;
    groups.set(uid, [...(groups.get(uid) ?? []), event]);
  }
  return groups;
}

async function readStatus(
  client: Client,
  search: ServerSearch,
  wanted: string | undefined,
): Promise<Status> {
  const [leases, pods, namespaces, events] = await Promise.all([
    client.leases(wanted).list({}),
    client.pods(wanted).list({}),
    readNamespaces(client, wanted),
    client
      .events(wanted)
      .list({ fieldSelector: `source=${PRODUCT}` })
      .catch(unlessForbidden),
  ]);
  const gcSelector = reaperFor(search, wanted).server?.report?.gcSelector;
  const collectable = await readCollectable(client, wanted, leases.items, gcSelector);
  const owners = await readOwned(
    client,
    leases.items.filter((lease) => isKind(lease, 'owner')),
  );
  await settleClocks(client);
  const now = client.now();
  const leaseAt = new Map(leases.items.map((lease) => [keyOf(lease), lease]));
  const labelsOf = new Map(namespaces.map(({ metadata }) => [metadata.name, metadata.labels]));
  const eventsOn = byObject(events?.items ?? []);
  const rowOf = (subject: Reapable): Row => {
    const { metadata } = subject.kind === 'pod' ? subject.object : subject.lease;
    const { namespace = '', name, uid } = metadata;
    const pause = leaseAt.get(`${namespace}/${PAUSE_LEASE}`);
    const place = { namespace, namespaceLabels: labelsOf.get(namespace), pause };
    const status = { ...place, ...reaperFor(search, namespace) };
    const { action, inMs, why } = explain(subject, status, now, { events: eventsOn.get(uid) });
    const inSeconds = inMs === undefined ? null : Math.ceil(inMs / 1000);
    return {
      namespace,
      kind: subject.kind === 'pod' ? 'Pod' : 'Lease',
      name,
      action,
      inSeconds,
      why,
    };
  };
  const items = [
    ...pods.items.flatMap((pod) => {
      const lease = leaseAt.get(keyOf(pod));
      const isListed = consentIn(pod.metadata.labels) ?? (lease && isKind(lease, 'pod'));
      return isListed ? rowOf({ kind: 'pod', object: pod, lease }) : [];
    }),
    ...[...owners].map(([lease, owned]) => {
      const [row, dependents] = [rowOf({ kind: 'owner', lease }), ownedTitles(owned)];
      return {
        ...row,
        dependents,
        why: `${row.why}; it owns ${listTitles(dependents) || 'nothing'}`,
      };
    }),
    ...collectable.map((lease) => rowOf({ kind: 'collected', lease })),
  ];
  const pauseLeases = leases.items.filter(({ metadata }) => metadata.name === PAUSE_LEASE);
  const soonest = ({ inSeconds }: Row): number => inSeconds ?? Number.MAX_VALUE;
  items.sort((a, b) => soonest(a) - soonest(b));
  return { ...summarise(search, wanted, pauseLeases, now), items };
}

function summarise(
  search: ServerSearch,
  wanted: string | undefined,
  pauseLeases: readonly Lease[],
  now: Now,
): Omit<Status, 'items'> {
  const reaper = reaperFor(search, wanted);
  const live = search.servers.filter((server) =>
    wanted ? server === reaper.server : server.state !== 'absent',
  );
  const restraints = restraintsOn(wanted, live, pauseLeases, now);
  const problems = live
    .flatMap(({ report }) => report?.problems ?? [])
    .filter(({ namespace }) => wanted === undefined || (namespace ?? wanted) === wanted);
  // A server that is confined to other namespaces explains why none runs here.
  const server = reaper.server ?? reaperFor(search, undefined).server;
  return {
    state: stateOf(reaper.state, restraints, wanted),
    serverNamespace: server?.namespace,
    namespaces: server?.report?.namespaces,
    ...restraints,
    problems: problems.map(({ text }) => text),
  };
}

function stateOf(
  state: ReaperStatus['state'],
  { pauses, holds }: Restraints,
  wanted: string | undefined,
): Status['state'] {
  if (state === 'absent' || state === 'dry run') return state;
  if (pauses.some(({ namespace }) => (namespace ?? wanted) === wanted)) return 'paused';
  return holds.length > 0 ? 'braked' : state;
}

function print(streams: Streams, status: Status, isWide: boolean): void {
  const { state, serverNamespace, namespaces, problems, items } = status;
  const notes = [
    serverNamespace &&
      `the server is in namespace ${serverNamespace}${namespaces ? `, and works only in ${namespaces.join(', ')}` : ''}`,
    !serverNamespace &&
      state !== 'absent' &&
      'you cannot read its Lease, so you cannot see whether it runs, is a dry run, is braked, or is paused for the whole cluster; the rows assume that it runs',
    ...describeRestraints(status),
    ...problems.map((text) => `it cannot work: ${text}`),
  ];
  streams.line(`Reaper: ${state}`);
  for (const note of notes) if (note) streams.line(`  ${note}`);
  if (items.length === 0) return streams.note('Nothing here is set to be deleted.');
  const rows = items.map(({ namespace, kind, name, action, inSeconds, why }) => {
    const when =
      inSeconds === null ? '-' : inSeconds === 0 ? 'now' : `in ${formatWait(inSeconds * 1000)}`;
    return [namespace, `${kind.toLowerCase()}/${name}`, action, when, why];
  });
  const table = [['NAMESPACE', 'NAME', 'ACTION', 'WHEN', 'WHY'], ...rows];
  streams.write(`\n${new Table().render(table.map((row) => row.slice(isWide ? 0 : 1)))}`);
}

export const status = defineCommand({
  name: 'reaper status',
  usage: '',
  summary: 'Show what the reaper would delete, and when',
  details:
    "It gives the reaper's state: running, dry run, paused, braked, absent, or unknown to you. Then comes a row for each pod that is labelled or has a Lease, and each Lease that owns objects or is collected, by the reaper's own rules. For a pod with no Lease, the time is the earliest possible.",
  examples: [
    ['What is about to go here?', 'kubectl lease reaper status'],
    ['The same for the whole cluster, for a script', 'kubectl lease reaper status -A -o json'],
  ],
  flags: {
    'all-namespaces': allNamespaces,
    output: choice('Print it for a program', ['json', 'yaml'], 'o'),
    ...SERVER_FLAGS,
  },
  arity: [0, 0],
  async run(invocation) {
    const { flags, streams, env } = invocation;
    const { client, namespace } = openCluster(invocation);
    const wanted = flags['all-namespaces'] ? undefined : namespace;
    const search = await findServers(client, namedServer(env, flags['server-namespace']), wanted);
    const found = await readStatus(client, search, wanted);
    if (flags.output) streams.write(serialise(flags.output, found));
    else print(streams, found, wanted === undefined);
    return EXIT.ok;
  },
});
