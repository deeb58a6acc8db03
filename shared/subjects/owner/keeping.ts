// Taking objects back from the heartbeats that own them.

import type { KubeObject, OwnerReference } from '../../kube/objects.js';
import { coalesced } from '../../kube/parallel.js';
import { unlessForbidden } from '../../kube/retry.js';
import { NAMESPACE_LEASE } from '../../lease/labels.js';
import { LeaseError, Refusal } from '../../store/errors.js';
import { withLease } from '../../store/update.js';
import { isArmed } from '../namespace/rules/mark.js';
import {
  changeOwners,
  isKept,
  readOwnerObject,
  readReferenced,
  titleOf,
  type Dependent,
  type ObjectScope,
} from '../objects/dependents.js';
import { isHeartbeatOwner } from '../objects/marked.js';
import { keepingPatch } from '../rules/consent.js';
import { withoutDependents } from './rules/dependent-names.js';
import { isLeaseType, isNamespaceType } from './rules/ownership.js';

/** A Lease or a Namespace that some of the objects name as their owner. */
interface KnownOwner {
  readonly reference: OwnerReference;
  readonly read: () => Promise<KubeObject | undefined>;
  /** Whether it owns objects by our rules, or may have done. */
  readonly isOurs: Promise<boolean>;
  /** The objects that have been taken from it. */
  readonly freed: string[];
}

/**
 * Only a deletion in the foreground begins on the dependents while their owner is still there. A
 * Namespace outlasts the finalizer that shows it.
 */
function mayHaveBegunOnDependents(reference: OwnerReference, { metadata }: KubeObject): boolean {
  if (isNamespaceType(reference)) return metadata.deletionTimestamp !== undefined;
  return metadata.finalizers?.includes('foregroundDeletion') ?? false;
}

/** One command's keeping of any number of objects. */
export class Keeping {
  readonly #owners = new Map<string, KnownOwner>();

  constructor(private readonly scope: ObjectScope) {}

  /**
   * Removes the owner reference, and marks the object so that no later `create` arms it again.
   * Kubernetes reads a dependent afresh once its owner is gone. So if the owner outlasts this change,
   * the object is safe.
   */
  async keep(object: Dependent): Promise<Dependent> {
    let removed: KnownOwner[] = [];
    const kept = await changeOwners(this.scope, object, async (current) => {
      removed = await this.#heartbeatsOf(current);
      const rest = current.metadata.ownerReferences?.filter(
        ({ uid }) => !removed.some(({ reference }) => reference.uid === uid),
      );
      return { ownerReferences: rest?.length ? rest : null, ...keepingPatch(current.metadata) };
    });
    const late = (why: string): LeaseError => new LeaseError('LOST', `${titleOf(object)} ${why}`);
    if (!kept) throw late('is gone, or was replaced');
    if (kept.metadata.deletionTimestamp) throw late('is already terminating');
    if (!isKept(kept) || (await this.#heartbeatsOf(kept)).length > 0) {
      throw new Refusal(
        `${titleOf(object)} is not kept: the cluster undoes the change, as an admission policy can`,
      );
    }
    for (const { reference, read, freed } of removed) {
      const owner = await read();
      if (!owner || mayHaveBegunOnDependents(reference, owner)) {
        const title = `${reference.kind.toLowerCase()} ${reference.name}`;
        throw late(
          `may be deleted yet, because ${title} went first: see whether it is still there`,
        );
      }
      freed.push(titleOf(object));
    }
    return kept;
  }

  /** Refuses if the object would still go with an owner that was itself adopted. */
  async checkOwnersStay(object: Dependent): Promise<void> {
    const line = new Map(object.metadata.ownerReferences?.map((owner) => [owner.uid, owner]));
    for (const reference of line.values()) {
      const owner = isLeaseType(reference)
        ? undefined
        : await readReferenced(this.scope, reference);
      if (!owner) continue;
      const [heartbeat] = await this.#heartbeatsOf(owner);
      if (heartbeat) {
        const { kind, name } = heartbeat.reference;
        throw new Refusal(
          `${titleOf(object)} goes with ${titleOf(owner)}, which goes with ${kind.toLowerCase()} ${name}: "kubectl lease keep ${titleOf(owner)}" saves both`,
        );
      }
      for (const next of owner.metadata.ownerReferences ?? []) line.set(next.uid, next);
    }
  }

  /** Refuses if the scope's Namespace is on a heartbeat: nothing in it can be kept by itself. */
  async checkNamespaceStays(what: string): Promise<void> {
    const { client, namespace } = this.scope;
    const found = await client.namespaces().find(namespace).catch(unlessForbidden);
    if (!found || !isArmed(found.metadata)) return;
    throw new Refusal(
      `${what} still goes with namespace ${namespace}: "kubectl lease keep namespace/${namespace}" saves all of it`,
    );
  }

  /** Takes what was kept off its owners' records. They only inform, so this never rejects. */
  async updateRecords(): Promise<void> {
    const { client, namespace } = this.scope;
    const update = ({ reference, freed }: KnownOwner): Promise<unknown> => {
      const isLease = isLeaseType(reference);
      const leases = client.leases(isLease ? namespace : reference.name);
      return withLease(leases, isLease ? reference.name : NAMESPACE_LEASE, async (seen) => {
        if (seen && (!isLease || seen.lease.metadata.uid === reference.uid))
          await leases.save(withoutDependents(seen.lease, freed));
      });
    };
    const owners = [...this.#owners.values()].filter(({ freed }) => freed.length > 0);
    await Promise.allSettled(owners.map(update));
  }

  async #heartbeatsOf({ type, metadata }: Dependent): Promise<KnownOwner[]> {
    const isHeartbeat = type.namespaced ? isLeaseType : isNamespaceType;
    const owners: KnownOwner[] = [];
    for (const reference of (metadata.ownerReferences ?? []).filter(isHeartbeat)) {
      const owner = this.#known(reference);
      if (await owner.isOurs) owners.push(owner);
    }
    return owners;
  }

  #known(reference: OwnerReference): KnownOwner {
    let owner = this.#owners.get(reference.uid);
    if (!owner) {
      const read = coalesced(() => readOwnerObject(this.scope, reference));
      owner = {
        reference,
        read,
        isOurs: read().then((found) => isHeartbeatOwner(reference, found)),
        freed: [],
      };
      this.#owners.set(reference.uid, owner);
    }
    return owner;
  }
}
