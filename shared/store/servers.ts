// Finds the servers in a cluster by their leaders' Leases, and says which one covers a namespace.

import type { Call } from '../kube/http/transport.js';
import type { KubeObject } from '../kube/objects.js';
import { byName } from '../kube/resource.js';
import { unlessForbidden } from '../kube/retry.js';
import {
  DELETE_NAMESPACE_ROLE,
  LEADER_LEASE,
  PAUSE_ALL_LEASE,
  SERVER_ACCOUNT_ANNOTATION,
  SERVER_NAMESPACE_ANNOTATION,
} from '../lease/labels.js';
import type { Lease } from '../lease/lease.js';
import { firstObserved, holderOf, statusOf } from '../lease/state.js';
import { PRODUCT } from '../product.js';
import type { ObservedServer, ReaperStatus } from '../reaping/forecast.js';
import { isDryRunLeader, reportOf } from '../reaping/report.js';
import { isName, isNamespace } from '../text/names.js';
import { clusterTimeMs, parseTime } from '../time/now.js';
import type { Client } from './client.js';
import { confirmServerTime } from './server-time.js';

/** A leader that has written no report after this long never will. */
const FIRST_REPORT_MS = 5000;
/** A heartbeat's first renewal waits for these reads. */
export const LOOKUP = { timeoutMs: 2000 };

export const CLUSTER_ROLE = {
  apiVersion: 'rbac.authorization.k8s.io/v1',
  kind: 'ClusterRole',
  plural: 'clusterroles',
};

export interface Install {
  readonly namespace: string;
  /** The server's service account, which is in that namespace. */
  readonly account: string;
}

export function installIn({ metadata: { annotations } }: KubeObject): Install | undefined {
  const namespace = annotations?.[SERVER_NAMESPACE_ANNOTATION] ?? '';
  const account = annotations?.[SERVER_ACCOUNT_ANNOTATION] ?? '';
  return isNamespace(namespace) && isName(account) ? { namespace, account } : undefined;
}

/**
 * Reads the install's ClusterRole. Only an admin can write that, so it alone may name the account
 * that a right is given to. Undefined if there is none, or the caller may not read it.
 */
export async function readInstall(client: Client, call?: Call): Promise<Install | undefined> {
  const roles = client.resource(CLUSTER_ROLE, undefined);
  const role = await roles.find(DELETE_NAMESPACE_ROLE, call).catch(unlessForbidden);
  return role && installIn(role);
}

export interface ServerSearch {
  /** Those that run come first, and then the dry runs. */
  readonly servers: readonly ObservedServer[];
  /** There is no other server that matters. */
  readonly isComplete: boolean;
}

const RANKS = ['running', 'dry run', 'absent'];

function covers({ report }: ObservedServer, namespace: string | undefined): boolean {
  return namespace === undefined || (report?.namespaces?.includes(namespace) ?? true);
}

async function serversOf(client: Client, leaders: readonly Lease[]): Promise<ObservedServer[]> {
  const seen = leaders.map((leader) => firstObserved(leader, client.now()));
  await confirmServerTime(client, seen);
  const servers = seen.map(async (observed): Promise<ObservedServer> => {
    const { lease: leader } = observed;
    const isLive = statusOf(observed, client.now()).state === 'Live';
    const state = !isLive ? 'absent' : isDryRunLeader(leader) ? 'dry run' : 'running';
    const report = reportOf(leader);
    const ledMs = clusterTimeMs(client.now()) - (parseTime(leader.spec?.acquireTime) ?? 0);
    const isOutdated = isLive && report?.leader !== holderOf(leader) && ledMs > FIRST_REPORT_MS;
    const { namespace = '' } = leader.metadata;
    const pause = await client
      .leases(namespace)
      .find(PAUSE_ALL_LEASE, LOOKUP)
      .catch(unlessForbidden);
    return { namespace, leader, report: isOutdated ? undefined : report, isOutdated, state, pause };
  });
  const rank = ({ state, namespace }: ObservedServer): number =>
    2 * RANKS.indexOf(state) + Number(namespace !== PRODUCT);
  return (await Promise.all(servers)).sort((a, b) => rank(a) - rank(b));
}

/**
 * Looks only in `named`, if the user has named the server's namespace. `wanted` is the namespace in
 * question, or undefined for all of them. It never rejects: what cannot be read is unknown.
 */
export async function findServers(
  client: Client,
  named: string | undefined,
  wanted: string | undefined,
): Promise<ServerSearch> {
  const read = (leaders: Promise<readonly Lease[]>): Promise<ObservedServer[] | undefined> =>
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

/** The server that runs for `namespace`, or for any namespace. */
export function reaperFor(
  { servers, isComplete }: ServerSearch,
  namespace: string | undefined,
): Pick<ReaperStatus, 'state' | 'server'> {
  const server = servers.find((one) => one.state !== 'absent' && covers(one, namespace));
  return { state: server?.state ?? (isComplete ? 'absent' : 'unknown'), server };
}
