// A Namespace on a heartbeat. It is deleted only if it is armed itself, and the Lease inside it names
// its UID. Whoever may only write Leases can do the second, but not the first.

import { withLabels, withMetadata, withoutLabel, type Metadata } from '../../../kube/objects.js';
import { isKind } from '../../../lease/kind.js';
import {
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
import { keptMarkOf, namespaceConsentIn } from '../../rules/consent.js';
import { standingMarkOf } from '../../rules/keep-marks.js';
import { hasNote } from '../../rules/note.js';

/** On a Namespace that we have made, until its UID is known. It lets anyone finish the arming. */
export const ARMING = 'pending';

/** Why this Namespace must never be armed or deleted. `isServers`: a server runs in it. */
export function whyProtected({ name, labels }: Metadata, isServers: boolean): string | undefined {
  if (name === 'default' || name.startsWith('kube-')) return 'it belongs to the cluster itself';
  if (isServers) return 'the reaper runs in it';
  return namespaceConsentIn(labels) === 'never' ? `it is labelled ${REAP_LABEL}=never` : undefined;
}

/** By `keep`, by its label, or by a keep mark. */
export function isKeptNamespace(metadata: Metadata): boolean {
  return Boolean(keptMarkOf(metadata) ?? standingMarkOf(metadata));
}

export function isArmed(metadata: Metadata): boolean {
  const { uid, labels } = metadata;
  return uid !== undefined && labels?.[ARMED_LABEL] === uid && !isKeptNamespace(metadata);
}

/** We have made it, and nobody has finished arming it, or kept it. */
export function isHalfArmed(metadata: Metadata): boolean {
  return (
    metadata.labels?.[ARMED_LABEL] === ARMING && wasArmed(metadata) && !isKeptNamespace(metadata)
  );
}

/** Whether it may be armed without force, unless it has been kept since. A copy of one may not. */
export function wasArmed({ uid, labels, annotations, managedFields = [] }: Metadata): boolean {
  const mark = labels?.[ARMED_LABEL];
  return (
    // This mark names no UID, so only its writer tells it from a copy's.
    (mark === ARMING && managedFields.some(({ manager }) => manager === FIELD_MANAGER)) ||
    mark === uid ||
    hasNote({ uid, annotations })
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
