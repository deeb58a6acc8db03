// What bears on the deletion of a Namespace, beyond what bears on anything in it.

import type { Call } from '../../shared/kube/http/transport.js';
import type { RoleBinding } from '../../shared/kube/kinds.js';
import { keyOf, type KubeObject } from '../../shared/kube/objects.js';
import { inParallel } from '../../shared/kube/parallel.js';
import { byName } from '../../shared/kube/resource.js';
import { unlessForbidden } from '../../shared/kube/retry.js';
import { isAllowed } from '../../shared/kube/reviews.js';
import {
  ARMED_LABEL,
  DELETE_NAMESPACE_ROLE,
  LEADER_LEASE,
  NAMESPACE_LEASE,
} from '../../shared/lease/labels.js';
import type { Lease } from '../../shared/lease/lease.js';
import type { ArmedNamespace, ServerRight } from '../../shared/reaping/forecast.js';
import { hasBeenArmed } from '../../shared/reaping/holdups.js';
import type { Client } from '../../shared/store/client.js';
import {
  accountIn,
  readInstall,
  reaperFor,
  type Install,
  type ServerSearch,
} from '../../shared/store/servers.js';
import { findBinding, ROLE_BINDING } from '../../shared/subjects/namespace/arming.js';
import { isArmed, namespaceUidOf } from '../../shared/subjects/namespace/rules/mark.js';

/** A Namespace that the caller may not read is taken to be as its Lease says. */
export function presumedFrom(lease: Lease): KubeObject {
  const uid = namespaceUidOf(lease) ?? '';
  return {
    metadata: { name: lease.metadata.namespace ?? '', uid, labels: { [ARMED_LABEL]: uid } },
  };
}

/** By namespace, the RoleBindings that arming makes, as far as they have been seen. */
export type Bindings = ReadonlyMap<string, RoleBinding>;

/** Of one namespace or of all. None if the caller may not list them. */
export async function readBindings(client: Client, namespace?: string): Promise<Bindings> {
  const bindings = client.resource<RoleBinding>(ROLE_BINDING, namespace);
  const list = await bindings.list(byName(DELETE_NAMESPACE_ROLE)).catch(unlessForbidden);
  return new Map(list?.items.map((item) => [item.metadata.namespace ?? '', item]));
}

/** Those that have been armed, or have the Lease or the RoleBinding of one that has. */
export function armedAmong(
  namespaces: readonly KubeObject[],
  leases: readonly Lease[],
  bindings: Bindings,
): Omit<ArmedNamespace, 'right'>[] {
  const leaseAt = new Map(leases.map((lease) => [keyOf(lease), lease]));
  return namespaces.flatMap((object) => {
    const { metadata } = object;
    const lease = leaseAt.get(`${metadata.name}/${NAMESPACE_LEASE}`);
    const isServers = leaseAt.has(`${metadata.name}/${LEADER_LEASE}`);
    const isBound = bindings.has(metadata.name);
    if (!lease && !isBound && !hasBeenArmed(metadata)) return [];
    return { kind: 'namespace', object, lease, isServers, isBound };
  });
}

/** What an admin's install, and the arming, have given the server in one Namespace. */
export interface Grant {
  readonly install: Install | undefined;
  readonly binding: RoleBinding | undefined | 'unknown';
}

/** It never rejects, and nor do the functions below. */
function readBinding(client: Client, name: string, call?: Call): Promise<Grant['binding']> {
  return findBinding(client, name, call).catch(() => 'unknown' as const);
}

export async function readGrant(client: Client, name: string, call?: Call): Promise<Grant> {
  const [install, binding] = await Promise.all([
    readInstall(client, call).catch(() => undefined),
    readBinding(client, name, call),
  ]);
  return { install, binding };
}

export function mayGo({ metadata }: KubeObject): boolean {
  return isArmed(metadata) && !metadata.deletionTimestamp;
}

/** Whether the server may delete the Namespace `name`. */
export async function rightIn(
  client: Client,
  search: ServerSearch,
  name: string,
  { install, binding }: Grant,
  call?: Call,
): Promise<ServerRight> {
  // A dry run has made no RoleBinding.
  if (install && client.dryRun) return 'granted';
  const account =
    accountIn(reaperFor(search, name).server?.report) ??
    (install && { namespace: install.namespace, name: install.account });
  const isBound =
    typeof binding === 'object' &&
    binding.roleRef?.name === DELETE_NAMESPACE_ROLE &&
    binding.subjects?.some(
      (one) => one.name === account?.name && one.namespace === account.namespace,
    );
  if (isBound && install) return 'granted';
  // An admin may have given the server that right in another way.
  const need = { verb: 'delete', resource: 'namespaces', namespace: name, name };
  const may = await (account && isAllowed(client, need, account, call).catch(() => undefined));
  if (may !== undefined) return may ? 'granted' : 'denied';
  return binding === 'unknown' || (binding && !install) ? 'unknown' : 'unbound';
}

/** Finds out, for each that is armed, whether the server may delete it. */
export async function withRights(
  client: Client,
  search: ServerSearch,
  found: readonly Omit<ArmedNamespace, 'right'>[],
  bindings: Bindings,
): Promise<ArmedNamespace[]> {
  const install = found.some(({ object }) => mayGo(object))
    ? await readInstall(client).catch(() => undefined)
    : undefined;
  return inParallel(client.clock, found, async (one): Promise<ArmedNamespace> => {
    if (!mayGo(one.object)) return { ...one, right: 'unknown' };
    const { name } = one.object.metadata;
    const binding = bindings.get(name) ?? (await readBinding(client, name));
    return { ...one, right: await rightIn(client, search, name, { install, binding }) };
  });
}
