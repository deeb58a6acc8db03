// Whether an object may be given to a heartbeat, as far as the object itself shows.

import type { Metadata, OwnerReference } from '../../../kube/objects.js';
import type { Lease } from '../../../lease/lease.js';
import { keptMarkOf } from '../../rules/consent.js';
import { isHeartbeatType, isNamespaceType, markAgainst, referenceTo } from './ownership.js';

/** Each of these holds, or stands for, far more than itself. */
const NEVER_ADOPTED: Readonly<Record<string, string>> = {
  'lease.coordination.k8s.io': 'a Lease may be a lock, and must not vanish under its holder',
  'customresourcedefinition.apiextensions.k8s.io':
    'deleting it deletes every object of its kind, in every namespace',
  persistentvolume: 'its data may be meant to outlive its claim',
  'volumesnapshotcontent.snapshot.storage.k8s.io': 'its data may be meant to outlive its snapshot',
  namespace: 'a Namespace needs a heartbeat of its own, as namespace/NAME',
  'project.project.openshift.io': 'it is a Namespace',
  node: 'deleting it deletes every pod on it',
};

export interface AdoptionFacts {
  /** As `deployment.apps`. */
  readonly kind: string;
  readonly namespaced: boolean;
  readonly metadata: Metadata;
  /** What its manifest says, if that is not what `metadata` is. */
  readonly declared?: Partial<Metadata> | undefined;
}

export type AdoptionDecision =
  | { readonly kind: 'refuse'; readonly why: string }
  | { readonly kind: 'adopt' }
  /** It is marked never to be deleted, so it is passed over. */
  | { readonly kind: 'marked'; readonly mark: string }
  /** It has the owner already. It goes only if each of its other owners does. */
  | { readonly kind: 'adopted' }
  /** It was marked after a heartbeat adopted it, and so is taken from them all. */
  | { readonly kind: 'release'; readonly mark: string }
  /** It is in the Namespace that the heartbeat is for, and needs no owner. */
  | { readonly kind: 'inside'; readonly mark: string | undefined }
  /** It has other owners alone. It is left to them. */
  | { readonly kind: 'dependent' };

export function whyNeverAdopted(kind: string): string | undefined {
  return Object.hasOwn(NEVER_ADOPTED, kind) ? NEVER_ADOPTED[kind] : undefined;
}

/** Kubernetes looks for a Lease in its dependent's namespace, and deletes at once if it finds none. */
export function whyOutOfReach(
  { kind, namespaced, metadata }: AdoptionFacts,
  namespace: string,
  isForNamespace: boolean,
): string | undefined {
  if (!namespaced) return isForNamespace ? whyNeverAdopted(kind) : 'it is cluster-scoped';
  if ((metadata.namespace || namespace) !== namespace)
    return `it is in namespace ${metadata.namespace}, and the Lease is in ${namespace}`;
  return isForNamespace ? undefined : whyNeverAdopted(kind);
}

/** Signs that a cluster-scoped object serves more than this namespace. */
function whyShared({ labels, annotations }: Metadata, namespace: string): string | undefined {
  const release = annotations?.['meta.helm.sh/release-namespace'] ?? namespace;
  if (release !== namespace) return `it is part of a Helm release in namespace ${release}`;
  const isBuiltIn =
    labels?.['kubernetes.io/bootstrapping'] ??
    labels?.['kube-aggregator.kubernetes.io/automanaged'];
  return isBuiltIn ? 'it is part of Kubernetes itself' : undefined;
}

export function otherOwnersOf({ ownerReferences }: Metadata, lease: Lease): OwnerReference[] {
  const { uid } = referenceTo(lease);
  return (ownerReferences ?? []).filter((owner) => owner.uid !== uid);
}

function refuse(why: string): AdoptionDecision {
  return { kind: 'refuse', why };
}

/** An object that several heartbeats adopt goes with the last of them. */
function decideBesideOwners(
  others: readonly OwnerReference[],
  owner: OwnerReference,
): AdoptionDecision {
  const rival = others.find(isHeartbeatType);
  if (!rival) return { kind: 'dependent' };
  const earlier = others.find(({ kind, name }) => kind === owner.kind && name === owner.name);
  if (!earlier && others.every(isHeartbeatType)) return { kind: 'adopt' };
  const { kind, name } = earlier ?? rival;
  return refuse(`it belongs to ${earlier ? 'an earlier ' : ''}${kind.toLowerCase()} ${name}`);
}

function markOf(
  { kind, metadata, declared = {} }: AdoptionFacts,
  lease: Lease,
): string | undefined {
  const title = `${kind}/${metadata.name}`;
  return markAgainst(lease, title, metadata) ?? markAgainst(lease, title, declared);
}

function decideForMarked(owners: readonly OwnerReference[], mark: string): AdoptionDecision {
  return { kind: owners.some(isHeartbeatType) ? 'release' : 'marked', mark };
}

function decideForOwned(isKept: boolean, mark: string | undefined): AdoptionDecision {
  if (mark) return { kind: 'release', mark };
  // Only force comes this far with one that is kept.
  return { kind: isKept ? 'adopt' : 'adopted' };
}

export function decideAdoption(
  facts: AdoptionFacts,
  lease: Lease,
  force: boolean,
): AdoptionDecision {
  const { metadata } = facts;
  const { namespace = '' } = lease.metadata;
  const owner = referenceTo(lease);
  const unreachable = whyOutOfReach(facts, namespace, isNamespaceType(owner));
  if (unreachable) return refuse(unreachable);

  const kept = keptMarkOf(metadata);
  const mark = force ? undefined : markOf(facts, lease);
  if (facts.namespaced && isNamespaceType(owner)) return { kind: 'inside', mark };
  if (metadata.deletionTimestamp) return refuse('it is being deleted');
  if (metadata.ownerReferences?.some(({ uid }) => uid === owner.uid))
    return decideForOwned(kept !== undefined, mark);
  const others = otherOwnersOf(metadata, lease);
  if (mark && mark !== kept) return decideForMarked(others, mark);
  const beside = others.length > 0 ? decideBesideOwners(others, owner) : undefined;
  if (beside && beside.kind !== 'adopt') return beside;
  if (mark) return refuse(`it is kept (${mark}); --force adopts it`);
  const shared = facts.namespaced || force || beside ? undefined : whyShared(metadata, namespace);
  return shared ? refuse(`${shared}; --force adopts it`) : { kind: 'adopt' };
}
