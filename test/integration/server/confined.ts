// A server in a namespace of its own, with the Roles that the operations page lists and no more.

import type { ControlPlane } from '../../../scripts/control-plane/control-plane.js';
import { afterTest, createSandbox, startServer, until } from '../../support/index.js';

const RBAC = 'rbac.authorization.k8s.io';
const rule = (group: string, resources: string, verbs: string) => ({
  apiGroups: [group],
  resources: resources.split(' '),
  verbs: verbs.split(' '),
});
const OWN = [rule('coordination.k8s.io', 'leases', 'get list watch create update')];
export const READING = [
  rule('coordination.k8s.io', 'leases', 'get list watch update delete'),
  rule('', 'pods', 'get list watch'),
  rule('', 'pods/eviction events', 'create'),
  rule('', 'namespaces', 'get'),
];
const REAPING = [...READING, rule('', 'pods', 'delete')];

export async function confine(plane: ControlPlane, namespaces: string[]) {
  const { namespace: home } = await createSandbox({ editors: [] });
  async function grant(namespace: string, rules = REAPING) {
    const path = `/apis/${RBAC}/v1/namespaces/${namespace}`;
    const metadata = { name: 'reaper' };
    const roleRef = { apiGroup: RBAC, kind: 'Role', name: 'reaper' };
    const subjects = [{ kind: 'ServiceAccount', name: 'default', namespace: home }];
    const post = (plural: string, body: object) =>
      plane.client.send({ method: 'POST', path: `${path}/${plural}`, body });
    await post('roles', { metadata, rules });
    await post('rolebindings', { metadata, roleRef, subjects });
    const need = { verb: 'list', group: 'coordination.k8s.io', resource: 'leases', namespace };
    await until(() => plane.allows(`system:serviceaccount:${home}:default`, need));
  }
  await Promise.all([grant(home, OWN), ...namespaces.map((namespace) => grant(namespace))]);
  const kubeconfig = await plane.serviceAccountKubeconfig(home, 'default');

  async function launch(...more: string[]) {
    const flags = [`--namespace=${home}`, `--namespaces=${namespaces}`, '--no-webhook', ...more];
    const replica = await startServer(plane, { kubeconfig, flags });
    afterTest(() => replica.daemon.stop());
    return replica;
  }
  return { home, grant, launch };
}
