// A Namespace on a heartbeat. It is deleted only if it is armed itself, and the Lease inside it names
// its UID. Whoever may only write Leases can do the second, but not the first.

import { withLabels, withMetadata, withoutLabel, type Metadata } from '../../../kube/objects.js';
import { isKind } from '../../../lease/kind.js';
import {
  ARMED_BY_ANNOTATION,
  ARMED_LABEL,
  KIND_LABEL,
  NAMESPACE_LEASE,
  NAMESPACE_UID_LABEL,
  POD_BACKED_LABEL,
  REAP_LABEL,
} from '../../../lease/labels.js';
import type { Lease } from '../../../lease/lease.js';
import { holderOf } from '../../../lease/state.js';
import { FIELD_MANAGER } from '../../../product.js';
import { consentIn, namespaceConsentIn } from '../../rules/consent.js';

/** On a Namespace that we have made, until its UID is known. It lets anyone finish the arming. */
export const ARMING = 'pending';

/** Why this Namespace must never be armed or deleted. `isServers`: a server runs in it. */
export function whyProtected({ name, labels }: Metadata, isServers: boolean): string | undefined {
  if (name === 'default' || name.startsWith('kube-')) return 'it belongs to the cluster itself';
  if (isServers) return 'the reaper runs in it';
  return namespaceConsentIn(labels) === 'never' ? `it is labelled ${REAP_LABEL}=never` : undefined;
}

/** A label of `reap=false`, which `keep` sets, outweighs the mark. */
export function isArmed({ uid, labels }: Metadata): boolean {
  return uid !== undefined && labels?.[ARMED_LABEL] === uid && consentIn(labels) !== 'none';
}

/** What `keep` writes in the annotation. The label alone could be changed for the sake of the pods. */
export function keptNote({ uid }: Metadata): string {
  return `${uid} kept`;
}

export function isKeptNamespace(metadata: Metadata): boolean {
  return (
    consentIn(metadata.labels) === 'none' ||
    metadata.annotations?.[ARMED_BY_ANNOTATION] === keptNote(metadata)
  );
}

/** Whether it may be armed without force, unless it has been kept since. A copy of one may not. */
export function wasArmed({ uid, labels, annotations, managedFields = [] }: Metadata): boolean {
  const mark = labels?.[ARMED_LABEL];
  return (
    // This mark names no UID, so only its writer tells it from a copy's.
    (mark === ARMING && managedFields.some(({ manager }) => manager === FIELD_MANAGER)) ||
    mark === uid ||
    Boolean(annotations?.[ARMED_BY_ANNOTATION]?.startsWith(`${uid} `))
  );
}

/** The UID of the Namespace that this Lease keeps alive. Undefined if it is no such heartbeat. */
export function namespaceUidOf(lease: Lease): string | undefined {
  const isHeartbeat = isKind(lease, 'namespace') && holderOf(lease) === NAMESPACE_LEASE;
  return isHeartbeat ? lease.metadata.labels?.[NAMESPACE_UID_LABEL] : undefined;
}

/** A restored Lease may have an owner that is gone. The reaper does not watch one that opts out of stamping. */
export function forNamespace(lease: Lease, uid: string): Lease {
  const unowned = withMetadata(withoutLabel(lease, POD_BACKED_LABEL), { ownerReferences: [] });
  return withLabels(unowned, { [KIND_LABEL]: 'namespace', [NAMESPACE_UID_LABEL]: uid });
}
