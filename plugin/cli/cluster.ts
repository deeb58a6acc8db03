import { resolveConnection } from '../../shared/kube/config/context.js';
import { Transport } from '../../shared/kube/http/transport.js';
import { Client } from '../../shared/store/client.js';
import { checkNamespace } from '../../shared/text/names.js';
import type { Invocation } from './command.js';

export interface Cluster {
  readonly client: Client;
  readonly namespace: string;
}

/** Reads the kubeconfig. Nothing is sent until the first request. */
export function openCluster({
  flags,
  env,
  streams,
}: Omit<Invocation, 'args' | 'command'>): Cluster {
  const connection = resolveConnection(flags, env);
  const timeoutMs = flags['request-timeout'];
  const warned = new Set<string>();
  const transport = new Transport(connection, {
    timeoutMs: timeoutMs === 0 ? Infinity : timeoutMs,
    // As in kubectl, each warning is shown once.
    onWarning(text) {
      if (!warned.has(text)) streams.warn(text);
      warned.add(text);
    },
    trace: flags.v ? (line) => streams.note(line) : undefined,
  });
  const dryRun = 'dry-run' in flags && flags['dry-run'] === true;
  return { client: new Client(transport, dryRun), namespace: checkNamespace(connection.namespace) };
}
