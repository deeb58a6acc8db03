// What to answer for a new Lease, given its Pod and Namespace. Pure.

import type { Labels, Metadata } from '../../shared/kube/objects.js';
import { POD_BACKED_LABEL } from '../../shared/lease/labels.js';
import type { Lease } from '../../shared/lease/lease.js';
import { howToConsent } from '../../shared/store/wording.js';
import { mayStamp, stamped } from '../../shared/subjects/pod/rules/stamp.js';
import { consentIn, podConsentOf } from '../../shared/subjects/rules/consent.js';
import type { AdmissionOutcome } from '../metrics.js';
import type { Answer, PatchOperation } from './review.js';

export interface AdmissionDecision extends Answer {
  readonly outcome: AdmissionOutcome;
}

export const SKIPPED: AdmissionDecision = { outcome: 'skipped' };

/** Under OwnerReferencesPermissionEnforcement, an update that changes owners needs `delete`. */
const OWNER_WARNING = `this Lease is now owned by its pod; an update that drops ownerReferences may be refused unless you may delete the Lease; to opt out, create it with the label ${POD_BACKED_LABEL}=false`;

/**
 * Sets whole fields, with `add`. That applies whether or not the field exists, and a patch that
 * does not apply rejects the write even under `failurePolicy: Ignore`.
 */
function patchBetween(before: Metadata, after: Metadata): PatchOperation[] {
  const patch: PatchOperation[] = [];
  if (Object.entries(after.labels ?? {}).some(([key, value]) => before.labels?.[key] !== value)) {
    patch.push({ op: 'add', path: '/metadata/labels', value: after.labels });
  }
  if (!before.ownerReferences?.length) {
    patch.push({ op: 'add', path: '/metadata/ownerReferences', value: after.ownerReferences });
  }
  return patch;
}

export function decide(
  lease: Lease,
  pod: Metadata,
  namespace: Metadata,
  stampLabels: Labels,
  isOurs = false,
): AdmissionDecision {
  if (!pod.uid || !mayStamp(lease, pod, namespace.labels, isOurs)) return SKIPPED;
  const patch = patchBetween(lease.metadata, stamped(lease, pod.uid, stampLabels).metadata);
  // Somebody who wrote `reap=false` has already decided, and needs no advice.
  const undecided = (podConsentOf(pod) ?? consentIn(namespace.labels)) === undefined;
  const warnings = [
    undecided &&
      `this Lease backs a pod that will not be reaped when it expires; to allow that: ${howToConsent(namespace.name, pod.name)}`,
    !isOurs && !lease.metadata.ownerReferences?.length && OWNER_WARNING,
  ].filter((text) => text !== false);
  return { outcome: patch.length > 0 ? 'stamped' : 'unchanged', patch, warnings };
}
