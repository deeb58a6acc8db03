// Runs CMD with a kubeconfig that leads to the cluster through this process.

import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { startRelay, type Amend } from '../../../shared/kube/http/relay.js';
import { PRODUCT } from '../../../shared/product.js';
import type { Cluster } from '../../cli/cluster.js';
import type { Invocation } from '../../cli/command.js';
import { Child, DEFAULT_GRACE_MS } from '../../process/child.js';
import type { Interruption } from '../../process/interruption.js';

/** It holds none of the user's credentials, and is of no use once this process has ended. */
function kubeconfigFor(server: string, namespace: string): object {
  const name = PRODUCT;
  return {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name, cluster: { server } }],
    users: [{ name, user: {} }],
    contexts: [{ name, context: { cluster: name, user: name, namespace } }],
    'current-context': name,
  };
}

/** Returns CMD's exit code. */
export async function runRelayed(
  { command, env, streams }: Invocation,
  { client, namespace }: Cluster,
  amend: Amend,
  interruption: Interruption,
): Promise<number> {
  const child = new Child(streams, env);
  const relay = await startRelay(client.transport.connection, amend);
  const folder = await mkdtemp(join(tmpdir(), `${PRODUCT}-`));
  try {
    const kubeconfig = join(folder, 'config');
    await writeFile(kubeconfig, JSON.stringify(kubeconfigFor(relay.url, namespace)), {
      mode: 0o600,
    });
    const { exitCode } = await child.run({
      argv: command,
      // kubectl names a folder of its cache for the server's address, which is new each time.
      env: { ...env, KUBECONFIG: kubeconfig, KUBECACHEDIR: join(folder, 'cache') },
      graceMs: DEFAULT_GRACE_MS,
      interruption,
      lost: new AbortController().signal,
    });
    return exitCode;
  } finally {
    relay.close();
    await rm(folder, { recursive: true, force: true });
  }
}
