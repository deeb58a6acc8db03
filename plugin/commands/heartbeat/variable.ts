import type { Environment } from '../../../shared/kube/config/connection.js';
import { keyOf } from '../../../shared/kube/objects.js';
import type { Lease } from '../../../shared/lease/lease.js';
import { LeaseError } from '../../../shared/store/errors.js';

/** `heartbeat` tells CMD which Lease is its own, as NAMESPACE/NAME/UID. */
const HEARTBEAT_VARIABLE = 'KUBECTL_LEASE_HEARTBEAT';

export function heartbeatVariable(lease: Lease): Environment {
  return { [HEARTBEAT_VARIABLE]: `${keyOf(lease)}/${lease.metadata.uid}` };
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
