// A Lease as the owner of other objects, which Kubernetes deletes when the Lease goes. Pure.

import {
  jsonAnnotation,
  withAnnotation,
  withLabels,
  withoutLabel,
  type KubeObject,
  type Metadata,
  type OwnerReference,
} from '../../../kube/objects.js';
import { isKind } from '../../../lease/kind.js';
import {
  DEPENDENTS_ANNOTATION,
  KIND_LABEL,
  KINDS_ANNOTATION,
  OVERRULED_ANNOTATION,
  OWNER_LABEL,
  POD_BACKED_LABEL,
} from '../../../lease/labels.js';
import type { Lease } from '../../../lease/lease.js';
import { namespaceUidOf } from '../../namespace/rules/mark.js';
import { keptMarkOf } from '../../rules/consent.js';
import { keepMarksOf } from '../../rules/keep-marks.js';
import { withDependents } from './dependent-names.js';

const MAX_OVERRULED = 200;
/** Once its Service has gone, one of these can keep Kubernetes from emptying a Namespace. */
const SERVED_FROM_A_NAMESPACE = [
  'apiservice.apiregistration.k8s.io',
  'mutatingwebhookconfiguration.admissionregistration.k8s.io',
  'validatingwebhookconfiguration.admissionregistration.k8s.io',
];

/** Where to look for dependents. Anyone who may write the Lease can change it: it is only a hint. */
export function dependentKindsOf(lease: Lease): string[] {
  return lease.metadata.annotations?.[KINDS_ANNOTATION]?.split(',').filter(Boolean) ?? [];
}

function recorded(lease: Lease, titles: readonly string[]): Lease {
  const kinds = titles.map((title) => title.slice(0, title.indexOf('/')));
  const all = [...new Set([...dependentKindsOf(lease), ...kinds])].sort();
  return withDependents(withAnnotation(lease, KINDS_ANNOTATION, all.join(',')), titles);
}

/** Whether adopting these would add nothing to what the Lease says of its dependents. */
export function isRecorded(lease: Lease, titles: readonly string[]): boolean {
  const before = lease.metadata.annotations;
  const after = recorded(lease, titles).metadata.annotations;
  return [KINDS_ANNOTATION, DEPENDENTS_ANNOTATION].every((key) => before?.[key] === after?.[key]);
}

/**
 * Makes the Lease an owner, and records its new dependents. Each title is as `deployment.apps/web`,
 * or `deployment.apps/` if it has no name yet.
 */
export function owning(lease: Lease, titles: readonly string[]): Lease {
  // A Namespace's Lease only records them: the Namespace is their owner.
  if (isKind(lease, 'namespace')) return recorded(lease, titles);
  // The reaper does not watch a Lease that opts out of stamping, and an owner is never stamped.
  const watched = withoutLabel(lease, POD_BACKED_LABEL);
  return recorded(withLabels(watched, { [KIND_LABEL]: 'owner', [OWNER_LABEL]: 'true' }), titles);
}

function overruledIn(lease: Lease): unknown[] {
  const titles = jsonAnnotation(lease, OVERRULED_ANNOTATION);
  return Array.isArray(titles) ? titles : [];
}

/** What `withOverruled` records for an object that is adopted by force. */
export function overrulings(title: string, object: Partial<Metadata>): string[] {
  return keepMarksOf(object).map((mark) => `${title} ${mark}`);
}

/** Records the keep marks that adoption by force has overruled. Beyond the limit, the oldest count again. */
export function withOverruled(lease: Lease, marks: readonly string[]): Lease {
  if (marks.length === 0) return lease;
  const all = [...new Set([...overruledIn(lease), ...marks])].slice(-MAX_OVERRULED);
  return withAnnotation(lease, OVERRULED_ANNOTATION, JSON.stringify(all));
}

/** What says that this Lease must not have the object deleted, if anything does. */
export function markAgainst(
  lease: Lease,
  title: string,
  object: Partial<Metadata>,
): string | undefined {
  const overruled = overruledIn(lease);
  const mark = keepMarksOf(object).find((one) => !overruled.includes(`${title} ${one}`));
  return mark ?? keptMarkOf(object);
}

/** Whether it is of a kind that a heartbeat has as an owner. */
export function isHeartbeatType(type: Pick<KubeObject, 'apiVersion' | 'kind'>): boolean {
  return isLeaseType(type) || isNamespaceType(type);
}

/** The owner that makes an object go when this Lease expires. */
export function referenceTo(lease: Lease): OwnerReference {
  const { name, namespace = '', uid = '' } = lease.metadata;
  if (!isKind(lease, 'namespace'))
    return { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', name, uid };
  return { apiVersion: 'v1', kind: 'Namespace', name: namespace, uid: namespaceUidOf(lease) ?? '' };
}

/**
 * The reference that an object of this kind should have. Kubernetes is sure to delete a dependent
 * before its owner only if it blocks the owner. No other kind does, since its finalizers would then
 * hold the Namespace up.
 */
export function referenceFor(kind: string, owner: OwnerReference): OwnerReference {
  const mustGoFirst = isNamespaceType(owner) && SERVED_FROM_A_NAMESPACE.includes(kind);
  return mustGoFirst ? { ...owner, blockOwnerDeletion: true } : owner;
}

export function isNamespaceType(type: Pick<KubeObject, 'apiVersion' | 'kind'>): boolean {
  return type.kind === 'Namespace' && type.apiVersion === 'v1';
}

export function isLeaseType(type: Pick<KubeObject, 'apiVersion' | 'kind'>): boolean {
  return type.kind === 'Lease' && /^coordination\.k8s\.io\//.test(type.apiVersion ?? '');
}

export function isDependent({ metadata }: KubeObject, lease: Lease): boolean {
  return (metadata.ownerReferences ?? []).some(({ uid }) => uid === lease.metadata.uid);
}
