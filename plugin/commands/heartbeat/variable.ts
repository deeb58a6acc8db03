import type { Environment } from '../../../shared/kube/config/connection.js';
import { keyOf } from '../../../shared/kube/objects.js';
import type { Lease } from '../../../shared/lease/lease.js';
import { LeaseError } from '../../../shared/store/errors.js';

/** `heartbeat` tells CMD which Lease is its own, as NAMESPACE/NAME/UID. */
const HEARTBEAT_VARIABLE = 'KUBECTL_LEASE_HEARTBEAT';

export function heartbeatVariable(lease: Lease): Environment {
  return { [HEARTBEAT_VARIABLE]: `${keyOf(lease)}/${lease.metadata.uid}` };
}

/** A script cleans up in this namespace, so a `run` between it and its heartbeat must not change it. */
export function namespaceVariables(namespace: string): Environment {
  return { KUBECTL_LEASE_NAMESPACE: namespace, KUBECTL_LEASE_HEARTBEAT_NAMESPACE: namespace };
}

/** A script whose own Lease has gone must not hand its objects to another client's of that name. */
export function checkNotReplaced(lease: Lease, env: Environment): void {
  const ours = env[HEARTBEAT_VARIABLE];
  if (!ours?.startsWith(`${keyOf(lease)}/`) || ours.endsWith(`/${lease.metadata.uid}`)) return;
  throw new LeaseError(
    'LOST',
    `lease ${lease.metadata.name} was replaced: it is not the one that the enclosing heartbeat began with`,
  );
}
