// Adoption of what a program writes. The owner goes into the very request that makes an object, so
// the object is never without it, whenever the program or we are killed.

import { Discovery, kindOf } from '../../../shared/kube/discovery.js';
import { messageOf } from '../../../shared/kube/errors.js';
import type { Amendment, Relayed } from '../../../shared/kube/http/relay.js';
import type { OwnerReference } from '../../../shared/kube/objects.js';
import { coalesced } from '../../../shared/kube/parallel.js';
import type { Lease } from '../../../shared/lease/lease.js';
import { PRODUCT } from '../../../shared/product.js';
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
import { APPLY_PATCH, bodyOf, writeTargetOf, type WriteBody } from './write-body.js';

function heartbeatsOf({ metadata }: Dependent): OwnerReference[] {
  return metadata.ownerReferences?.filter(isHeartbeatType) ?? [];
}

function including(body: WriteBody, owners: readonly OwnerReference[]): Amendment {
  const present = new Set(body.metadata.ownerReferences?.map(({ uid }) => uid));
  const added = owners.filter(({ uid }) => !present.has(uid));
  return body.withOwners && added.length > 0 ? { body: body.withOwners(added) } : {};
}

export class WriteAdoption {
  /** The titles of the written objects that go with the heartbeat. */
  readonly going = new Set<string>();
  readonly #adoption: Adoption;
  readonly #unrecorded = new Set<string>();
  readonly #warned = new Set<string>();

  constructor(
    private readonly scope: ObjectScope,
    public lease: Lease,
    private readonly onWarning: (text: string) => void,
  ) {
    this.#adoption = new Adoption(scope, lease, false);
  }

  async amend(request: Relayed): Promise<Amendment> {
    const target = writeTargetOf(request);
    if (!target) return {};
    const { client, discovery } = this.scope;
    // The program may have installed the kind just now.
    const type =
      (await discovery.lookUp(target.resource)) ??
      (await new Discovery(client).lookUp(target.resource));
    // A review, such as that of a token, is not stored.
    if (!type?.verbs.includes('delete')) return {};
    if (isNamespaceType(type) && target.name === this.scope.namespace) return {};
    const body = bodyOf(request);
    const name = target.name ?? body.metadata.name ?? '';
    const namespace = target.namespace ?? '';
    const declared = { type, metadata: { ...body.metadata, name, namespace } };
    try {
      return await this.#amendWrite(request, declared, body);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      this.#warn(`passed over: ${error.message}`);
      return {};
    }
  }

  async #amendWrite(request: Relayed, declared: Dependent, body: WriteBody): Promise<Amendment> {
    const { type, metadata } = declared;
    const { owner } = this.#adoption;
    checkPlace(this.scope, declared, isNamespaceType(owner));
    const isInside = type.namespaced && isNamespaceType(owner);
    const mayExist = request.method !== 'POST' && !isInside;
    const live = mayExist ? await resourceOf(this.scope, type).find(metadata.name) : undefined;
    if (live) return this.#amendChange(request, { type, metadata: live.metadata }, body);
    if (!body.withOwners || (await this.#judge(declared)) !== 'adopt') return {};
    await this.#record(declared);
    return this.#addingOwner(request, declared, body);
  }

  async #amendChange(request: Relayed, live: Dependent, body: WriteBody): Promise<Amendment> {
    const kind = await this.#judge(live, body);
    // A PUT or a server-side apply would drop the owners that it does not name.
    if (kind === 'adopted') return including(body, heartbeatsOf(live));
    // A PUT that names no owner drops it unaided, and would conflict with a write of ours.
    const dropsOwner = request.method === 'PUT' && !body.metadata.ownerReferences?.length;
    if (kind === 'release' && !dropsOwner) await disown(this.scope, live);
    if (kind !== 'adopt') return {};
    await this.#record(live);
    if (body.withOwners) return this.#addingOwner(request, live, body);
    await this.#adoption.adopt(live);
    return {};
  }

  /** Most clusters let anyone block an owner's deletion, whatever RBAC says, so only a try tells. */
  #addingOwner(request: Relayed, object: Dependent, body: WriteBody): Amendment {
    const { owner } = this.#adoption;
    const adding = (reference: OwnerReference): Amendment => ({
      ...including(body, [reference, ...heartbeatsOf(object)]),
      ...(request.contentType === APPLY_PATCH && { onStored: () => this.#shareOwnerField(object) }),
    });
    const reference = referenceFor(kindOf(object.type), owner);
    return {
      ...adding(reference),
      ...(reference.blockOwnerDeletion && { ifForbidden: adding(owner) }),
    };
  }

  /** `change` is given for an object that exists. */
  async #judge(object: Dependent, change?: WriteBody): Promise<Verdict['kind']> {
    const { kind, goes, warning } = await this.#adoption.judge(object, change?.metadata);
    if (change && kind === 'adopt' && heartbeatsOf(object).length === 0)
      throw new Refusal(`${titleOf(object)} was there before, so it is not adopted, and stays`);
    if (warning) this.#warn(warning);
    if (goes && kind !== 'inside') this.going.add(titleOf(object));
    return kind;
  }

  /** It fails if the Lease has ended, since an object whose owner is gone is deleted at once. */
  #record(object: Dependent): Promise<void> {
    this.#unrecorded.add(titleOf(object));
    return this.#writeLease();
  }

  readonly #writeLease = coalesced(async () => {
    const titles = [...this.#unrecorded];
    this.#unrecorded.clear();
    this.lease = await makeOwner(this.scope.client, nameOf(this.lease), { titles, overruled: [] });
  });

  /** An apply drops a field that only its own manager has set. With a second manager, it stays. */
  async #shareOwnerField(object: Dependent): Promise<void> {
    const { apiVersion, kind } = object.type;
    const { owner } = this.#adoption;
    const resource = resourceOf(this.scope, object.type);
    try {
      const { name, uid, ownerReferences } = (await resource.get(object.metadata.name)).metadata;
      const reference = ownerReferences?.find((each) => each.uid === owner.uid);
      if (!reference) return;
      await this.scope.client.json({
        method: 'PATCH',
        path: resource.path(name),
        query: { fieldManager: PRODUCT },
        contentType: APPLY_PATCH,
        body: { apiVersion, kind, metadata: { name, uid, ownerReferences: [reference] } },
      });
    } catch (error) {
      this.#warn(`a later apply may drop the owner of ${titleOf(object)}: ${messageOf(error)}`);
    }
  }

  #warn(text: string): void {
    if (!this.#warned.has(text)) this.onWarning(text);
    this.#warned.add(text);
  }
}
