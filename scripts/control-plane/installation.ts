// The shipped manifests on a local control plane. There is no kubelet to run the Deployment, so
// the built server runs as a local process, under the shipped service account.

import { randomUUID } from 'node:crypto';
import { resolveConnection } from '../../shared/kube/config/context.js';
import { Transport } from '../../shared/kube/http/transport.js';
import { POD_BACKED_LABEL } from '../../shared/lease/labels.js';
import { blankLease } from '../../shared/lease/lease.js';
import { PRODUCT } from '../../shared/product.js';
import { Client } from '../../shared/store/client.js';
import { isFenced } from '../../shared/store/fence.js';
import type { Cluster } from './cluster.js';
import type { ControlPlane } from './control-plane.js';
import type { Daemon } from './daemon.js';
import { isolatedEnvironment } from './environment.js';
import { canBind, freePort, LOOPBACK } from './ports.js';
import { projectPath } from './project.js';
import { until } from './until.js';

const SERVICE_PORT = 10250;

export interface Endpoint {
  readonly host: string;
  readonly port: number;
}

export interface ServerOptions {
  /** The server's bundle. The default is this checkout's. */
  readonly program?: string | undefined;
  readonly flags?: readonly string[];
  readonly env?: NodeJS.ProcessEnv;
  /** The default holds a token of the shipped service account. */
  readonly kubeconfig?: string;
  /** Whether to wait for /readyz. The default is true. */
  readonly ready?: boolean;
}

export interface Replica extends Endpoint {
  /** Its POD_NAME. */
  readonly name: string;
  readonly daemon: Daemon;
  readonly metricsUrl: string;
}

/** Applies manifests/, and returns where the API server will send admission requests. */
export async function applyManifests(
  cluster: Cluster,
  manifests = projectPath('manifests'),
): Promise<Endpoint> {
  const applied = await cluster.kubectl(['apply', '--kustomize', manifests]);
  const account = `system:serviceaccount:${PRODUCT}:${PRODUCT}`;
  await until(
    async () =>
      (await cluster.allows(account, { verb: 'delete', resource: 'pods' })) &&
      (await cluster.allows(account, { verb: 'create', resource: 'secrets', namespace: PRODUCT })),
  );
  if (applied.includes('validatingadmissionpolicy')) await untilFenced(cluster);
  const { spec } = await cluster.client.json<{ spec: { clusterIP: string } }>({
    method: 'GET',
    path: `/api/v1/namespaces/${PRODUCT}/services/${PRODUCT}`,
  });
  if (await canBind(spec.clusterIP, SERVICE_PORT)) {
    return { host: spec.clusterIP, port: SERVICE_PORT };
  }
  // macOS has only 127.0.0.1 on its loopback interface.
  const endpoint = { host: LOOPBACK, port: await freePort() };
  await routeWebhookTo(cluster, endpoint);
  return endpoint;
}

/** The API server takes up to a second to notice a new policy. */
export async function untilFenced(
  cluster: Cluster,
  namespace = PRODUCT,
  account = PRODUCT,
): Promise<void> {
  const kubeconfig = await cluster.serviceAccountKubeconfig(namespace, account);
  const client = new Client(new Transport(resolveConnection({ kubeconfig }, {})));
  try {
    await until(() => isFenced(client, namespace), { what: 'the policy to fence the server' });
  } finally {
    client.transport.close();
  }
}

/** Sends admission requests to a URL in place of the Service. */
async function routeWebhookTo(cluster: Cluster, { host, port }: Endpoint): Promise<void> {
  const configurations = cluster.client.webhookConfigurations();
  const { webhooks = [] } = await configurations.get(PRODUCT);
  const clientConfig = { service: null, url: `https://${host}:${port}/mutate` };
  await configurations.patch(PRODUCT, {
    webhooks: webhooks.map(({ name }) => ({ name, clientConfig })),
  });
}

/** Starts a replica. With no `endpoint` it takes a spare port, and gets no admission requests. */
export async function startServer(
  plane: ControlPlane,
  options: ServerOptions & { readonly endpoint?: Endpoint } = {},
): Promise<Replica> {
  const { host, port } = options.endpoint ?? { host: LOOPBACK, port: await freePort() };
  const metricsPort = await freePort();
  const name = `server-${metricsPort}`;
  const args = [
    options.program ?? projectPath('dist/webhook.cjs'),
    `--kubeconfig=${options.kubeconfig ?? (await plane.serviceAccountKubeconfig(PRODUCT, PRODUCT))}`,
    `--host=${host}`,
    `--port=${port}`,
    `--metrics-port=${metricsPort}`,
    ...(options.flags ?? []),
  ];
  const env = { ...isolatedEnvironment(), POD_NAME: name, ...options.env };
  const daemon = plane.spawn(name, args, process.execPath, env);
  const metricsUrl = `http://${host}:${metricsPort}`;
  if (options.ready ?? true) {
    await daemon.until('the server to be ready', async () => {
      const reply = await fetch(`${metricsUrl}/readyz`, { signal: AbortSignal.timeout(5000) });
      await reply.text();
      return reply.ok;
    });
  }
  return { name, daemon, host, port, metricsUrl };
}

/** The API server takes a moment to notice a new caBundle, and ignores the webhook till then. */
export async function untilStamping({ client }: Cluster): Promise<void> {
  const name = `probe-${randomUUID()}`;
  const pods = client.wholePods('default');
  await pods.save({
    metadata: { name },
    // No scheduler has this name, so the pod never starts, even where there is a node.
    spec: { schedulerName: 'none', containers: [{ name: 'probe', image: 'none' }] },
  });
  const dryLeases = new Client(client.transport, true).leases('default');
  await until(
    async () =>
      (await dryLeases.save(blankLease('default', name))).metadata.labels?.[POD_BACKED_LABEL],
    { what: 'the webhook to stamp a Lease', timeoutMs: 60_000 },
  );
  await client.send({ method: 'DELETE', path: pods.path(name) });
}

/** Applies the manifests, starts one replica behind the Service, and waits until it stamps. */
export async function install(plane: ControlPlane, options?: ServerOptions): Promise<Replica> {
  const replica = await startServer(plane, { ...options, endpoint: await applyManifests(plane) });
  await untilStamping(plane);
  return replica;
}
