// Objects of any kind, and their owners: reading them, changing those, and finding an owner's objects.

import { Discovery, kindOf, type DiscoveredType } from '../../kube/discovery.js';
import { hasStatus } from '../../kube/errors.js';
import type { KubeObject, Metadata, OwnerReference } from '../../kube/objects.js';
import { inParallel } from '../../kube/parallel.js';
import type { Resource } from '../../kube/resource.js';
import { unlessForbidden } from '../../kube/retry.js';
import type { Lease } from '../../lease/lease.js';
import { Client } from '../../store/client.js';
import { retryConflicts } from '../../store/update.js';
import { dependentKindsOf, isLeaseType, referenceTo } from '../owner/rules/ownership.js';
import { keptMarkOf } from '../rules/consent.js';

export interface Dependent {
  readonly type: DiscoveredType;
  readonly metadata: Metadata;
}

/** Where objects are looked for. */
export interface ObjectScope {
  readonly client: Client;
  readonly discovery: Discovery;
  readonly namespace: string;
}

export function objectScope({ client, namespace }: Omit<ObjectScope, 'discovery'>): ObjectScope {
  return { client, namespace, discovery: new Discovery(client) };
}

/** As kubectl writes it: `deployment.apps/web`. */
export function titleOf({ type, metadata }: Dependent): string {
  return `${kindOf(type)}/${metadata.name}`;
}

export function resourceOf(scope: ObjectScope, type: DiscoveredType): Resource<KubeObject> {
  return scope.client.resource(type, type.namespaced ? scope.namespace : undefined);
}

export async function readObject(
  scope: ObjectScope,
  { kind, name }: { readonly kind: string; readonly name: string },
): Promise<Dependent> {
  const type = await scope.discovery.find(kind);
  return { type, metadata: (await resourceOf(scope, type).get(name)).metadata };
}

export function isKept({ metadata }: Dependent): boolean {
  return keptMarkOf(metadata) !== undefined;
}

/** An owner as it is now, or undefined if it is gone or the caller may not see it. */
export async function readReferenced(
  scope: ObjectScope,
  owner: OwnerReference,
): Promise<Dependent | undefined> {
  const type = await scope.discovery.lookUpExactly(owner);
  const found = await (type && resourceOf(scope, type).find(owner.name).catch(unlessForbidden));
  return type && found && found.metadata.uid === owner.uid
    ? { type, metadata: found.metadata }
    : undefined;
}

/** A Lease or a Namespace as it is now, or undefined if that very one is gone. */
export async function readOwnerObject(
  { client, namespace }: ObjectScope,
  owner: OwnerReference,
): Promise<KubeObject | undefined> {
  const resource = isLeaseType(owner) ? client.leases(namespace) : client.namespaces();
  const found = await resource.find(owner.name);
  return found?.metadata.uid === owner.uid ? found : undefined;
}

/** The last in a line of owners, short of a Lease, and what it would mean to tie that one. */
export async function describeTopOwner(
  scope: ObjectScope,
  first: OwnerReference,
): Promise<{ readonly title: string; readonly effect: string }> {
  let top = first;
  for (const met = new Set<string>(); !met.has(top.uid) && !isLeaseType(top);) {
    met.add(top.uid);
    const owner = await readReferenced(scope, top).catch(() => undefined);
    top = owner?.metadata.ownerReferences?.find((next) => !isLeaseType(next)) ?? top;
  }
  const what = kindOf(top) === 'cronjob.batch' ? 'the schedule itself' : `the ${top.kind} itself`;
  return { title: `${kindOf(top)}/${top.name}`, effect: `delete ${what}, with all that it owns` };
}

/**
 * Changes the owners of this very object, on condition that it is as `decide` saw it. Returns
 * undefined if it is gone or replaced. `decide` returns a merge patch for the metadata, if any is needed.
 */
export function changeOwners(
  scope: ObjectScope,
  object: Dependent,
  decide: (current: Dependent) => Promise<object | undefined>,
): Promise<Dependent | undefined> {
  const { type } = object;
  const resource = resourceOf(scope, type);
  const { name, uid } = object.metadata;
  let known: KubeObject | undefined = object;
  return retryConflicts(scope.client.clock, async () => {
    const metadata = (known ?? (await resource.find(name)))?.metadata;
    known = undefined;
    if (!metadata || metadata.uid !== uid) return undefined;
    const changes = await decide({ type, metadata });
    if (!changes) return { type, metadata };
    const patch = { metadata: { ...changes, resourceVersion: metadata.resourceVersion } };
    return { type, metadata: (await resource.mergePatch(name, patch)).metadata };
  });
}

export interface Search {
  /** By the UID of the Lease that they go with. */
  readonly dependents: ReadonlyMap<string | undefined, readonly Dependent[]>;
  /** The kinds that the Leases name and that could not be listed, each with the cause. */
  readonly unread: ReadonlyMap<string, unknown>;
}

/** Looks among the kinds that the Leases name, or if `thorough`, among all that the caller may list. */
export async function findDependents(
  scope: ObjectScope,
  leases: readonly Lease[],
  thorough = false,
): Promise<Search> {
  const named = new Set(leases.flatMap(dependentKindsOf));
  const dependents = new Map(leases.map(({ metadata }) => [metadata.uid, [] as Dependent[]]));
  const byOwner = new Map(
    leases.map((lease) => [referenceTo(lease).uid, dependents.get(lease.metadata.uid)]),
  );
  const unread = new Map<string, unknown>(
    [...named].map((kind) => [kind, 'the server does not list that kind']),
  );
  const types = (await scope.discovery.all()).filter(
    (type) =>
      type.verbs.includes('patch') &&
      (named.has(kindOf(type)) || (thorough && type.namespaced && type.kind !== 'Event')),
  );
  await inParallel(scope.client.clock, types, async (type) => {
    try {
      for await (const { items } of resourceOf(scope, type).pages({})) {
        for (const { metadata } of items) {
          metadata.ownerReferences?.forEach(({ uid }) =>
            byOwner.get(uid)?.push({ type, metadata }),
          );
        }
      }
      unread.delete(kindOf(type));
    } catch (error) {
      if (!hasStatus(error, 403, 404, 405) && !named.has(kindOf(type))) throw error;
      if (named.has(kindOf(type))) unread.set(kindOf(type), error);
    }
  });
  for (const list of dependents.values()) list.sort((a, b) => titleOf(a).localeCompare(titleOf(b)));
  return { dependents, unread };
}
