// Reads what bears on reaping in one namespace. forecast.ts judges by it, and explain.ts words that.

import type { Environment } from '../../shared/kube/config/connection.js';
import type { Labels } from '../../shared/kube/objects.js';
import { unlessForbidden } from '../../shared/kube/retry.js';
import { PAUSE_LEASE } from '../../shared/lease/labels.js';
import type { ReaperStatus } from '../../shared/reaping/forecast.js';
import type { Client } from '../../shared/store/client.js';
import { findServers, LOOKUP, reaperFor } from '../../shared/store/servers.js';
import { namedServer } from './server-flag.js';

/** Undefined if the caller may not read the Namespace. */
export async function readNamespaceLabels(
  client: Client,
  name: string,
): Promise<Labels | undefined> {
  const namespace = await client.namespaces().get(name).catch(unlessForbidden);
  return namespace && (namespace.metadata.labels ?? {});
}

/** `labels` spares reading the Namespace again. */
export async function readReaperStatus(
  client: Client,
  env: Environment,
  namespace: string,
  labels?: Labels,
): Promise<ReaperStatus> {
  const [search, pause, namespaceLabels] = await Promise.all([
    findServers(client, namedServer(env), namespace),
    client.leases(namespace).find(PAUSE_LEASE, LOOKUP).catch(unlessForbidden),
    labels ?? readNamespaceLabels(client, namespace),
  ]);
  return { namespace, namespaceLabels, pause, ...reaperFor(search, namespace) };
}
