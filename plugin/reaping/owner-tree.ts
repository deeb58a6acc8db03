// What goes with a Lease that owns objects. Kubernetes deletes an object once all its owners are gone.

import { Discovery, kindOf } from '../../shared/kube/discovery.js';
import type { KubeObject } from '../../shared/kube/objects.js';
import { unlessForbidden } from '../../shared/kube/retry.js';
import { isKind } from '../../shared/lease/kind.js';
import type { Lease } from '../../shared/lease/lease.js';
import {
  findDependents,
  titleOf,
  type ObjectScope,
} from '../../shared/subjects/objects/dependents.js';
import { Ancestry } from '../../shared/subjects/owner/ancestry.js';
import {
  dependentKindsOf,
  isLeaseType,
  referenceTo,
} from '../../shared/subjects/owner/rules/ownership.js';
import { listTitles } from './explain.js';

export interface Owned {
  /** All that name the Lease as an owner. */
  readonly titles: readonly string[];
  /** Those of them that another owner keeps. */
  readonly staying: readonly { readonly name: string; readonly owner: string }[];
  /** The kinds that could not be listed. */
  readonly unread: readonly string[];
}

export function titlesThatGo({ titles, staying, unread }: Owned): string[] {
  const stays = new Set(staying.map(({ name }) => name));
  const unlisted = unread.map((kind) => `${kind}/<cannot list>`);
  return [...titles.filter((title) => !stays.has(title)), ...unlisted];
}

/** A clause to end a sentence with. Empty if everything goes. */
export function describeStaying({ staying }: Owned): string {
  if (staying.length === 0) return '';
  const owners = listTitles([...new Set(staying.map(({ owner }) => owner))]);
  const [verb, they] =
    staying.length > 1 ? ['stay', 'they also belong'] : ['stays', 'it also belongs'];
  return `; ${listTitles(staying.map(({ name }) => name))} ${verb}, because ${they} to ${owners}`;
}

/** The owners in one namespace. It reads each once, so it is for one command, not for a loop. */
export class OwnerTree {
  readonly #scope: ObjectScope;
  readonly #lines: Ancestry;
  /** By name. */
  readonly #leases = new Map<string, Promise<Lease | undefined>>();

  constructor({
    client,
    namespace,
    discovery = new Discovery(client),
  }: Omit<ObjectScope, 'discovery'> & Partial<ObjectScope>) {
    this.#scope = { client, namespace, discovery };
    this.#lines = new Ancestry(this.#scope);
  }

  /** One search serves all the Leases. */
  async ownedBy(leases: readonly Lease[]): Promise<Owned[]> {
    const { dependents, unread } = await findDependents(this.#scope, leases);
    const ownedBy = async (lease: Lease): Promise<Owned> => {
      const own = dependents.get(lease.metadata.uid) ?? [];
      const ends = new Set([referenceTo(lease).uid]);
      const staying = [];
      for (const object of own) {
        const other = (await this.#lines.rootsOf(object, ends)).find((root) => !ends.has(root.uid));
        if (other) staying.push({ name: titleOf(object), owner: `${kindOf(other)}/${other.name}` });
      }
      const kinds = dependentKindsOf(lease).filter((kind) => unread.has(kind));
      return { titles: own.map(titleOf), staying, unread: kinds };
    };
    return Promise.all(leases.map(ownedBy));
  }

  /** The Lease that every line of the object's owners leads to, if there is one. */
  async leaseOf(object: KubeObject): Promise<Lease | undefined> {
    const [root, ...others] = await this.#lines.rootsOf(object);
    if (!root || !isLeaseType(root) || others.some(({ uid }) => uid !== root.uid)) return undefined;
    const { client, namespace } = this.#scope;
    const read =
      this.#leases.get(root.name) ??
      client.leases(namespace).find(root.name).catch(unlessForbidden);
    this.#leases.set(root.name, read);
    const lease = await read;
    return lease?.metadata.uid === root.uid && isKind(lease, 'owner') ? lease : undefined;
  }
}
