// What a client does to a Namespace once it has written its Lease: let the server delete it, and mark it.

import { isDeepStrictEqual } from 'node:util';
import { CLEAN_UP } from '../../heartbeat/exit.js';
import type { Terms } from '../../heartbeat/rules/terms.js';
import { hasStatus, isConflict } from '../../kube/errors.js';
import type { Call } from '../../kube/http/transport.js';
import { RBAC, type ClusterRole, type RoleBinding } from '../../kube/kinds.js';
import type { KubeObject } from '../../kube/objects.js';
import { unlessForbidden } from '../../kube/retry.js';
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
import type { Install } from '../../store/servers.js';
import { retryConflicts } from '../../store/update.js';
import { consentIn } from '../rules/consent.js';
import { overruling } from '../rules/keep-marks.js';
import { armedNote } from '../rules/note.js';
import {
  isHalfArmed,
  isKeptNamespace,
  namespaceUidOf,
  wasArmed,
  whyProtected,
} from './rules/mark.js';

export const ROLE_BINDING = {
  apiVersion: `${RBAC}/v1`,
  kind: 'RoleBinding',
  plural: 'rolebindings',
};
const ROLE = { apiVersion: `${RBAC}/v1`, kind: 'Role', plural: 'roles' };
const METADATA = { name: DELETE_NAMESPACE_ROLE, labels: { [MANAGED_BY_LABEL]: PRODUCT } };

function unlessThere(error: unknown): void {
  if (!isConflict(error)) throw error;
}

function unlessGone(error: unknown): void {
  if (!hasStatus(error, 404, 409)) throw error;
}

/** The RoleBinding that lets the server delete this Namespace. */
export function findBinding(
  client: Client,
  namespace: string,
  call?: Call,
): Promise<RoleBinding | undefined> {
  return client.resource<RoleBinding>(ROLE_BINDING, namespace).find(DELETE_NAMESPACE_ROLE, call);
}

/** Kubernetes lets a caller give away only a right that it has itself. */
async function createBinding(
  client: Client,
  namespace: string,
  subjects: RoleBinding['subjects'],
): Promise<void> {
  const bind = (kind: string): Promise<unknown> => {
    const roleRef = { apiGroup: RBAC, kind, name: DELETE_NAMESPACE_ROLE };
    const bindings = client.resource<RoleBinding>(ROLE_BINDING, namespace);
    return bindings.save({ metadata: METADATA, subjects, roleRef }).catch(unlessThere);
  };
  try {
    await bind('ClusterRole');
  } catch (error) {
    if (!hasStatus(error, 403) || !error.message.includes('not currently held')) throw error;
    // As on Rancher, the caller may delete this Namespace by its name alone. So that is what it gives.
    const rules = [
      { apiGroups: [''], resources: ['namespaces'], resourceNames: [namespace], verbs: ['delete'] },
    ];
    await client
      .resource<ClusterRole>(ROLE, namespace)
      .save({ metadata: METADATA, rules })
      .catch(unlessThere);
    await bind('Role');
  }
}

/**
 * Lets the server delete this one Namespace. `keep` deletes the binding that it saw before it kept
 * the Namespace. So one that is armed again gets a new binding, which a slow `keep` cannot delete.
 * The same goes for `unbinding`, and one that was never armed. What is `known` saves the read.
 */
export async function bindServer(
  client: Client,
  { metadata }: KubeObject,
  install: Install,
  known?: { readonly binding: RoleBinding | undefined },
): Promise<void> {
  const bindings = client.resource<RoleBinding>(ROLE_BINDING, metadata.name);
  const subjects = [
    { kind: 'ServiceAccount', name: install.account, namespace: install.namespace },
  ];
  const found = known
    ? known.binding
    : await findBinding(client, metadata.name).catch(unlessForbidden);
  const isRight =
    found?.roleRef?.name === DELETE_NAMESPACE_ROLE && isDeepStrictEqual(found.subjects, subjects);
  if (isRight && wasArmed(metadata) && !isKeptNamespace(metadata)) return;
  if (found) await bindings.delete(found).catch(unlessGone);
  await createBinding(client, metadata.name, subjects);
}

/** Does `undo`, and then deletes the binding that was there before it. One that is left would pass for a lost mark. */
export async function unbinding(
  client: Client,
  namespace: string,
  undo: () => Promise<unknown>,
): Promise<void> {
  const bindings = client.resource(ROLE_BINDING, namespace);
  const found = await findBinding(client, namespace, CLEAN_UP).catch(unlessForbidden);
  await undo();
  if (found) await bindings.delete(found, CLEAN_UP).catch(unlessGone);
}

/**
 * Arms `known` unless it is kept or was replaced, and returns it as it then is. The mark comes last,
 * after `prepare`, and is written on condition that the Namespace is still as `prepare` saw it.
 */
export function mark(
  client: Client,
  terms: Terms,
  lease: Lease,
  known: KubeObject,
  prepare: (current: KubeObject) => Promise<unknown>,
): Promise<KubeObject> {
  const uid = namespaceUidOf(lease);
  let first: KubeObject | undefined = known;
  return retryConflicts(client.clock, async () => {
    const found = first ?? (await client.namespaces().get(terms.namespace));
    first = undefined;
    const { metadata } = found;
    const staysKept = isKeptNamespace(metadata) && (!terms.force || whyProtected(metadata, false));
    if (metadata.uid !== uid || metadata.deletionTimestamp || staysKept) return found;
    await prepare(found);
    const labels = {
      ...terms.labels,
      [ARMED_LABEL]: uid,
      ...(consentIn(metadata.labels) === 'none' && { [REAP_LABEL]: null }),
    };
    const annotations = {
      ...terms.annotations,
      ...armedNote(metadata, lease, terms.ttlSeconds !== undefined),
      ...overruling(metadata),
    };
    const { resourceVersion } = metadata;
    return client
      .namespaces()
      .patch(terms.namespace, { metadata: { resourceVersion, labels, annotations } });
  });
}

/** Deletes a Namespace that we made, unless somebody has finished arming it, or has kept it. */
export function unmake(client: Client, name: string, uid: string | undefined): Promise<void> {
  return retryConflicts(client.clock, async () => {
    const found = await client.namespaces().find(name, CLEAN_UP);
    const isOurs = found && found.metadata.uid === (uid ?? found.metadata.uid);
    if (!isOurs || found.metadata.deletionTimestamp || !isHalfArmed(found.metadata)) return;
    const hasLeader = await client.leases(name).find(LEADER_LEASE, CLEAN_UP).catch(unlessForbidden);
    if (!hasLeader) await client.namespaces().delete(found, CLEAN_UP);
  });
}
