import type { Labels } from '../../kube/objects.js';
import { POD_BACKED_LABEL, REAP_LABEL } from '../../lease/labels.js';

export type Consent = 'delete' | 'evict' | 'none';

/** What one object's labels say. An unknown value counts as a refusal. */
export function consentIn(labels: Labels | undefined): Consent | undefined {
  const value = labels?.[REAP_LABEL];
  if (value === undefined) return undefined;
  if (value === 'true') return 'delete';
  return value === 'evict' ? 'evict' : 'none';
}

export function givesConsent(labels: Labels | undefined): boolean {
  return (consentIn(labels) ?? 'none') !== 'none';
}

export type NamespaceConsent = Consent | 'never';

/** A Namespace has one more value than a pod: a veto. */
export function namespaceConsentIn(labels: Labels | undefined): NamespaceConsent | undefined {
  return labels?.[REAP_LABEL] === 'never' ? 'never' : consentIn(labels);
}

/** The Pod's label overrides its Namespace's, unless that is a veto. */
export function combineConsent(
  pod: Consent | undefined,
  namespace: NamespaceConsent | undefined,
): Consent {
  return namespace === 'never' ? 'none' : (pod ?? namespace ?? 'none');
}

export function consentOf(pod: Labels | undefined, namespace: Labels | undefined): Consent {
  return combineConsent(consentIn(pod), namespaceConsentIn(namespace));
}

/** Whether a Lease's or a Namespace's labels forbid stamping. */
export function forbidsStamp(labels: Labels | undefined): boolean {
  return labels?.[POD_BACKED_LABEL] === 'false';
}
