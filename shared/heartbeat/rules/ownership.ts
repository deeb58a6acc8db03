// A Lease as the owner of other objects, which Kubernetes deletes when the Lease goes. Pure.

import {
  withAnnotation,
  withLabels,
  type KubeObject,
  type OwnerReference,
} from '../../kube/objects.js';
import { KINDS_ANNOTATION, OWNER_LABEL } from '../../lease/labels.js';
import type { Lease } from '../../lease/lease.js';
import { dependentNamesOf, describeDependents, withDependents } from './record.js';
import { shielded } from './stamp.js';

export { dependentNamesOf, describeDependents } from './record.js';

export interface Ownership {
  readonly namespaceUid: string;
  /** The new dependents, each as `deployment.apps/web`, or `deployment.apps/` if it has no name yet. */
  readonly titles: readonly string[];
}

/** Where to look for dependents. Anyone who may write the Lease can change it: it is only a hint. */
export function dependentKindsOf(lease: Lease): string[] {
  return lease.metadata.annotations?.[KINDS_ANNOTATION]?.split(',').filter(Boolean) ?? [];
}

export function owning(lease: Lease, { namespaceUid, titles }: Ownership): Lease {
  const labelled = withLabels(shielded(lease, namespaceUid), { [OWNER_LABEL]: 'true' });
  const kinds = titles.map((title) => title.slice(0, title.indexOf('/')));
  const all = [...new Set([...dependentKindsOf(lease), ...kinds])].sort();
  return withDependents(withAnnotation(labelled, KINDS_ANNOTATION, all.join(',')), titles);
}

export function referenceTo({ metadata: { name, uid = '' } }: Lease): OwnerReference {
  return { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', name, uid };
}

export function isLeaseType(type: Pick<KubeObject, 'apiVersion' | 'kind'>): boolean {
  return type.kind === 'Lease' && /^coordination\.k8s\.io\//.test(type.apiVersion ?? '');
}

export function isDependent({ metadata }: KubeObject, lease: Lease): boolean {
  return (metadata.ownerReferences ?? []).some(({ uid }) => uid === lease.metadata.uid);
}
