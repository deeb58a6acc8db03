import type { Labels } from '../kube/objects.js';
import { POD_BACKED_LABEL, REAP_LABEL } from './labels.js';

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

/** The Pod's label overrides its Namespace's. */
export function consentOf(pod: Labels | undefined, namespace: Labels | undefined): Consent {
  return consentIn(pod) ?? consentIn(namespace) ?? 'none';
}

/** Whether a Lease's or a Namespace's labels forbid stamping. */
export function forbidsStamp(labels: Labels | undefined): boolean {
  return labels?.[POD_BACKED_LABEL] === 'false';
}
