// Reads what bears on reaping in one namespace. forecast.ts judges by it, and explain.ts words that.

import type { Environment } from '../../shared/kube/config/connection.js';
import type { Call } from '../../shared/kube/http/transport.js';
import { LEADER_LEASE, NAMESPACE_LEASE, PAUSE_LEASE } from '../../shared/lease/labels.js';
import type { Lease } from '../../shared/lease/lease.js';
import type { ReaperStatus } from '../../shared/reaping/forecast.js';
import type { Client } from '../../shared/store/client.js';
import { findServers, reaperFor } from '../../shared/store/servers.js';
import { mayGo, presumedFrom, readGrant, rightIn, type Grant } from './armed-namespace.js';
import { namedServer } from './server-flag.js';

interface Lookup extends Call {
  /** The Namespace itself is known to have a Lease, so no read need wait to see that. */
  readonly hasLease?: boolean;
}

/** It rejects only for a bad variable: what cannot be read is unknown. */
export async function readReaperStatus(
  client: Client,
  env: Environment,
  namespace: string,
  { hasLease, ...call }: Lookup = {},
): Promise<ReaperStatus> {
  const leases = client.leases(namespace);
  const readMore = (): Promise<[Lease | undefined, Grant]> =>
    Promise.all([
      leases.find(LEADER_LEASE, call).catch(() => undefined),
      readGrant(client, namespace, call),
    ]);
  const [search, pause, found, lease, more] = await Promise.all([
    findServers(client, namedServer(env), namespace, call),
    leases.find(PAUSE_LEASE, call).catch(() => 'unknown' as const),
    client
      .wholeNamespaces()
      .get(namespace, call)
      .catch(() => undefined),
    leases.find(NAMESPACE_LEASE, call).catch(() => undefined),
    hasLease ? readMore() : undefined,
  ]);
  const namespaceLabels = found && (found.metadata.labels ?? {});
  const status = { namespace, namespaceLabels, pause, ...reaperFor(search, namespace) };
  if (!lease) return status;
  const [leader, grant] = more ?? (await readMore());
  const object = found ?? presumedFrom(lease);
  const right = mayGo(object) ? await rightIn(client, search, namespace, grant, call) : 'unknown';
  const isServers = leader !== undefined;
  return { ...status, armed: { kind: 'namespace', object, lease, isServers, right } };
}
