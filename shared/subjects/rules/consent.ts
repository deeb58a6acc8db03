import type { Labels, Metadata } from '../../kube/objects.js';
import { ARMED_BY_ANNOTATION, POD_BACKED_LABEL, REAP_LABEL } from '../../lease/labels.js';
import { standingMarkOf } from './keep-marks.js';
import { isNotedKept, keptNote } from './note.js';

export type Consent = 'delete' | 'evict' | 'none';

const UID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;

/** What the label says of any object. An unknown value counts as a refusal. A UID speaks for one pod alone. */
export function consentIn(labels: Labels | undefined): Consent | undefined {
  const value = labels?.[REAP_LABEL];
  if (value === undefined || UID.test(value)) return undefined;
  if (value === 'true') return 'delete';
  return value === 'evict' ? 'evict' : 'none';
}

type Labelled = Pick<Metadata, 'uid' | 'labels' | 'annotations'>;

/** What `keep` has left on it, as the user would find it. */
export function keptMarkOf(object: Labelled): string | undefined {
  if (consentIn(object.labels) === 'none') return `${REAP_LABEL}=${object.labels?.[REAP_LABEL]}`;
  return isNotedKept(object) ? `${ARMED_BY_ANNOTATION}: ${object.uid} kept` : undefined;
}

/**
 * The merge patch that keeps an object. A label that a pod already has stays as it is, because
 * `kubectl expose` copies all of a pod's labels into a selector.
 */
export function keepingPatch(object: Labelled): object {
  if (consentIn(object.labels) === 'none') return {};
  if (object.labels?.[REAP_LABEL] !== undefined) return { annotations: keptNote(object) };
  return { labels: { [REAP_LABEL]: 'false' }, annotations: { [ARMED_BY_ANNOTATION]: null } };
}

/** A label that `keep` had left goes too, or it would be consent again. */
export function unkeepingPatch(object: Labelled): object {
  if (!keptMarkOf(object)) return {};
  const annotations = isNotedKept(object) ? { [ARMED_BY_ANNOTATION]: null } : undefined;
  return { labels: { [REAP_LABEL]: null }, annotations };
}

/** `armed`: by the plugin, whose label names the pod's UID. `kept`: by its note, or by a keep mark. */
export type PodConsent = Consent | 'armed' | 'kept';

export function podConsentOf(pod: Labelled): PodConsent | undefined {
  const said = consentIn(pod.labels);
  if (said === 'none') return said;
  if (isNotedKept(pod) || standingMarkOf(pod)) return 'kept';
  return pod.uid !== undefined && pod.labels?.[REAP_LABEL] === pod.uid ? 'armed' : said;
}

export function isGiven(consent: PodConsent | undefined): boolean {
  return consent !== undefined && consent !== 'none' && consent !== 'kept';
}

export function givesConsent(labels: Labels | undefined): boolean {
  return isGiven(consentIn(labels));
}

export type NamespaceConsent = Consent | 'never';

/** A Namespace has one more value than a pod: a veto. */
export function namespaceConsentIn(labels: Labels | undefined): NamespaceConsent | undefined {
  return labels?.[REAP_LABEL] === 'never' ? 'never' : consentIn(labels);
}

/** The pod's word overrides its Namespace's, unless that is a veto. Arming turns no eviction into a deletion. */
export function combineConsent(
  pod: PodConsent | undefined,
  namespace: NamespaceConsent | undefined,
): Consent {
  if (namespace === 'never' || pod === 'kept') return 'none';
  if (pod === 'armed') return namespace === 'evict' ? 'evict' : 'delete';
  return pod ?? namespace ?? 'none';
}

export function consentOf(pod: Labelled, namespace: Labels | undefined): Consent {
  return combineConsent(podConsentOf(pod), namespaceConsentIn(namespace));
}

/** Whether a Lease's or a Namespace's labels forbid stamping. */
export function forbidsStamp(labels: Labels | undefined): boolean {
  return labels?.[POD_BACKED_LABEL] === 'false';
}
