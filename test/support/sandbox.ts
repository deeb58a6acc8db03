import { randomBytes } from 'node:crypto';
import type { Cluster, User } from '../../scripts/control-plane/cluster.js';
import { scratchDirectory } from '../../scripts/control-plane/lifeline.js';
import { until } from '../../scripts/control-plane/until.js';
import { afterTest, isInTest } from './cleanup.js';
import { cluster } from './planes.js';

export interface SandboxOptions {
  /** The current context of the kubeconfig. The default is alice: admin skips RBAC and fairness. */
  user?: User;
  labels?: Record<string, string>;
  /** The users who get the built-in `edit` role. The default is alice and bob. */
  editors?: string[];
}

const RBAC = 'rbac.authorization.k8s.io';

/** A new namespace, and a kubeconfig whose contexts (admin, alice, bob) all default to it. */
export async function createSandbox(options: SandboxOptions = {}, where: Cluster = cluster()) {
  const { user = 'alice', labels, editors = ['alice', 'bob'] } = options;
  const { client } = where;
  const namespace = `test-${randomBytes(4).toString('hex')}`;
  await client.namespaces().save({ metadata: { name: namespace, labels } });
  await client.send({
    method: 'POST',
    path: `/apis/${RBAC}/v1/namespaces/${namespace}/rolebindings`,
    body: {
      metadata: { name: 'editors' },
      roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: 'edit' },
      subjects: editors.map((name) => ({ apiGroup: RBAC, kind: 'User', name })),
    },
  });
  const account = `/api/v1/namespaces/${namespace}/serviceaccounts/default`;
  const quickly = { intervalMs: 10 };
  await until(() => client.send({ method: 'GET', path: account }), quickly);
  for (const editor of editors) {
    await until(() => where.allows(editor, { verb: 'get', resource: 'pods', namespace }), quickly);
  }
  // To the brake, the clients that tests kill as they end would be a mass expiry.
  if (isInTest() && where.directory === process.env.KUBECTL_LEASE_TEST_PLANE)
    afterTest(() => client.send({ method: 'DELETE', path: client.leases(namespace).path() }));
  return { cluster: where, namespace, kubeconfig: where.writeKubeconfig({ user, namespace }) };
}

let current: Awaited<ReturnType<typeof createSandbox>> | undefined;

/** Makes a new sandbox the one that commands and objects go to. */
export async function enterSandbox(options?: SandboxOptions, where?: Cluster) {
  return (current = await createSandbox(options, where));
}

/** Gives each test in the enclosing `describe` a sandbox. */
export function useNamespace(options?: SandboxOptions) {
  beforeEach('make a namespace', () => enterSandbox(options));
}

export function sandbox() {
  if (!current) throw new Error('call useNamespace() in the describe block');
  return current;
}

export const namespace = () => sandbox().namespace;

/** A directory that is removed after the test. */
export function tempDirectory() {
  const { path, remove } = scratchDirectory('test');
  afterTest(remove);
  return path;
}
