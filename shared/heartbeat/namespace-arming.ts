// What a client does to a Namespace: make it, arm it, and keep it.

import { isDeepStrictEqual } from 'node:util';
import { hasStatus, isConflict, isUnknownOutcome } from '../kube/errors.js';
import type { Call } from '../kube/http/transport.js';
import type { Namespace, RoleBinding } from '../kube/kinds.js';
import type { KubeObject } from '../kube/objects.js';
import { retry, unlessForbidden } from '../kube/retry.js';
import { isAllowed, type Permission } from '../kube/reviews.js';
import { Wait } from '../kube/wait.js';
import {
  ARMED_BY_ANNOTATION,
  ARMED_LABEL,
  DELETE_NAMESPACE_ROLE,
  LEADER_LEASE,
  MANAGED_BY_LABEL,
  REAP_LABEL,
} from '../lease/labels.js';
import type { Lease } from '../lease/lease.js';
import { PRODUCT } from '../product.js';
import { consentIn } from '../reaping/consent.js';
import { Client } from '../store/client.js';
import { LeaseError, Refusal } from '../store/errors.js';
import { alteredError } from '../store/intact.js';
import type { Install } from '../store/servers.js';
import { retryConflicts } from '../store/update.js';
import { createOrRenew, type Renewal } from './create-or-renew.js';
import { whileRenewing } from './loop.js';
import {
  ARMING,
  isArmed,
  isKeptNamespace,
  keptNote,
  namespaceUidOf,
  wasArmed,
  whyProtected,
} from './rules/namespace.js';
import { decideHeartbeat, type HeartbeatSpec } from './rules/renewal.js';

const POLL_MS = 500;
/** Arming starts again each time the Namespace is deleted under it. */
const MAX_ATTEMPTS = 3;
const RBAC = 'rbac.authorization.k8s.io';
export const ROLE_BINDING = {
  apiVersion: `${RBAC}/v1`,
  kind: 'RoleBinding',
  plural: 'rolebindings',
};

export interface Arming {
  readonly spec: HeartbeatSpec;
  /** The server's account. Undefined if no server that deletes Namespaces can be seen. */
  readonly install: Install | undefined;
  readonly onWait: (text: string) => void;
}

/** Undefined once there is none of this name. One that is terminating is waited for. */
export async function findSettled(
  client: Client,
  { spec, onWait }: Arming,
  signal?: AbortSignal,
): Promise<KubeObject | undefined> {
  const namespaces = client.resource<Namespace>(
    { ...client.namespaces().type, metadataOnly: false },
    undefined,
  );
  let said: string | undefined;
  const settled = await new Wait(client, { waitMs: Infinity, signal }).until(async (_, call) => {
    const found = await namespaces.find(spec.namespace, call);
    if (!found?.metadata.deletionTimestamp) return { found };
    if (client.dryRun) return { found: undefined };
    const causes = (found.status?.conditions ?? []).filter(({ status }) => status === 'True');
    const text = [
      `namespace ${spec.namespace} is terminating`,
      ...causes.map(({ message }) => message),
    ].join('. ');
    if (text !== said) onWait((said = text));
    return POLL_MS;
  });
  return settled?.found;
}

