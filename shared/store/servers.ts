// Finds the servers in a cluster by their leaders' Leases, and says which one covers a namespace.
//
// Any editor can write a Lease with the leader's name and a report. So one is believed only if:
//
// | It is in the namespace that                                  | And then for           |
// | ------------------------------------------------------------ | ---------------------- |
// | the user names, or else the install, or else `kubectl-lease` | all that it reports    |
// | a webhook's configuration points at                          | all that it reports    |
// | has the service account that it reports                      | where that has rights  |

import type { Call } from '../kube/http/transport.js';
import { RBAC, type ClusterRole } from '../kube/kinds.js';
import type { KubeObject } from '../kube/objects.js';
import { inParallel } from '../kube/parallel.js';
import { byName } from '../kube/resource.js';
import { unlessForbidden } from '../kube/retry.js';
import { isAllowed } from '../kube/reviews.js';
import {
  DELETE_NAMESPACE_ROLE,
  LEADER_LEASE,
  PAUSE_ALL_LEASE,
  SERVER_ACCOUNT_ANNOTATION,
  SERVER_NAMESPACE_ANNOTATION,
} from '../lease/labels.js';
import type { Lease } from '../lease/lease.js';
import { firstObserved, statusOf } from '../lease/state.js';
import { KEY_PREFIX, PRODUCT } from '../product.js';
import { isAnonymous } from '../reaping/anonymity.js';
import type { ObservedServer, ReaperStatus } from '../reaping/forecast.js';
import { isDryRunLeader, reportOf, type ReaperReport } from '../reaping/report.js';
import { isName, isNamespace } from '../text/names.js';
import type { Client } from './client.js';
import { readNames } from './report-names.js';
import { confirmServerTime } from './server-time.js';

/** Each takes a request to confirm. */
const MAX_CONFIRMED_NAMESPACES = 500;
const WEBHOOK_NAME = `stamp.${KEY_PREFIX.slice(0, -1)}`;
const RANKS = ['running', 'dry run', 'absent'];

export const CLUSTER_ROLE = {
  apiVersion: `${RBAC}/v1`,
  kind: 'ClusterRole',
  plural: 'clusterroles',
};

export interface Install {
  readonly namespace: string;
  /** The server's service account, which is in that namespace. */
  readonly account: string;
}

export function findInstallRole(client: Client, call?: Call): Promise<ClusterRole | undefined> {
  return client.resource<ClusterRole>(CLUSTER_ROLE, undefined).find(DELETE_NAMESPACE_ROLE, call);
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
  const role = await findInstallRole(client, call).catch(unlessForbidden);
  return role && installIn(role);
}

/** Our webhook's configurations, each with the Service that it points at. */
export async function findWebhooks(
  client: Client,
  call?: Call,
): Promise<{ configuration: string; namespace: string; service: string }[]> {
  const { items } = await client.webhookConfigurations().list({}, call);
  return items.flatMap(({ metadata, webhooks }) => {
    const service = webhooks?.find(({ name }) => name === WEBHOOK_NAME)?.clientConfig.service;
    if (!service) return [];
    return { configuration: metadata.name, namespace: service.namespace, service: service.name };
  });
}

export interface ServerSearch {
  /** Those that are believed. Those that run come first, and then the dry runs. */
  readonly servers: readonly ObservedServer[];
  /** The other namespaces that have a Lease of the leader's name. */
  readonly unconfirmed: readonly string[];
  /** There is no other server that matters. */
  readonly isComplete: boolean;
}

export function accountIn(
  report: Pick<ReaperReport, 'user'> | undefined,
): { namespace: string; name: string } | undefined {
  const [, namespace, name] = /^system:serviceaccount:(.+):(.+)$/.exec(report?.user ?? '') ?? [];
  return namespace && name ? { namespace, name } : undefined;
}

function covers({ namespaces }: ObservedServer, namespace: string | undefined): boolean {
  return namespace === undefined || (namespaces?.includes(namespace) ?? true);
}

/** A tenant can make one of these, with an account that has rights in its own namespace alone. */
export function servesOnlyItself({ namespace, namespaces }: ObservedServer): boolean {
  return namespaces?.every((name) => name === namespace) ?? false;
}

/** Reads the leader's Lease too, unless it is given. */
async function observeServer(
  client: Client,
  namespace: string,
  wanted: string | undefined,
  call: Call | undefined,
  listed?: Lease,
): Promise<ObservedServer> {
  const leases = client.leases(namespace);
  const [leader, pause] = await Promise.all([
    listed ?? leases.find(LEADER_LEASE, call),
    leases.find(PAUSE_ALL_LEASE, call).catch(() => 'unknown' as const),
  ]);
  if (!leader) return { namespace, state: 'absent', pause };
  const seen = firstObserved(leader, client.now());
  await confirmServerTime(client, [seen], call);
  const isLive = statusOf(seen, client.now()).state === 'Live';
  const state = !isLive ? 'absent' : isDryRunLeader(leader) ? 'dry run' : 'running';
  const report = reportOf(leader);
  const known = pause === 'unknown' ? (report?.pause ?? pause) : pause;
  const server = {
    namespace,
    state,
    leader,
    report,
    namespaces: report?.namespaces,
    pause: known,
  } as const;
  return readNames(client, server, wanted, call);
}

/**
 * Narrows a server to the namespaces where its account may delete Leases. Whoever may do that could
 * end a pause there anyway. Undefined if there is none, and it rejects if the caller may not ask.
 */
