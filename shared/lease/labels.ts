// Names and defaults that are stored in clusters. Every later release must read them.

import { KEY_PREFIX } from '../product.js';

export const POD_BACKED_LABEL = `${KEY_PREFIX}pod-backed`;
export const REAP_LABEL = `${KEY_PREFIX}reap`;
export const GC_LABEL = `${KEY_PREFIX}gc`;
/** On tickets and extra slots: the lock that they belong to. */
export const LOCK_LABEL = `${KEY_PREFIX}lock`;
export const TICKET_LABEL = `${KEY_PREFIX}ticket`;
export const MANAGED_BY_LABEL = 'app.kubernetes.io/managed-by';

export const REASON_ANNOTATION = `${KEY_PREFIX}reason`;
export const SLOTS_ANNOTATION = `${KEY_PREFIX}slots`;
export const UNTIMED_ANNOTATION = `${KEY_PREFIX}untimed`;
export const ARRIVAL_ANNOTATION = `${KEY_PREFIX}arrival`;
export const KEY_ANNOTATION = `${KEY_PREFIX}key`;
export const ONCE_ANNOTATION = `${KEY_PREFIX}once`;
export const HISTORY_ANNOTATION = `${KEY_PREFIX}history`;
export const STEPS_ANNOTATION = `${KEY_PREFIX}steps`;
export const EXCLUSIVE_ANNOTATION = `${KEY_PREFIX}exclusive`;

/** The cluster's own Leases live here: they are never stamped, and changing one needs force. */
export const SYSTEM_NAMESPACES: readonly string[] = ['kube-system', 'kube-node-lease'];

/** The Lease, in the server's namespace, that elects the reaper. */
export const LEADER_LEASE = 'kubectl-lease-reaper';
/** The leader's reason, when it deletes nothing. */
export const DRY_RUN_REASON = 'dry run';
/** `doctor` creates a Lease of this name, as a dry run, to see whether the webhook answers. */
export const PROBE_LEASE = 'kubectl-lease-doctor';
/** The Secret, in the server's namespace, that holds the webhook's certificates. */
export const CERTIFICATE_SECRET = 'kubectl-lease-tls';

/** Also how long a pod-backed Lease with no duration lasts, which suits KubeSphere's Leases. */
export const DEFAULT_TTL_SECONDS = 60;
