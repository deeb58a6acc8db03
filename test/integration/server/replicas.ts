// Servers that a test starts for itself, on a control plane of its own.

import { request } from 'node:https';
import { text } from 'node:stream/consumers';
import { CERTIFICATE_SECRET } from '../../../shared/lease/labels.js';
import { PRODUCT } from '../../../shared/product.js';
import {
  afterTest,
  applyManifests,
  cluster,
  FaultProxy,
  startServer,
  until,
  useOwnPlane,
  type Endpoint,
  type Replica,
  type Seen,
} from '../../support/index.js';

export function logsOf({ daemon }: Replica, message?: string): Record<string, unknown>[] {
  const lines = daemon.log().split('\n').slice(0, -1);
  return lines.map((line) => JSON.parse(line)).filter(({ msg }) => !message || msg === message);
}

export function untilLogged(replica: Replica, message: string, count = 1) {
  return replica.daemon.until(`"${message}"`, () => logsOf(replica, message).length >= count);
}

/** The sum of every series that starts with `prefix`. */
export async function metric({ metricsUrl }: Replica, prefix: string) {
  const page = await (await fetch(`${metricsUrl}/metrics`)).text();
  const full = prefix.startsWith('process_') ? prefix : `kubectl_lease_${prefix}`;
  const lines = page.split('\n').filter((line) => line.startsWith(full));
  return lines.reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
}

export async function certificateSecret() {
  const { data = {} } = await cluster().client.secrets(PRODUCT).get(CERTIFICATE_SECRET);
  return Object.fromEntries(Object.entries(data).map(([key, value]) => [key, atob(value)]));
}

export function reviewOf(namespace: string, metadata: object, more: object = {}) {
  const object = { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', metadata };
  const request = { uid: 'u', operation: 'CREATE', namespace, object, ...more };
  return JSON.stringify({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', request });
}

interface Reply {
  status?: number;
  connection?: string;
  keepAlive?: unknown;
  body: string;
}

/** Posts to the webhook as the API server would. With `end: false` the body is never finished. */
export function post(
  { host, port }: Endpoint,
  ca: string,
  body: string | Buffer,
  { end = true, ...options }: Record<string, unknown> = {},
) {
  const target = { host, port, ca, servername: `${PRODUCT}.${PRODUCT}.svc`, agent: false };
  return new Promise<Reply>((resolve, reject) => {
    const outgoing = request({ ...target, method: 'POST', path: '/mutate', ...options });
    outgoing.on('error', reject).on('response', (reply) => {
      const { statusCode: status, headers } = reply;
      text(reply)
        .then(
          (body) =>
            resolve({
              status,
              connection: headers.connection,
              keepAlive: headers['keep-alive'],
              body,
            }),
          reject,
        )
        .finally(() => end || outgoing.destroy());
    });
    if (end) outgoing.end(body);
    else outgoing.write(body);
  });
}

export interface Launch {
  flags?: string[];
  /** Behind the Service. Otherwise it gets no admission requests. */
  serving?: boolean;
  proxy?: FaultProxy;
}

/** A control plane with the manifests applied. Each test launches the servers that it needs. */
export function useReplicas() {
  const own = useOwnPlane();
  let endpoint: Endpoint;
  let token: string;
  before('apply the manifests', async () => {
    endpoint = await applyManifests(own.plane);
    token = await own.plane.serviceAccountToken(PRODUCT, PRODUCT);
  });

  async function launch({ flags = [], serving, proxy }: Launch = {}) {
    const replica = await startServer(own.plane, {
      flags: ['--drain=0s', ...flags],
      endpoint: serving ? endpoint : undefined,
      kubeconfig: (proxy ?? own.plane).writeKubeconfig({ token }),
    });
    afterTest(() => {
      proxy?.heal();
      return replica.daemon.stop();
    });
    return replica;
  }

  async function launchLeader(options?: Launch) {
    const replica = await launch(options);
    await untilLogged(replica, 'became the leader');
    return replica;
  }

  /** A leader that reaches the API server through a fault proxy, with its watches open. */
  async function launchProxied(options?: Launch) {
    const proxy = await FaultProxy.start(own.plane);
    afterTest(() => proxy.close());
    const server = await launchLeader({ ...options, proxy });
    await until(() => proxy.openWatches(isPodWatch)[0] && proxy.openWatches(isLeaseWatch)[0]);
    return { server, proxy };
  }

  return { own, launch, launchLeader, launchProxied };
}

export const isPodWatch = ({ watch, path }: Seen) => watch && path === '/api/v1/pods';
export const isLeaseWatch = ({ watch, path, query }: Seen) =>
  watch && path.endsWith('/v1/leases') && query.get('labelSelector')?.includes('pod-backed');
export const isPodDelete = ({ method, path }: Seen) => method === 'DELETE' && /\/pods\//.test(path);
