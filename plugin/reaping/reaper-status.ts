// Reads what bears on reaping in one namespace. forecast.ts judges by it, and explain.ts words that.

import type { Environment } from '../../shared/kube/config/connection.js';
import type { Call } from '../../shared/kube/http/transport.js';
import { PAUSE_LEASE } from '../../shared/lease/labels.js';
import type { ReaperStatus } from '../../shared/reaping/forecast.js';
import type { Client } from '../../shared/store/client.js';
import { findServers, reaperFor } from '../../shared/store/servers.js';
import { namedServer } from './server-flag.js';

/** It rejects only for a bad variable: what cannot be read is unknown. */
export async function readReaperStatus(
  client: Client,
  env: Environment,
  namespace: string,
  call?: Call,
): Promise<ReaperStatus> {
  const [search, pause, object] = await Promise.all([
    findServers(client, namedServer(env), namespace, call),
    client
      .leases(namespace)
      .find(PAUSE_LEASE, call)
      .catch(() => 'unknown' as const),
    client
      .namespaces()
      .get(namespace, call)
      .catch(() => undefined),
  ]);
  const namespaceLabels = object && (object.metadata.labels ?? {});
  return { namespace, namespaceLabels, pause, ...reaperFor(search, namespace) };
}
