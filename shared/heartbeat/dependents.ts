// The objects' side of adoption: which may be given to a Lease, giving them, and finding them again.

import { kindOf, type DiscoveredType, Discovery } from '../kube/discovery.js';
import { hasStatus, messageOf } from '../kube/errors.js';
import type { KubeObject, Metadata, OwnerReference } from '../kube/objects.js';
import type { Resource } from '../kube/resource.js';
import { unlessForbidden } from '../kube/retry.js';
import { consentIn } from '../reaping/consent.js';
import { REAP_LABEL } from '../lease/labels.js';
import type { Lease } from '../lease/lease.js';
import { dependentKindsOf, isLeaseType, referenceTo } from './rules/ownership.js';
import { Client } from '../store/client.js';
import { LeaseError, Refusal } from '../store/errors.js';
import { retryConflicts } from '../store/update.js';
import { nameOf, stillExists } from './owner-lease.js';

const AT_ONCE = 10;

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

/** A few at a time. A fault is thrown once the others of its batch have ended. */
export async function inBatches<T, R>(
  items: readonly T[],
  act: (item: T) => Promise<R>,
): Promise<R[]> {
  const results: R[] = [];
  for (let start = 0; start < items.length; start += AT_ONCE) {
    const batch = items.slice(start, start + AT_ONCE).map(act);
    await Promise.allSettled(batch);
    results.push(...(await Promise.all(batch)));
  }
  return results;
}

export function isKept({ metadata }: Dependent): boolean {
  return consentIn(metadata.labels) === 'none';
}

/** Kubernetes looks for an owner in its dependent's namespace, and deletes at once if it finds none. */
export function checkPlace({ namespace }: ObjectScope, object: Dependent): void {
  const own = object.metadata.namespace || namespace;
  const refuse = (why: string): Refusal =>
    new Refusal(`${titleOf(object)} cannot be adopted: ${why}`);
  if (!object.type.namespaced) throw refuse('it is cluster-scoped');
  if (own !== namespace)
    throw refuse(`it is in namespace ${own}, and the Lease is in ${namespace}`);
  if (isLeaseType(object.type))
    throw refuse('a Lease may be a lock, and must not vanish under its holder');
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

/** The last in a line of owners, short of a Lease. */
export async function topOwner(scope: ObjectScope, first: OwnerReference): Promise<string> {
  let top = first;
  for (const met = new Set<string>(); !met.has(top.uid) && !isLeaseType(top);) {
    met.add(top.uid);
    const owners = (await readReferenced(scope, top))?.metadata.ownerReferences;
    top = owners?.find((owner) => !isLeaseType(owner)) ?? top;
  }
  return `${kindOf(top)}/${top.name}`;
}

/** `lease` is undefined if it has yet to be made. `force` allows an object that was kept. */
export async function checkAdoptable(
  scope: ObjectScope,
  object: Dependent,
  lease: Lease | undefined,
  force: boolean,
): Promise<void> {
  checkPlace(scope, object);
  const { ownerReferences = [], deletionTimestamp } = object.metadata;
  const refuse = (why: string): Refusal =>
    new Refusal(`${titleOf(object)} cannot be adopted: ${why}`);
  if (deletionTimestamp) throw refuse('it is being deleted');
  const other = ownerReferences.find(({ uid }) => !lease || uid !== lease.metadata.uid);
  if (other && isLeaseType(other)) {
    const which = other.name === lease?.metadata.name ? 'an earlier lease' : 'lease';
    throw refuse(`it belongs to ${which} ${other.name}`);
  }
  if (other) throw refuse(`it belongs to ${await topOwner(scope, other)}: name that instead`);
  if (isKept(object) && !force) {
    throw refuse(
      `it is kept (${REAP_LABEL}=${object.metadata.labels?.[REAP_LABEL]}); --force adopts it`,
    );
  }
}

/**
 * Changes the owners of this very object, on condition that it is as `decide` saw it. Returns
 * undefined if it is gone or replaced. `decide` returns a merge patch for the metadata.
 */
export function changeOwners(
  scope: ObjectScope,
  object: Dependent,
  decide: (current: Dependent) => Promise<object> | object,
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
    const patch = { metadata: { ...changes, resourceVersion: metadata.resourceVersion } };
    return { type, metadata: (await resource.mergePatch(name, patch)).metadata };
  });
}

async function attach(
  scope: ObjectScope,
  object: Dependent,
  lease: Lease,
  force: boolean,
): Promise<Dependent> {
  const changed = await changeOwners(scope, object, async (current) => {
    await checkAdoptable(scope, current, lease, force);
    const labels = isKept(current) ? { [REAP_LABEL]: null } : undefined;
    return { ownerReferences: [referenceTo(lease)], labels };
  });
  if (changed) return changed;
  throw new LeaseError('LOST', `${titleOf(object)} is gone, or was replaced`);
}

/** Has the API server check the change too, so that a role or a policy refuses before any is made. */
export async function dryRunAdoption(
  scope: ObjectScope,
  object: Dependent,
  lease: Lease,
  force: boolean,
): Promise<void> {
  const client = new Client(scope.client.transport, true);
  await attach({ ...scope, client }, object, lease, force);
}

/** The Lease must already be an owner, and list this kind. */
export async function adoptObject(
  scope: ObjectScope,
  object: Dependent,
  lease: Lease,
  force: boolean,
): Promise<Dependent> {
  if (scope.client.dryRun || (await stillExists(scope.client, nameOf(lease)))) {
    return attach(scope, object, lease, force);
  }
  const gone = `lease ${lease.metadata.name} is gone, or was replaced`;
  throw new LeaseError('LOST', `${gone}, so ${titleOf(object)} was not adopted`);
}

export interface Search {
  /** By the UID of their owner. */
  readonly dependents: ReadonlyMap<string | undefined, readonly Dependent[]>;
  /** The kinds that the Leases name and that could not be listed, each with the cause. */
  readonly unread: ReadonlyMap<string, string>;
}

/** Looks among the kinds that the Leases name, or if `thorough`, among all that the caller may list. */
export async function findDependents(
  scope: ObjectScope,
  leases: readonly Lease[],
  thorough = false,
): Promise<Search> {
  const named = new Set(leases.flatMap(dependentKindsOf));
  const dependents = new Map(leases.map(({ metadata }) => [metadata.uid, [] as Dependent[]]));
  const unread = new Map([...named].map((kind) => [kind, 'the server does not list that kind']));
  const types = (await scope.discovery.all()).filter(
    (type) =>
      type.namespaced &&
      type.verbs.includes('patch') &&
      (named.has(kindOf(type)) || (thorough && type.kind !== 'Event')),
  );
  await inBatches(types, async (type) => {
    try {
      for await (const { items } of resourceOf(scope, type).pages({})) {
        for (const { metadata } of items) {
          metadata.ownerReferences?.forEach(({ uid }) =>
            dependents.get(uid)?.push({ type, metadata }),
          );
        }
      }
      unread.delete(kindOf(type));
    } catch (error) {
      if (!hasStatus(error, 403, 404, 405) && !named.has(kindOf(type))) throw error;
      if (named.has(kindOf(type))) unread.set(kindOf(type), messageOf(error));
    }
  });
  for (const list of dependents.values()) list.sort((a, b) => titleOf(a).localeCompare(titleOf(b)));
  return { dependents, unread };
}
