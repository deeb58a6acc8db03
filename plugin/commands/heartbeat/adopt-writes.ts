// Adoption of what a program writes. The owner goes into the very request that makes an object, so
// the object is never without it, whenever the program or we are killed.

import { Discovery, kindOf, type DiscoveredType } from '../../../shared/kube/discovery.js';
import { messageOf } from '../../../shared/kube/errors.js';
import type { Amendment, Relayed } from '../../../shared/kube/http/relay.js';
import type { OwnerReference } from '../../../shared/kube/objects.js';
import { coalesced } from '../../../shared/kube/parallel.js';
import { unlessForbidden } from '../../../shared/kube/retry.js';
import type { Lease } from '../../../shared/lease/lease.js';
import { Refusal } from '../../../shared/store/errors.js';
import {
  resourceOf,
  titleOf,
  type Dependent,
  type ObjectScope,
} from '../../../shared/subjects/objects/dependents.js';
import { disown } from '../../../shared/subjects/objects/marked.js';
import { Adoption, checkPlace, type Verdict } from '../../../shared/subjects/owner/adoption.js';
import { makeOwner, nameOf } from '../../../shared/subjects/owner/lease.js';
import {
  isHeartbeatType,
  isNamespaceType,
  referenceFor,
} from '../../../shared/subjects/owner/rules/ownership.js';
import { isPinned, pinOwner } from './pinned-owners.js';
import {
  APPLY_PATCH,
  bodyOf,
  requestTargetOf,
  type RequestTarget,
  type WriteBody,
} from './write-body.js';

interface Write extends WriteBody {
  readonly method: string;
  readonly isApply: boolean;
}

/** CMD wants an object that exists, and leaves it as it is. */
const NO_CHANGE: Write = { method: 'GET', isApply: false, metadata: {} };

function heartbeatsOf({ metadata }: Dependent): OwnerReference[] {
  return metadata.ownerReferences?.filter(isHeartbeatType) ?? [];
}

function thereBefore(object: Dependent): Refusal {
  return new Refusal(`${titleOf(object)} was there before, so it is not adopted, and stays`);
}

export class WriteAdoption {
  /** The titles of the written objects that go with the heartbeat. */
  readonly going = new Set<string>();
  /** Whether CMD has sent any request through the relay. */
  isUsed = false;
  readonly #scope: Omit<ObjectScope, 'discovery'> & { discovery: Discovery };
  readonly #adoption: Adoption;
  /** What CMD has deleted, by title. An object that it makes in the place of one is not new. */
  readonly #deleted = new Map<string, Dependent>();
  readonly #unrecorded = new Set<string>();
  readonly #warned = new Set<string>();

  constructor(
    scope: ObjectScope,
    public lease: Lease,
    private readonly onWarning: (text: string) => void,
  ) {
    this.#scope = { ...scope };
    this.#adoption = new Adoption(this.#scope, lease, false);
  }

