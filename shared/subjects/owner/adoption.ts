// Giving objects to a heartbeat: to its Lease, or to the Namespace that it keeps alive.

import { kindOf } from '../../kube/discovery.js';
import { hasStatus } from '../../kube/errors.js';
import type { KubeObject, Metadata, OwnerReference } from '../../kube/objects.js';
import { coalesced } from '../../kube/parallel.js';
import type { Page } from '../../kube/resource.js';
import { unlessForbidden } from '../../kube/retry.js';
import { isAllowed } from '../../kube/reviews.js';
import type { Lease } from '../../lease/lease.js';
import { Client } from '../../store/client.js';
import { LeaseError, Refusal } from '../../store/errors.js';
import {
  changeOwners,
  describeTopOwner,
  readOwnerObject,
  titleOf,
  type Dependent,
  type ObjectScope,
} from '../objects/dependents.js';
import { unkeepingPatch } from '../rules/consent.js';
import { Ancestry } from './ancestry.js';
import {
  decideAdoption,
  otherOwnersOf,
  whyOutOfReach,
  type AdoptionDecision,
  type AdoptionFacts,
} from './rules/adoption.js';
import { isLeaseType, overrulings, referenceFor, referenceTo } from './rules/ownership.js';

export interface Verdict {
  readonly kind: Exclude<AdoptionDecision['kind'], 'refuse'>;
  /** Whether it is deleted when the heartbeat ends. */
  readonly goes: boolean;
  readonly warning?: string | undefined;
}

function factsOf({ type, metadata }: Dependent, declared?: Partial<Metadata>): AdoptionFacts {
  return { kind: kindOf(type), namespaced: type.namespaced, metadata, declared };
}

function refusal(object: Dependent, why: string): Refusal {
  return new Refusal(`${titleOf(object)} cannot be adopted: ${why}`);
}

/** Refuses what its kind or its namespace rules out, so that it need not be read. */
export function checkPlace(scope: ObjectScope, object: Dependent, isForNamespace = false): void {
  const why = whyOutOfReach(factsOf(object), scope.namespace, isForNamespace);
  if (why) throw refusal(object, why);
}

/** For an object that somebody else will write. It blocks its owner only if no cluster would refuse that. */
export async function referenceForManifest(
  client: Client,
  { type }: Dependent,
  lease: Lease,
): Promise<OwnerReference> {
  const owner = referenceTo(lease);
  const reference = referenceFor(kindOf(type), owner);
  const right = {
    verb: 'update',
    resource: 'namespaces',
    subresource: 'finalizers',
    name: owner.name,
  };
  return reference.blockOwnerDeletion && (await isAllowed(client, right)) ? reference : owner;
}

/** One command's adoption of any number of objects by one heartbeat. */
export class Adoption {
  readonly owner: OwnerReference;
  /** The UIDs of the owner, and of the objects that have been found to go with it. */
  readonly #going: Set<string>;
  readonly #lines: Ancestry;
  readonly #readOwner: () => Promise<KubeObject | undefined>;
  #namespaces: Promise<Page<KubeObject> | undefined> | undefined;

  constructor(
    private readonly scope: ObjectScope,
    private readonly lease: Lease,
    /** Adopt even what was kept, or is marked never to be deleted. */
    readonly force: boolean,
    /** Adopt what was there before its manifest was applied. */
    readonly existing = false,
  ) {
    this.owner = referenceTo(lease);
    this.#going = new Set([this.owner.uid]);
    this.#lines = new Ancestry(scope);
    this.#readOwner = coalesced(() => readOwnerObject(scope, this.owner));
  }

  /** Its verdict depends on those of other objects, so check it after them. */
  hasOtherOwners({ metadata }: Dependent): boolean {
    return otherOwnersOf(metadata, this.lease).length > 0;
  }

