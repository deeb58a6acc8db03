// The roles of an install, as far as the simulation needs them. A process with no user is an admin.

import type { World } from './world.js';

export const SERVER_NAMESPACE = 'kubectl-lease';
export const SERVER_ACCOUNT = {
  kind: 'ServiceAccount',
  name: 'kubectl-lease',
  namespace: SERVER_NAMESPACE,
};
export const SERVER_USER = `system:serviceaccount:${SERVER_NAMESPACE}:${SERVER_ACCOUNT.name}`;
export const NAMESPACE_ROLE = 'kubectl-lease-delete-namespace';
export const RBAC = '/apis/rbac.authorization.k8s.io/v1';

const READ = ['get', 'list', 'watch'];
const EVERYONE = { kind: 'Group', name: 'system:authenticated' };

function role(world: World, name: string, rules: object[], annotations?: object) {
  world.kubectl('POST', `${RBAC}/clusterroles`, { metadata: { name, annotations }, rules });
}

function bind(world: World, name: string, subject: object, namespace?: string) {
  const path = namespace ? `namespaces/${namespace}/rolebindings` : 'clusterrolebindings';
  const roleRef = { kind: 'ClusterRole', name };
  world.kubectl('POST', `${RBAC}/${path}`, { metadata: { name }, subjects: [subject], roleRef });
}

/** `isPublic`: every user may read the reaper's state. `hasAllRights`: the server is an admin. */
export function install(world: World, { isPublic = true, hasAllRights = false } = {}) {
  world.kubectl('POST', '/api/v1/namespaces', { metadata: { name: 'default' } });
  role(world, NAMESPACE_ROLE, [{ verbs: ['delete'], resources: ['namespaces'] }], {
    'kubectl-lease.io/server-namespace': SERVER_NAMESPACE,
    'kubectl-lease.io/server-account': SERVER_ACCOUNT.name,
  });
  role(world, 'edit', [
    { verbs: ['*'], resources: ['leases', 'pods', 'secrets', 'events'] },
    { verbs: READ, resources: ['namespaces'] },
  ]);
  const own = ['leases', 'pods', 'pods/eviction', 'events'];
  role(world, 'server', [
    { verbs: ['*'], resources: hasAllRights ? ['*'] : own },
    { verbs: READ, resources: ['namespaces', 'clusterroles'] },
  ]);
  bind(world, 'server', SERVER_ACCOUNT);
  if (!isPublic) return;
  const state = ['kubectl-lease-reaper', 'kubectl-lease-pause-all'];
  role(world, 'state', [{ verbs: ['get'], resources: ['leases'], resourceNames: state }]);
  bind(world, 'state', EVERYONE, SERVER_NAMESPACE);
  role(world, 'install', [
    { verbs: ['get'], resources: ['clusterroles'], resourceNames: [NAMESPACE_ROLE] },
  ]);
  bind(world, 'install', EVERYONE);
}

/** Makes the Namespace, in which the user of the same name has `edit`. */
export function addTenant(world: World, name: string) {
  world.kubectl('POST', '/api/v1/namespaces', { metadata: { name } });
  bind(world, 'edit', { kind: 'User', name }, name);
}