async function confirmByRights(
  client: Client,
  server: ObservedServer,
  wanted: string | undefined,
  call: Call | undefined,
): Promise<ObservedServer | undefined> {
  const account = accountIn(server.report);
  if (account?.namespace !== server.namespace) return undefined;
  const need = { verb: 'delete', group: 'coordination.k8s.io', resource: 'leases' };
  const may = (namespace?: string): Promise<boolean> =>
    isAllowed(client, { ...need, namespace }, account, call);
  if (!server.namespaces) return (await may()) ? server : undefined;
  const claimed = server.namespaces.filter((name) => !isAnonymous(name));
  const first = claimed.filter((name) => name === wanted || name === server.namespace);
  // For one namespace, one more is enough to show that it serves others than itself.
  const most = wanted === undefined ? MAX_CONFIRMED_NAMESPACES : 3;
  const asked = [...new Set([...first, ...claimed])].slice(0, most);
  const allowed = await inParallel(client.clock, asked, may);
  const namespaces = asked.filter((_, index) => allowed[index]);
  return namespaces.length > 0 ? { ...server, namespaces } : undefined;
}

/** The servers outside `trusted`, which is the namespace that is trusted as it is. */
async function findOthers(
  client: Client,
  trusted: string,
  wanted: string | undefined,
  call: Call | undefined,
): Promise<ServerSearch> {
  const { items } = await client.leases(undefined).list(byName(LEADER_LEASE), call);
  const leaders = items.filter(({ metadata }) => metadata.namespace !== trusted);
  const webhooks = leaders.length > 0 ? findWebhooks(client, call) : undefined;
  // If the caller may not list them, the rights may still tell.
  const pointedAt = webhooks?.then(
    (found) => found.map(({ namespace }) => namespace),
    () => undefined,
  );
  const verdicts = leaders.map(async (leader) => {
    const { namespace = '' } = leader.metadata;
    const claimed = await observeServer(client, namespace, wanted, call, leader);
    const webhookNamespaces = await pointedAt;
    const server = webhookNamespaces?.includes(namespace)
      ? claimed
      : await confirmByRights(client, claimed, wanted, call).catch(() => 'unknown' as const);
    // A server that runs outside the cluster has no service account to ask about.
    const isUncheckable =
      !webhookNamespaces || (claimed.report?.user && !accountIn(claimed.report));
    const isUnsettled = server === 'unknown' || (!server && (isUncheckable || claimed.isUnmatched));
    const matters = claimed.state !== 'absent' && (covers(claimed, wanted) || claimed.isUnmatched);
    return { namespace, server: isUnsettled ? undefined : server, isOpen: isUnsettled && matters };
  });
  const all = await Promise.all(verdicts);
  return {
    servers: all.flatMap(({ server }) => server ?? []),
    unconfirmed: all.filter(({ server }) => !server).map(({ namespace }) => namespace),
    isComplete: !all.some(({ isOpen }) => isOpen),
  };
}

/**
 * Looks only in `named`, if the user has named the server's namespace. `wanted` is the namespace in
 * question, or undefined for all of them. It never rejects: what cannot be read is unknown.
 */
export async function findServers(
  client: Client,
  named: string | undefined,
  wanted: string | undefined,
  call?: Call,
): Promise<ServerSearch> {
  const observe = (namespace: string): Promise<ObservedServer | undefined> =>
    observeServer(client, namespace, wanted, call).catch(() => undefined);
  // The install most often names the usual namespace, so that is read without waiting for it.
  const [usual, install] = await Promise.all([
    observe(named ?? PRODUCT),
    named === undefined ? readInstall(client, call).catch(() => undefined) : undefined,
  ]);
  const trusted = named ?? install?.namespace ?? PRODUCT;
  const first = trusted === (named ?? PRODUCT) ? usual : await observe(trusted);
  const servers = first && (first.leader ?? install) ? [first] : [];
  const isEnough = wanted !== undefined && first?.state === 'running' && covers(first, wanted);
  const own = { servers, unconfirmed: [], isComplete: first !== undefined };
  if (named !== undefined || isEnough) return own;
  const others = await findOthers(client, trusted, wanted, call).catch(() => undefined);
  if (!others) return { ...own, isComplete: own.isComplete && install !== undefined };
  const rank = (server: ObservedServer): number =>
    2 * RANKS.indexOf(server.state) + Number(servesOnlyItself(server));
  return {
    ...others,
    servers: [...servers, ...others.servers].sort((a, b) => rank(a) - rank(b)),
    isComplete: own.isComplete && others.isComplete,
  };
}

/** The servers that run and whose word counts in `namespace`, or for the cluster as a whole. */
export function serversFor(
  { servers }: ServerSearch,
  namespace: string | undefined,
): ObservedServer[] {
  const shared = servers.filter((server) => !servesOnlyItself(server));
  const pool = namespace === undefined && shared.length > 0 ? shared : servers;
  const live = pool.filter((server) => server.state !== 'absent' && covers(server, namespace));
  return namespace === undefined && live[0]?.namespaces ? live : live.slice(0, 1);
}

export function reaperFor(
  search: ServerSearch,
  namespace: string | undefined,
): Pick<ReaperStatus, 'state' | 'server'> {
  const [server] = serversFor(search, namespace);
  const mayCover = search.servers.some(
    ({ state, isUnmatched }) => state !== 'absent' && isUnmatched,
  );
  return {
    state: server?.state ?? (search.isComplete && !mayCover ? 'absent' : 'unknown'),
    server,
  };
}
