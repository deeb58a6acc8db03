// What a client does to a pod once it has written its Lease: give its consent, and change its note.

import { lossOf, lost } from '../../heartbeat/loop.js';
import type { Terms } from '../../heartbeat/rules/terms.js';
import { hasStatus } from '../../kube/errors.js';
import type { KubeObject, Labels, Metadata } from '../../kube/objects.js';
import { unlessForbidden } from '../../kube/retry.js';
import { REAP_LABEL } from '../../lease/labels.js';
import type { Lease } from '../../lease/lease.js';
import type { Client } from '../../store/client.js';
import { alteredError } from '../../store/intact.js';
import { retryConflicts } from '../../store/update.js';
import { howToConsent } from '../../store/wording.js';
import { describeTopOwner, type ObjectScope } from '../objects/dependents.js';
import { consentOf, givesConsent, isGiven, keptMarkOf, podConsentOf } from '../rules/consent.js';
import { overruling, standingMarkOf } from '../rules/keep-marks.js';
import { armedNote } from '../rules/note.js';

export interface PodArming {
  /** Give the pod's consent. Without this, only its note is written. */
  readonly reap: boolean;
  /** Its label was set when it was made, before it had a UID. */
  readonly isOurs?: boolean | undefined;
  /** The labels of its Namespace. Undefined if they could not be read. */
  readonly inherited: Labels | undefined;
}

function whyKept(pod: Metadata): string | undefined {
  const kept = keptMarkOf(pod);
  if (kept) return `pod ${pod.name} is kept (${kept}), and will not be reaped: --force relabels it`;
  const mark = standingMarkOf(pod);
  return mark && `pod ${pod.name} is marked "${mark}", and will not be reaped: --force labels it`;
}

/** For a caller who may not patch the pod. Undefined if it consents all the same. */
function whyNotArmed(pod: Metadata, { inherited }: PodArming): string | undefined {
  if (consentOf(pod, inherited) !== 'none') return undefined;
  const consent = inherited
    ? 'it has no consent to be reaped'
    : 'its consent to be reaped is unknown';
  return `you may not patch pod ${pod.name}, and ${consent}. To give it: ${howToConsent(pod.namespace ?? '', pod.name)}`;
}

/** The label names the pod's UID, so that a copy of the pod does not consent. */
function armingPatch(
  pod: Metadata,
  lease: Lease,
  terms: Terms,
  { reap, isOurs }: PodArming,
): object {
  const { uid, resourceVersion } = pod;
  const note = armedNote(pod, lease, terms.ttlSeconds !== undefined);
  const annotations = { ...note, ...overruling(pod) };
  const isLabelled = reap && (isOurs === true || !givesConsent(pod.labels));
  return {
    uid,
    resourceVersion,
    annotations,
    labels: isLabelled ? { [REAP_LABEL]: uid } : undefined,
  };
}

/** Returns the pod as it now is, or a warning if it does not consent. Throws LOST if it has gone meanwhile. */
export function armPod(
  client: Client,
  first: KubeObject,
  lease: Lease,
  terms: Terms,
  arming: PodArming,
): Promise<KubeObject | string> {
  const { name, uid, deletionTimestamp } = first.metadata;
  const pods = client.pods(terms.namespace);
  let known: KubeObject | undefined = first;
  const attempt = async (): Promise<KubeObject | string> => {
    const { metadata } = known ?? (await pods.find(name)) ?? {};
    known = undefined;
    if (!metadata || metadata.uid !== uid) throw lossOf(`pod ${name}`, metadata?.uid);
    if (metadata.deletionTimestamp !== deletionTimestamp) throw lost(`pod ${name} is terminating`);
    const kept = terms.force && arming.reap ? undefined : whyKept(metadata);
    if (kept) return kept;
    const patch = { metadata: armingPatch(metadata, lease, terms, arming) };
    const pod = await pods.patch(name, patch).catch(unlessForbidden);
    if (!pod) return whyNotArmed(metadata, arming) ?? { metadata };
    if (!arming.reap || isGiven(podConsentOf(pod.metadata))) return pod;
    throw alteredError('pod', pod, `without its label ${REAP_LABEL}`);
  };
  return retryConflicts(client.clock, attempt).catch(async (error: unknown) => {
    // The API server reports a patch with the UID of an earlier pod as invalid.
    const current = hasStatus(error, 404, 422) ? await pods.find(name) : first;
    throw current?.metadata.uid === uid ? error : lossOf(`pod ${name}`, current?.metadata.uid);
  });
}

/** A warning for a controller's pod: reaping that only gets it replaced. */
export async function whyReplaced(
  scope: ObjectScope,
  { metadata }: KubeObject,
): Promise<string | undefined> {
  const controller = metadata.ownerReferences?.find((owner) => owner.controller);
  if (!controller) return undefined;
  const { title, effect } = await describeTopOwner(scope, controller);
  return `pod ${metadata.name} belongs to ${title}, so if it is reaped it will only be replaced: "kubectl lease heartbeat ${title}", or "create", would ${effect}`;
}
