// What the silence of its own Lease would get deleted, as the cluster stands.

import {
  consents,
  isArmed,
  isProtected,
  isTerminating,
  labelOf,
  NAMESPACE_LEASE,
  ownerOf,
  ownsObjects,
} from '../objects.js';
import type { World } from '../world.js';

export interface Target {
  /** Of what would be deleted. */
  key: string;
  leaseKey: string;
  lease;
}

export function targetsIn({ server }: World): Target[] {
  return server.all('leases').flatMap((lease) => {
    const { name, namespace } = lease.metadata;
    const home = server.get('namespaces', namespace, '');
    const leaseKey = `leases/${namespace}/${name}`;
    if (labelOf(home, 'reap') === 'never' || isTerminating(home)) return [];
    if (ownsObjects(lease)) return { key: leaseKey, leaseKey, lease };
    if (name === NAMESPACE_LEASE) {
      const isOwn = labelOf(lease, 'namespace-uid') === home.metadata.uid;
      const goes = isOwn && isArmed(home) && !isProtected(home);
      return goes ? { key: `namespaces//${namespace}`, leaseKey, lease } : [];
    }
    const pod = server.get('pods', name, namespace);
    const isOwn = pod && ownerOf(lease) === pod.metadata.uid;
    const goes = isOwn && consents(pod, labelOf(home, 'reap'));
    return goes ? { key: `pods/${namespace}/${name}`, leaseKey, lease } : [];
  });
}

/** The Leases that pause deletion in a namespace, each as its namespace and name. */
export const pausesOf = (namespace: string) => [
  [namespace, 'kubectl-lease-pause'],
  ['kubectl-lease', 'kubectl-lease-pause-all'],
];
