// Reads what bears on reaping in one namespace. forecast.ts judges by it, and explain.ts words that.

import type { Environment } from '../../shared/kube/config/connection.js';
import type { Call } from '../../shared/kube/http/transport.js';
import { LEADER_LEASE, NAMESPACE_LEASE, PAUSE_LEASE } from '../../shared/lease/labels.js';
import type { ReaperStatus } from '../../shared/reaping/forecast.js';
import type { Client } from '../../shared/store/client.js';
import { findServers, reaperFor } from '../../shared/store/servers.js';
import { presumedFrom, withRights } from './armed-namespace.js';
import { namedServer } from './server-flag.js';

/** It rejects only for a bad variable: what cannot be read is unknown. */
export async function readReaperStatus(
  client: Client,
  env: Environment,
  namespace: string,
  call?: Call,
): Promise<ReaperStatus> {
  const leases = client.leases(namespace);
  const [search, pause, found, lease] = await Promise.all([
    findServers(client, namedServer(env), namespace, call),
    leases.find(PAUSE_LEASE, call).catch(() => 'unknown' as const),
    client
      .wholeNamespaces()
      .get(namespace, call)
      .catch(() => undefined),
    leases.find(NAMESPACE_LEASE, call).catch(() => undefined),
  ]);
  const namespaceLabels = found && (found.metadata.labels ?? {});
  const status = { namespace, namespaceLabels, pause, ...reaperFor(search, namespace) };
  if (!lease) return status;
  const isServers = Boolean(await leases.find(LEADER_LEASE, call).catch(() => undefined));
  const subject = {
    kind: 'namespace',
    object: found ?? presumedFrom(lease),
    lease,
    isServers,
  } as const;
  const [armed] = await withRights(client, search, [subject], call);
  return { ...status, armed };
}
