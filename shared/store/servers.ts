// Finds the servers in a cluster by their leaders' Leases, and says which one covers a namespace.

import { byName } from '../kube/resource.js';
import { LEADER_LEASE } from '../lease/labels.js';
import type { Lease } from '../lease/lease.js';
import { isDryRunLeader, reportOf, type ReaperReport } from '../reaping/report.js';
import { firstObserved, holderOf, statusOf } from '../lease/state.js';
import { PRODUCT } from '../product.js';
import { clusterTimeMs, parseTime } from '../time/now.js';
import type { Client } from './client.js';
import { confirmServerTime } from './server-time.js';

/** A leader that has written no report after this long never will. */
const FIRST_REPORT_MS = 5000;
/** A heartbeat's first renewal waits for these reads. */
export const LOOKUP = { timeoutMs: 2000 };

export interface Server {
  readonly namespace: string;
  readonly leader: Lease;
  readonly report: ReaperReport | undefined;
  /** It is from before there were reports, pauses and the veto. */
  readonly isOutdated: boolean;
  readonly state: 'running' | 'dry run' | 'absent';
}

export interface Survey {
  /** Those that run come first, and then the dry runs. */
  readonly servers: readonly Server[];
  /** There is no other server that matters. */
  readonly isComplete: boolean;
}

export type Reaper =
  | { readonly state: 'running' | 'dry run'; readonly server: Server }
  /** `server` runs, but is confined to other namespaces. */
  | { readonly state: 'absent'; readonly server?: Server | undefined }
  | { readonly state: 'unknown'; readonly server?: undefined };

const RANKS = ['running', 'dry run', 'absent'];

function covers({ report }: Server, namespace: string | undefined): boolean {
  return namespace === undefined || (report?.namespaces?.includes(namespace) ?? true);
}

async function serversOf(client: Client, leaders: readonly Lease[]): Promise<Server[]> {
  const seen = leaders.map((leader) => firstObserved(leader, client.now()));
  await confirmServerTime(client, seen);
  const servers = seen.map((observed): Server => {
    const { lease: leader } = observed;
    const isLive = statusOf(observed, client.now()).state === 'Live';
    const state = !isLive ? 'absent' : isDryRunLeader(leader) ? 'dry run' : 'running';
    const report = reportOf(leader);
    const ledMs = clusterTimeMs(client.now()) - (parseTime(leader.spec?.acquireTime) ?? 0);
    const isOutdated = isLive && report?.leader !== holderOf(leader) && ledMs > FIRST_REPORT_MS;
    const { namespace = '' } = leader.metadata;
    return { namespace, leader, report: isOutdated ? undefined : report, isOutdated, state };
  });
  const rank = ({ state, namespace }: Server): number =>
    2 * RANKS.indexOf(state) + Number(namespace !== PRODUCT);
  return servers.sort((a, b) => rank(a) - rank(b));
}

/**
 * Looks only in `named`, if the user has named the server's namespace. `wanted` is the namespace in
 * question, or undefined for all of them. It never rejects: what cannot be read is unknown.
 */
export async function findServers(
  client: Client,
  named: string | undefined,
  wanted: string | undefined,
): Promise<Survey> {
  const read = (leaders: Promise<readonly Lease[]>): Promise<Server[] | undefined> =>
    leaders.then((found) => serversOf(client, found)).catch(() => undefined);
  const leader = client.leases(named ?? PRODUCT).find(LEADER_LEASE, LOOKUP);
  const usual = await read(leader.then((found) => (found ? [found] : [])));
  const [first] = usual ?? [];
  const isEnough = wanted !== undefined && first?.state === 'running' && covers(first, wanted);
  if (named !== undefined || isEnough) return { servers: usual ?? [], isComplete: Boolean(usual) };
  const list = client.leases(undefined).list(byName(LEADER_LEASE), LOOKUP);
  const all = await read(list.then(({ items }) => items));
  return { servers: all ?? usual ?? [], isComplete: Boolean(all) };
}

export function reaperFor({ servers, isComplete }: Survey, namespace: string | undefined): Reaper {
  for (const server of servers) {
    const { state } = server;
    if (state !== 'absent' && covers(server, namespace)) return { state, server };
  }
  if (!isComplete) return { state: 'unknown' };
  return { state: 'absent', server: servers.find(({ state }) => state !== 'absent') };
}