  /** Throws a Refusal if it cannot be adopted. `declared` is from its manifest. */
  async judge(object: Dependent, declared?: Partial<Metadata>): Promise<Verdict> {
    const decision = decideAdoption(factsOf(object, declared), this.lease, this.force);
    const title = titleOf(object);
    if (decision.kind === 'refuse') throw refusal(object, decision.why);
    const { kind } = decision;
    const mark = 'mark' in decision ? decision.mark : undefined;
    if (kind === 'marked') {
      const warning = `${title} is marked "${mark}", so it is not adopted, and stays: --force adopts it`;
      return { kind, goes: false, warning };
    }
    if (kind === 'release') {
      const warning = `${title} is now marked "${mark}", so no heartbeat owns it any longer, and it stays: --force adopts it`;
      return { kind, goes: false, warning };
    }
    if (kind === 'adopt' && !this.force) await this.#checkOwnsNoNamespace(object);
    const roots = kind === 'inside' ? [] : await this.#lines.rootsOf(object, this.#going);
    const stayer = roots.find(({ uid }) => !this.#going.has(uid));
    if (stayer && kind === 'dependent') {
      const [first = stayer] = object.metadata.ownerReferences ?? [];
      const top = await describeTopOwner(this.scope, isLeaseType(stayer) ? first : stayer);
      throw refusal(object, `it belongs to ${top.title}. Naming that instead would ${top.effect}`);
    }
    if (stayer) {
      const warning = `${title} also belongs to ${kindOf(stayer)}/${stayer.name}, so it stays for as long as that does`;
      return { kind, goes: false, warning };
    }
    const warning =
      mark &&
      `${title} is marked "${mark}", but goes with ${this.#title} all the same: "kubectl lease keep namespace/${this.scope.namespace}" saves it`;
    return { kind, goes: true, warning };
  }

  /** Has the API server check the change too, so that a role or a policy refuses before any is made. */
  async check(object: Dependent, declared?: Partial<Metadata>): Promise<Verdict> {
    const verdict = await this.judge(object, declared);
    const client = new Client(this.scope.client.transport, true);
    if (verdict.kind === 'adopt') await this.#attach({ ...this.scope, client }, object);
    return verdict;
  }

  /** The object is going to be adopted, so what it owns goes too. */
  expect({ metadata: { uid } }: Dependent): void {
    if (uid) this.#going.add(uid);
  }

  /** The keep marks of `objects` that this adoption overrules. */
  overruledAmong(objects: readonly Dependent[]): string[] {
    return this.force ? objects.flatMap((one) => overrulings(titleOf(one), one.metadata)) : [];
  }

  /** The Lease must already be an owner, and list this kind. */
  adopt(object: Dependent): Promise<Dependent> {
    return this.#attach(this.scope, object);
  }

  get #title(): string {
    return `${this.owner.kind.toLowerCase()} ${this.owner.name}`;
  }

  /** Most clusters let anyone block an owner's deletion, whatever RBAC says, so only a try tells. */
  #attach(scope: ObjectScope, object: Dependent): Promise<Dependent> {
    const reference = referenceFor(kindOf(object.type), this.owner);
    return this.#refer(scope, object, reference).catch((error: unknown) => {
      if (!reference.blockOwnerDeletion || !hasStatus(error, 403)) throw error;
      return this.#refer(scope, object, this.owner);
    });
  }

  async #refer(
    scope: ObjectScope,
    object: Dependent,
    reference: OwnerReference,
  ): Promise<Dependent> {
    const changed = await changeOwners(scope, object, async (current) => {
      const { kind, warning } = await this.judge(current);
      const present = current.metadata.ownerReferences?.find(({ uid }) => uid === reference.uid);
      const mustBlock = reference.blockOwnerDeletion && !present?.blockOwnerDeletion;
      if (kind === 'adopted' && !mustBlock) return undefined;
      if (kind !== 'adopt' && kind !== 'adopted')
        throw new Refusal(warning ?? `${titleOf(object)} has a new owner`);
      // Given an owner that is gone, the object would be deleted at once.
      if (!scope.client.dryRun && !(await this.#stands())) {
        const gone = `${this.#title} is gone, or was replaced`;
        throw new LeaseError('LOST', `${gone}, so ${titleOf(object)} was not adopted`);
      }
      const ownerReferences = [reference, ...otherOwnersOf(current.metadata, this.lease)];
      return { ownerReferences, ...unkeepingPatch(current.metadata) };
    });
    if (!changed) throw new LeaseError('LOST', `${titleOf(object)} is gone, or was replaced`);
    if (changed.metadata.ownerReferences?.some(({ uid }) => uid === this.owner.uid)) return changed;
    throw refusal(object, 'the cluster drops the owner reference, as an admission policy can');
  }

  /** Kubernetes would delete that Namespace with the object. */
  async #checkOwnsNoNamespace(object: Dependent): Promise<void> {
    const { uid } = object.metadata;
    if (object.type.namespaced || !uid) return;
    this.#namespaces ??= this.scope.client.namespaces().list({}).catch(unlessForbidden);
    const owned = (await this.#namespaces)?.items.find(({ metadata }) =>
      metadata.ownerReferences?.some((owner) => owner.uid === uid),
    );
    if (owned) throw refusal(object, `it owns namespace ${owned.metadata.name}; --force adopts it`);
  }

  async #stands(): Promise<boolean> {
    const owner = await this.#readOwner();
    return owner !== undefined && !owner.metadata.deletionTimestamp;
  }
}
