// Names and defaults that are stored in clusters. Every later release must read them.

import { KEY_PREFIX } from '../product.js';

/** On each Lease that we create: what it is. See kind.ts. */
export const KIND_LABEL = `${KEY_PREFIX}kind`;
export const POD_BACKED_LABEL = `${KEY_PREFIX}pod-backed`;
export const REAP_LABEL = `${KEY_PREFIX}reap`;
export const GC_LABEL = `${KEY_PREFIX}gc`;
/** On tickets and extra slots: the lock that they belong to. */
export const LOCK_LABEL = `${KEY_PREFIX}lock`;
export const TICKET_LABEL = `${KEY_PREFIX}ticket`;
/** On a ticket: its arrival, or 0 until its first renewal, so that those behind it can be left unread. */
export const RANK_LABEL = `${KEY_PREFIX}rank`;
/** On the ticket of a waiter that goes next. */
export const NEXT_LABEL = `${KEY_PREFIX}next`;
/** On each slot of a lock that has a key: the lock that was named with that key. */
export const KEY_OF_LABEL = `${KEY_PREFIX}key-of`;
/** On a Lease that owns other objects, so that deleting it deletes them. */
export const OWNER_LABEL = `${KEY_PREFIX}owns-objects`;
/** On such a Lease: the kinds of its dependents, with commas between. */
export const KINDS_ANNOTATION = `${KEY_PREFIX}dependent-kinds`;
/** On a Lease: the names of the objects that go when it expires. See dependent-names.ts. */
export const DEPENDENTS_ANNOTATION = `${KEY_PREFIX}dependents`;
/** On a Namespace that goes with its Lease: its own UID, so that a copy of it is not armed. */
export const ARMED_LABEL = `${KEY_PREFIX}armed`;
/** On a pod or a Namespace that is or was armed: see note.ts. */
export const ARMED_BY_ANNOTATION = `${KEY_PREFIX}armed-by`;
/** The keep marks that --force overruled: a pod's or a Namespace's own, or on a Lease those of its objects. */
export const OVERRULED_ANNOTATION = `${KEY_PREFIX}overruled`;
/** On a Namespace's Lease: `keep` was run. It outlasts a `kubectl replace` of the Namespace. */
export const KEPT_ANNOTATION = `${KEY_PREFIX}kept`;
/** On a Namespace's Lease: the UID of that Namespace. */
export const NAMESPACE_UID_LABEL = `${KEY_PREFIX}namespace-uid`;
/** On a team's preview, and on its roles and bindings: the team's prefix, less the dash. */
export const TEAM_LABEL = `${KEY_PREFIX}team`;
/** On the ClusterRoleBinding of a team's members: the team's own namespace. */
export const TEAM_NAMESPACE_ANNOTATION = `${KEY_PREFIX}team-namespace`;
export const MANAGED_BY_LABEL = 'app.kubernetes.io/managed-by';

export const REASON_ANNOTATION = `${KEY_PREFIX}reason`;
export const SLOTS_ANNOTATION = `${KEY_PREFIX}slots`;
export const UNTIMED_ANNOTATION = `${KEY_PREFIX}untimed`;
/** Beside that note: the fields of the spec that the Lease's own program leaves in a free Lease. */
export const FREE_FIELDS_ANNOTATION = `${KEY_PREFIX}free-fields`;
export const ARRIVAL_ANNOTATION = `${KEY_PREFIX}arrival`;
export const KEY_ANNOTATION = `${KEY_PREFIX}key`;
export const ONCE_ANNOTATION = `${KEY_PREFIX}once`;
export const EARLIER_ONCE_ANNOTATION = `${KEY_PREFIX}once-earlier`;
/** The processes under which a holder that has no name of its own acquired the lock. */
export const JOB_ANNOTATION = `${KEY_PREFIX}job`;
export const HISTORY_ANNOTATION = `${KEY_PREFIX}history`;
export const STEPS_ANNOTATION = `${KEY_PREFIX}steps`;
/** On a Lease of ours that was not made as a lock, once it has been taken as one. */
export const USED_AS_LOCK_ANNOTATION = `${KEY_PREFIX}used-as-lock`;
export const EXCLUSIVE_ANNOTATION = `${KEY_PREFIX}exclusive`;
/** The heartbeats that are running on a Lease: see clients.ts. */
export const CLIENTS_ANNOTATION = `${KEY_PREFIX}clients`;
/** What that holds after the last of them has ended cleanly, until the next write. */
export const NO_CLIENTS = '{}';
/** Who else has a say in a heartbeat's `--rm`: see claims.ts. */
export const CLAIMS_ANNOTATION = `${KEY_PREFIX}claims`;
/** On the leader's Lease: see `ReaperReport`. */
export const REPORT_ANNOTATION = `${KEY_PREFIX}report`;

/** On the ClusterRole DELETE_NAMESPACE_ROLE: where the server runs, and its service account. */
export const SERVER_NAMESPACE_ANNOTATION = `${KEY_PREFIX}server-namespace`;
export const SERVER_ACCOUNT_ANNOTATION = `${KEY_PREFIX}server-account`;

export const NODE_LEASE_NAMESPACE = 'kube-node-lease';
/** The cluster's own Leases live here: they are never stamped, and changing one needs force. */
export const SYSTEM_NAMESPACES: readonly string[] = ['kube-system', NODE_LEASE_NAMESPACE];

/** The Lease, in the server's namespace, that elects the reaper. */
export const LEADER_LEASE = 'kubectl-lease-reaper';
/** The Lease, inside an armed Namespace, that keeps the Namespace alive. */
export const NAMESPACE_LEASE = 'kubectl-lease-namespace';
/** The Lease that pauses deletion in its own namespace. */
export const PAUSE_LEASE = 'kubectl-lease-pause';
/** The Lease, in the server's namespace, that pauses deletion everywhere. */
export const PAUSE_ALL_LEASE = 'kubectl-lease-pause-all';
/** The install's ClusterRole for deleting an armed Namespace, and its RoleBinding inside each. */
export const DELETE_NAMESPACE_ROLE = 'kubectl-lease-delete-namespace';
/** The reasons of Events. All but the first are the server's. */
export const EVENT_REASONS = {
  deleted: 'Deleted',
  reaped: 'Reaped',
  collected: 'Collected',
  soon: 'ReapSoon',
  dryRun: 'ReapDryRun',
  held: 'ReapHeld',
  waiting: 'ReapWaiting',
  refused: 'ReapRefused',
} as const;
/** The leader's reason, when it deletes nothing. */
export const DRY_RUN_REASON = 'dry run';
/** `doctor` creates a Lease of this name, as a dry run, to see whether the webhook answers. */
export const PROBE_LEASE = 'kubectl-lease-doctor';
/** The Secret, in the server's namespace, that holds the webhook's certificates. */
export const CERTIFICATE_SECRET = 'kubectl-lease-tls';

export const DEFAULT_MISSING_LEASE_GRACE_MS = 600_000;
/** Also how long a pod-backed Lease with no duration lasts, which suits KubeSphere's Leases. */
export const DEFAULT_TTL_SECONDS = 60;