  async amend(request: Relayed): Promise<Amendment> {
    this.isUsed = true;
    const target = requestTargetOf(request);
    if (!target) return {};
    const type = await this.#typeOf(target);
    if (!type) return target.action === 'write' ? this.#unlisted(target) : {};
    // A review, such as that of a token, is not stored.
    if (!type.verbs.includes('delete')) return {};
    if (isNamespaceType(type) && target.name === this.#scope.namespace) return {};
    const { method, contentType } = request;
    const write: Write =
      target.action === 'write'
        ? { ...bodyOf(request), method, isApply: contentType === APPLY_PATCH }
        : NO_CHANGE;
    const name = target.name ?? write.metadata.name ?? '';
    const namespace = target.namespace ?? '';
    const declared = { type, metadata: { ...write.metadata, name, namespace } };
    try {
      checkPlace(this.#scope, declared, isNamespaceType(this.#adoption.owner));
      if (target.action === 'write') return await this.#amendWrite(declared, write);
      const live = await this.#find(declared).catch(unlessForbidden);
      if (!live || live.metadata.deletionTimestamp) return {};
      if (target.action === 'delete') this.#deleted.set(titleOf(live), live);
      else await this.#amendChange(live, NO_CHANGE).catch((error) => this.#passOver(error));
    } catch (error) {
      if (target.action === 'write' || !(error instanceof Refusal)) this.#passOver(error);
    }
    return {};
  }

  async #typeOf({ resource }: RequestTarget): Promise<DiscoveredType | undefined> {
    const known = await this.#scope.discovery.lookUp(resource);
    if (known) return known;
    // The program may have installed the kind just now.
    this.#scope.discovery = new Discovery(this.#scope.client);
    return this.#scope.discovery.lookUp(resource);
  }

  #unlisted({ resource }: RequestTarget): Amendment {
    const warning = `passed over: the server does not list ${resource}, so what was made of that kind stays`;
    return {
      onStored: (isCreated) => Promise.resolve(isCreated ? this.#warn(warning) : undefined),
    };
  }

  /** What is inside a Namespace that is the owner needs no reading. */
  async #find({ type, metadata: { name } }: Dependent): Promise<Dependent | undefined> {
    if (!name || (type.namespaced && isNamespaceType(this.#adoption.owner))) return undefined;
    const found = await resourceOf(this.#scope, type).find(name);
    return found && { type, metadata: found.metadata };
  }

  async #amendWrite(declared: Dependent, write: Write): Promise<Amendment> {
    const live = write.method === 'POST' ? undefined : await this.#find(declared);
    if (live) return this.#amendChange(live, write);
    if (!write.withOwners) return {};
    const { kind, goes } = await this.#judge(declared);
    const title = titleOf(declared) + (declared.metadata.name ? '' : write.metadata.generateName);
    const count = (): void => void (goes && kind !== 'inside' && this.going.add(title));
    if (kind !== 'adopt') return { onStored: () => Promise.resolve(count()) };

    const earlier = this.#deleted.get(title);
    if (earlier && heartbeatsOf(earlier).length === 0) throw thereBefore(earlier);
    const { owner } = this.#adoption;
    const sharers = heartbeatsOf(earlier ?? declared).filter(({ name }) => name !== owner.name);
    await this.#record(declared);
    return this.#adding(declared, write, sharers, async (isCreated) => {
      if (isCreated || write.method === 'POST' || this.going.has(title)) return count();
      // Somebody else made it after we had looked.
      const made = await this.#find(declared);
      if (!made || heartbeatsOf(made).some(({ uid }) => uid !== owner.uid)) return count();
      await disown(this.#scope, made);
      this.#passOver(thereBefore(made));
    });
  }

  async #amendChange(live: Dependent, write: Write): Promise<Amendment> {
    const { kind, goes } = await this.#judge(live, write);
    const owners = heartbeatsOf(live);
    if (kind === 'adopt' && owners.length === 0) throw thereBefore(live);
    if (goes) this.going.add(titleOf(live));
    else this.going.delete(titleOf(live));
    // A PUT or a server-side apply would drop the owners that it does not name.
    if (kind === 'adopted') return this.#including(live, write, owners);
    if (kind === 'release') {
      const release = (): Promise<unknown> => disown(this.#scope, live);
      // A PUT may name the owners, and would conflict with an earlier write of ours.
      if (write.method === 'PUT') return { onStored: () => this.#afterwards(live, release) };
      await release();
    }
    if (kind !== 'adopt') return {};
    await this.#record(live);
    if (write.withOwners) return this.#adding(live, write, owners);
    await this.#adoption.adopt(live);
    return {};
  }

  #adding(
    object: Dependent,
    write: Write,
    sharers: readonly OwnerReference[],
    check?: (isCreated: boolean) => Promise<void>,
  ): Amendment {
    const { owner } = this.#adoption;
    const share = async (): Promise<void> => {
      const live = await this.#find(object);
      if (live) await this.#amendChange(live, NO_CHANGE);
    };
    const adding = (reference: OwnerReference): Amendment => {
      const { onStored, ...amendment } = this.#including(object, write, [reference, ...sharers]);
      return {
        ...amendment,
        onStored: async (isCreated) => {
          await this.#afterwards(object, async () => check?.(isCreated));
          await onStored?.(isCreated);
        },
        // It exists already, and CMD may go on to use it.
        ...(write.method === 'POST' && { onConflict: () => this.#afterwards(object, share) }),
      };
    };
    const reference = referenceFor(kindOf(object.type), owner);
    // Most clusters let anyone block an owner's deletion, whatever RBAC says, so only a try tells.
    return {
      ...adding(reference),
      ...(reference.blockOwnerDeletion && { ifForbidden: adding(owner) }),
    };
  }

  #including(object: Dependent, write: Write, owners: readonly OwnerReference[]): Amendment {
    const present = new Set(write.metadata.ownerReferences?.map(({ uid }) => uid));
    const added = owners.filter(
      (owner) => !present.has(owner.uid) && !(write.isApply && isPinned(object, owner)),
    );
    if (!write.withOwners || added.length === 0) return {};
    const pin = async (): Promise<void> => {
      const stored = await this.#find(object);
      if (!stored) return;
      for (const owner of heartbeatsOf(stored))
        if (added.some(({ uid }) => uid === owner.uid)) await pinOwner(this.#scope, stored, owner);
    };
    const body = write.withOwners(added);
    return write.isApply ? { body, onStored: () => this.#afterwards(object, pin) } : { body };
  }

  async #judge(object: Dependent, change?: WriteBody): Promise<Verdict> {
    const verdict = await this.#adoption.judge(object, change?.metadata);
    if (verdict.warning) this.#warn(verdict.warning);
    return verdict;
  }

  /** It fails if the Lease has ended, since an object whose owner is gone is deleted at once. */
  #record(object: Dependent): Promise<void> {
    this.#unrecorded.add(titleOf(object));
    return this.#writeLease();
  }

  readonly #writeLease = coalesced(async () => {
    const titles = [...this.#unrecorded];
    this.#unrecorded.clear();
    this.lease = await makeOwner(this.#scope.client, nameOf(this.lease), { titles, overruled: [] });
  });

  /** The API server has answered CMD's write, so a fault of ours must not change that answer. */
  async #afterwards(object: Dependent, work: () => Promise<unknown>): Promise<void> {
    try {
      await work();
    } catch (error) {
      if (error instanceof Refusal) this.#passOver(error);
      else this.#warn(`the owners of ${titleOf(object)} were not put right: ${messageOf(error)}`);
    }
  }

  #passOver(error: unknown): void {
    if (!(error instanceof Refusal)) throw error;
    this.#warn(`passed over: ${error.message}`);
  }

  #warn(text: string): void {
    if (!this.#warned.has(text)) this.onWarning(text);
    this.#warned.add(text);
  }
}