/** Refuses unless `found`, or a new Namespace, may be armed. Returns false if it is kept. */
export async function checkArmable(
  client: Client,
  { spec, install }: Arming,
  found: KubeObject | undefined,
): Promise<boolean> {
  const { namespace: name, force } = spec;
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
    ...(found ? [] : [{ verb: 'create', resource: 'leases', group: 'coordination.k8s.io' }]),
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
async function bindServer(client: Client, namespace: string, install: Install): Promise<void> {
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
function mark(client: Client, { spec }: Arming, lease: Lease): Promise<KubeObject> {
  const uid = namespaceUidOf(lease);
  return retryConflicts(client.clock, async () => {
    const found = await client.namespaces().get(spec.namespace);
    const { metadata } = found;
    const isKept = isKeptNamespace(metadata);
    if (metadata.uid !== uid || (isKept && (!spec.force || whyProtected(metadata, false))))
      return found;
    const labels = {
      ...spec.labels,
      [ARMED_LABEL]: uid,
      ...(consentIn(metadata.labels) === 'none' && { [REAP_LABEL]: null }),
    };
    const annotations = { [ARMED_BY_ANNOTATION]: `${uid} ${lease.metadata.resourceVersion}` };
    const { resourceVersion } = metadata;
    return client
      .namespaces()
      .patch(spec.namespace, { metadata: { resourceVersion, labels, annotations } });
  });
}

async function armOnce(client: Client, arming: Arming, call: Call): Promise<Renewal> {
  const { spec, install } = arming;
  const found = await findSettled(client, arming, call.signal);
  const arms = await checkArmable(client, arming, found);
  const labels = { ...spec.labels, [ARMED_LABEL]: ARMING };
  const namespace =
    found ?? (await client.namespaces().save({ metadata: { name: spec.namespace, labels } }));
  const own = { ...spec, namespaceUid: namespace.metadata.uid };
  const decision = decideHeartbeat(own, undefined, undefined, client.now());
  // A dry run has made no Namespace to write in.
  if (!found && client.dryRun && decision.kind === 'write')
    return { lease: decision.lease, sentMs: client.clock.monotonicMs(), created: true, namespace };
  const first = await createOrRenew(client, own, call);
  if (!arms) return { ...first, namespace };
  return whileRenewing(client, first.lease, async () => {
    if (install) await bindServer(client, spec.namespace, install);
    const marked = await mark(client, arming, first.lease);
    if (marked.metadata.uid === own.namespaceUid && !marked.metadata.deletionTimestamp)
      return { ...first, created: !found, namespace: marked };
    throw new LeaseError(
      'LOST',
      `namespace ${spec.namespace} was deleted while it was being armed`,
    );
  });
}

/** Makes the Namespace if it is missing, writes its Lease, and arms it unless it is kept. */
export function armNamespace(client: Client, arming: Arming, call: Call): Promise<Renewal> {
  const isRace = (error: unknown): boolean =>
    error instanceof LeaseError ||
    hasStatus(error, 404, 409) ||
    isUnknownOutcome(error) ||
    (hasStatus(error, 403) && error.message.includes('being terminated'));
  return retry(client.clock, () => armOnce(client, arming, call), {
    signal: call.signal,
    maxAttempts: MAX_ATTEMPTS,
    isFinal: (error) => !isRace(error),
  });
}

/** It changes the Namespace itself, so no deletion that was judged earlier can succeed afterwards. */
export async function keepNamespace(client: Client, name: string): Promise<KubeObject> {
  const kept = await retryConflicts(client.clock, async () => {
    const found = await client.namespaces().find(name);
    if (!found || found.metadata.deletionTimestamp)
      throw new LeaseError(
        'LOST',
        `namespace ${name} ${found ? 'is already terminating' : 'does not exist'}`,
      );
    const { metadata } = found;
    // Its label also speaks for its pods, so one that was never armed is left as it is.
    if (!wasArmed(metadata))
      throw new Refusal(`namespace ${name} was never armed, so no Lease deletes it`);
    const labels = {
      [ARMED_LABEL]: null,
      ...(consentIn(metadata.labels) !== 'none' && { [REAP_LABEL]: 'false' }),
    };
    const annotations = { [ARMED_BY_ANNOTATION]: keptNote(metadata) };
    const { resourceVersion } = metadata;
    return client.namespaces().patch(name, { metadata: { resourceVersion, labels, annotations } });
  });
  if (isArmed(kept.metadata)) throw alteredError('namespace', kept, 'as armed');
  // The server needs its right no longer, but could not use it either.
  const binding = { metadata: { name: DELETE_NAMESPACE_ROLE } };
  await client
    .resource(ROLE_BINDING, name)
    .delete(binding)
    .catch(() => undefined);
  return kept;
}
