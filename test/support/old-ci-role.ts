// The cluster-wide role that release 0.3.0 told admins to give CI. An account that has it must still work.

import type { Cluster } from '../../scripts/control-plane/cluster.js';
import { until } from '../../scripts/control-plane/until.js';

const ROLE = `apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ci
rules:
  # For kubectl lease.
  - apiGroups: ['']
    resources: [namespaces]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    verbs: [get, create, delete]
  - apiGroups: ['']
    resources: [events]
    verbs: [list, create]
  # For Helm's own records, and for the kinds in your chart and your tests.
  - apiGroups: ['']
    resources: [secrets, configmaps, services, serviceaccounts]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [apps, batch, rbac.authorization.k8s.io]
    resources: [deployments, statefulsets, jobs, clusterroles]
    verbs: [get, list, watch, create, update, patch, delete]
`;

/** Makes the account `ci`, in the namespace `ci`. */
export async function makeOldCiAccount(cluster: Cluster) {
  await cluster.kubectl(['apply', '-f', '-'], ROLE);
  for (const line of [
    'create namespace ci',
    'create serviceaccount ci --namespace ci',
    'create clusterrolebinding ci --clusterrole ci --serviceaccount ci:ci',
  ])
    await cluster.kubectl(line.split(' '));
  const need = { verb: 'create', resource: 'namespaces' };
  await until(() => cluster.allows('system:serviceaccount:ci:ci', need));
}
