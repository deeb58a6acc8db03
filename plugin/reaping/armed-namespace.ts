// What bears on the deletion of a Namespace, beyond what bears on anything in it.

import type { Call } from '../../shared/kube/http/transport.js';
import type { RoleBinding } from '../../shared/kube/kinds.js';
import { keyOf, type KubeObject, type Metadata } from '../../shared/kube/objects.js';
import { inParallel } from '../../shared/kube/parallel.js';
import { byName, type Resource } from '../../shared/kube/resource.js';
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
  type ServerSearch,
} from '../../shared/store/servers.js';
import { ROLE_BINDING } from '../../shared/subjects/namespace/arming.js';
import { isArmed, namespaceUidOf } from '../../shared/subjects/namespace/rules/mark.js';

/** A Namespace that the caller may not read is taken to be as its Lease says. */
export function presumedFrom(lease: Lease): KubeObject {
  const uid = namespaceUidOf(lease) ?? '';
  return {
    metadata: { name: lease.metadata.namespace ?? '', uid, labels: { [ARMED_LABEL]: uid } },
  };
}

/** Of one namespace or of all, those that have the RoleBinding that arming makes. None if the caller may not see. */
export async function readBound(client: Client, namespace?: string): Promise<Set<string>> {
  const bindings = client.resource(ROLE_BINDING, namespace);
  const list = await bindings.list(byName(DELETE_NAMESPACE_ROLE)).catch(unlessForbidden);
  return new Set(list?.items.map(({ metadata }) => metadata.namespace ?? ''));
}

/** Those that have been armed, or have the Lease or the RoleBinding of one that has. */
export function armedAmong(
  namespaces: readonly KubeObject[],
  leases: readonly Lease[],
  bound: ReadonlySet<string>,
): Omit<ArmedNamespace, 'right'>[] {
  const leaseAt = new Map(leases.map((lease) => [keyOf(lease), lease]));
  return namespaces.flatMap((object) => {
    const { metadata } = object;
    const lease = leaseAt.get(`${metadata.name}/${NAMESPACE_LEASE}`);
    const isServers = leaseAt.has(`${metadata.name}/${LEADER_LEASE}`);
    const isBound = bound.has(metadata.name);
    if (!lease && !isBound && !hasBeenArmed(metadata)) return [];
    return { kind: 'namespace', object, lease, isServers, isBound };
  });
}

/** Finds out, for each that is armed, whether the server may delete it. It never rejects. */
export async function withRights(
  client: Client,
  search: ServerSearch,
  found: readonly Omit<ArmedNamespace, 'right'>[],
  call?: Call,
): Promise<ArmedNamespace[]> {
  const mayGo = (metadata: Metadata): boolean => isArmed(metadata) && !metadata.deletionTimestamp;
  const count = found.filter(({ object }) => mayGo(object.metadata)).length;
  const bindings = (namespace?: string): Resource<RoleBinding> =>
    client.resource(ROLE_BINDING, namespace);
  const [install, list] = await Promise.all([
    count > 0 ? readInstall(client, call).catch(() => undefined) : undefined,
    count > 1
      ? bindings()
          .list(byName(DELETE_NAMESPACE_ROLE), call)
          .catch(() => undefined)
      : undefined,
  ]);
  const listed = list && new Map(list.items.map((item) => [item.metadata.namespace, item]));
  const rightIn = async (name: string): Promise<ServerRight> => {
    // A dry run has made no RoleBinding.
    if (install && client.dryRun) return 'granted';
    const account =
      accountIn(reaperFor(search, name).server?.report) ??
      (install && { namespace: install.namespace, name: install.account });
    const binding = listed
      ? listed.get(name)
      : await bindings(name)
          .find(DELETE_NAMESPACE_ROLE, call)
          .catch(() => 'unknown' as const);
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
  };
  return inParallel(client.clock, found, async (one) => {
    const { metadata } = one.object;
    return { ...one, right: mayGo(metadata) ? await rightIn(metadata.name) : 'unknown' };
  });
}
