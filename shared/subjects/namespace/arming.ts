// What a client does to a Namespace: check that it may be armed, and arm it.

import { isDeepStrictEqual } from 'node:util';
import type { Terms } from '../../heartbeat/rules/terms.js';
import { isConflict } from '../../kube/errors.js';
import type { Namespace, RoleBinding } from '../../kube/kinds.js';
import type { KubeObject } from '../../kube/objects.js';
import { unlessForbidden } from '../../kube/retry.js';
import { isAllowed, type Permission } from '../../kube/reviews.js';
import { Wait } from '../../kube/wait.js';
import {
  ARMED_LABEL,
  DELETE_NAMESPACE_ROLE,
  LEADER_LEASE,
  MANAGED_BY_LABEL,
  REAP_LABEL,
} from '../../lease/labels.js';
import type { Lease } from '../../lease/lease.js';
import { PRODUCT } from '../../product.js';
import { Client } from '../../store/client.js';
import { Refusal } from '../../store/errors.js';
import type { Install } from '../../store/servers.js';
import { retryConflicts } from '../../store/update.js';
import { consentIn } from '../rules/consent.js';
import { overruling } from '../rules/keep-marks.js';
import { armedNote } from '../rules/note.js';
import { isArmed, isKeptNamespace, namespaceUidOf, wasArmed, whyProtected } from './rules/mark.js';

const POLL_MS = 500;
const RBAC = 'rbac.authorization.k8s.io';
export const ROLE_BINDING = {
  apiVersion: `${RBAC}/v1`,
  kind: 'RoleBinding',
  plural: 'rolebindings',
};

/** Undefined once there is none of this name. One that is terminating is waited for. */
export async function findSettled(
  client: Client,
  name: string,
  onWait: (text: string) => void,
  signal?: AbortSignal,
): Promise<KubeObject | undefined> {
  const namespaces = client.resource<Namespace>(
    { ...client.namespaces().type, metadataOnly: false },
    undefined,
  );
  let said: string | undefined;
  const settled = await new Wait(client, { waitMs: Infinity, signal }).until(async (_, call) => {
    const found = await namespaces.find(name, call);
    if (!found?.metadata.deletionTimestamp) return { found };
    if (client.dryRun) return { found: undefined };
    const causes = (found.status?.conditions ?? []).filter(({ status }) => status === 'True');
    const text = [`namespace ${name} is terminating`, ...causes.map(({ message }) => message)].join(
      '. ',
    );
    if (text !== said) onWait((said = text));
    return POLL_MS;
  });
  return settled?.found;
}

/** Refuses unless `found`, or a new Namespace, may be armed. Returns false if it is kept. */
export async function checkArmable(
  client: Client,
  { namespace: name, force }: Terms,
  install: Install | undefined,
  found: KubeObject | undefined,
  /** A member of a team gets its rights inside once the Namespace is there. */
  isPreview: boolean,
): Promise<boolean> {
  const refuse = (why: string): Refusal => new Refusal(`namespace ${name} cannot be armed: ${why}`);
  const metadata = found?.metadata ?? { name };
  const leader = found && (await client.leases(name).find(LEADER_LEASE).catch(unlessForbidden));
  const why = whyProtected(metadata, install?.namespace === name || leader !== undefined);
  if (why) throw refuse(why);
  if (found && !force && !wasArmed(metadata))
    throw refuse(
      'it exists, and was never armed. With --force it is deleted, with all that is in it, once its Lease expires',
    );
  if (isKeptNamespace(metadata) && !force) return false;
  // The first keeps the right to label a Namespace from becoming the right to delete it.
  const rights: Permission[] = [
    { verb: 'delete', resource: 'namespaces', name },
    { verb: 'patch', resource: 'namespaces', name },
    ...(found || isPreview
      ? []
      : [{ verb: 'create', resource: 'leases', group: 'coordination.k8s.io' }]),
    ...(isArmed(metadata) || !install
      ? []
      : [{ verb: 'create', resource: 'rolebindings', group: RBAC }]),
  ];
  const answers = await Promise.all(
    rights.map((right) => isAllowed(client, { ...right, namespace: name })),
  );
  const missing = rights
    .filter((_, index) => !answers[index])
    .map(({ verb, resource }) => `${verb} ${resource}`);
  if (missing.length > 0) throw refuse(`you may not ${missing.join(', or ')}`);
  return true;
}

/** Lets the server delete this one Namespace. Kubernetes allows that only to a caller who may too. */
export async function bindServer(
  client: Client,
  namespace: string,
  install: Install,
): Promise<void> {
  const bindings = client.resource<RoleBinding>(ROLE_BINDING, namespace);
  const subjects = [
    { kind: 'ServiceAccount', name: install.account, namespace: install.namespace },
  ];
  const roleRef = { apiGroup: RBAC, kind: 'ClusterRole', name: DELETE_NAMESPACE_ROLE };
  const found = await bindings.find(DELETE_NAMESPACE_ROLE).catch(unlessForbidden);
  if (found && isDeepStrictEqual([found.subjects, found.roleRef], [subjects, roleRef])) return;
  if (found) await bindings.delete(found);
  const metadata = { name: DELETE_NAMESPACE_ROLE, labels: { [MANAGED_BY_LABEL]: PRODUCT } };
  await bindings.save({ metadata, subjects, roleRef }).catch((error: unknown) => {
    if (!isConflict(error)) throw error;
  });
}

/**
 * The mark comes last, and always changes the Namespace. So whoever read it before the Lease was
 * renewed, and meant to delete it, fails on its resourceVersion.
 */
export function mark(client: Client, terms: Terms, lease: Lease): Promise<KubeObject> {
  const uid = namespaceUidOf(lease);
  return retryConflicts(client.clock, async () => {
    const found = await client.namespaces().get(terms.namespace);
    const { metadata } = found;
    const isKept = isKeptNamespace(metadata);
    if (metadata.uid !== uid || (isKept && (!terms.force || whyProtected(metadata, false))))
      return found;
    const labels = {
      ...terms.labels,
      [ARMED_LABEL]: uid,
      ...(consentIn(metadata.labels) === 'none' && { [REAP_LABEL]: null }),
    };
    const annotations = {
      ...armedNote(metadata, lease, terms.ttlSeconds),
      ...overruling(metadata),
    };
    const { resourceVersion } = metadata;
    return client
      .namespaces()
      .patch(terms.namespace, { metadata: { resourceVersion, labels, annotations } });
  });
}
