// A real mutating webhook for the test's namespace, standing in for a cluster's admission policy.

import { once } from 'node:events';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { until } from '../../scripts/control-plane/until.js';
import { blankLease, type Lease } from '../../shared/lease/lease.js';
import { Client } from '../../shared/store/client.js';
import { afterTest } from './cleanup.js';
import { sandbox } from './sandbox.js';

const CONFIGURATIONS = '/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations';

/** Changes the object in place. */
export type Mutation = (object: Lease) => unknown;

/** Set `mutate` at any time. It sees each creation and update of a Lease, a pod or the Namespace. */
export async function startPolicy(mutate?: Mutation) {
  const { cluster, namespace } = sandbox();
  const policy = { mutate, reviews: 0 };
  const identity = { cert: cluster.read('serving.crt'), key: cluster.read('serving.key') };
  const server = createServer(identity, async (incoming, outgoing) => {
    const review = (await json(incoming)) as { request: { uid: string; object: Lease } };
    const { uid, object } = review.request;
    policy.reviews++;
    policy.mutate?.(object);
    const patch = (['metadata', 'spec'] as const).map((field) => ({
      op: 'add',
      path: `/${field}`,
      value: object[field] ?? {},
    }));
    const encoded = Buffer.from(JSON.stringify(patch)).toString('base64');
    const response = { uid, allowed: true, patchType: 'JSONPatch', patch: encoded };
    outgoing.setHeader('content-type', 'application/json');
    outgoing.end(JSON.stringify({ ...review, request: undefined, response }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const webhook = {
    name: 'policy.example.com',
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': namespace } },
    clientConfig: {
      url: `https://127.0.0.1:${(server.address() as AddressInfo).port}`,
      caBundle: btoa(cluster.read('ca.crt')),
    },
    rules: [
      {
        operations: ['CREATE', 'UPDATE'],
        apiGroups: ['coordination.k8s.io', ''],
        apiVersions: ['v1'],
        resources: ['leases', 'pods', 'namespaces'],
      },
    ],
  };
  const body = { metadata: { name: namespace }, webhooks: [webhook] };
  await cluster.client.send({ method: 'POST', path: CONFIGURATIONS, body });
  afterTest(async () => {
    await cluster.client.send({ method: 'DELETE', path: `${CONFIGURATIONS}/${namespace}` });
    server.close().closeAllConnections();
  });
  const dryRun = new Client(cluster.client.transport, true).leases(namespace);
  await until(async () => (await dryRun.save(blankLease(namespace, 'probe'))) && policy.reviews, {
    what: 'the API server to call the policy',
  });
  return policy;
}

export const capTtl =
  (seconds: number): Mutation =>
  ({ spec }) =>
    (spec?.leaseDurationSeconds ?? 0) > seconds &&
    Object.assign(spec!, { leaseDurationSeconds: seconds });

/** Removes a label or an annotation of ours. */
export const strip =
  (key: string): Mutation =>
  ({ metadata }) => {
    for (const marks of [metadata.labels, metadata.annotations])
      delete marks?.[`kubectl-lease.io/${key}`];
  };
