// What a client does to a pod: give or withdraw its consent.

import { hasStatus } from '../../kube/errors.js';
import type { KubeObject, Labels } from '../../kube/objects.js';
import { REAP_LABEL } from '../../lease/labels.js';
import type { Client } from '../../store/client.js';
import { alteredError } from '../../store/intact.js';
import { retryConflicts } from '../../store/update.js';
import { howToConsent } from '../../store/wording.js';
import { describeTopOwner, type ObjectScope } from '../owner/dependents.js';
import { consentIn, givesConsent } from '../rules/consent.js';
import { keepMarkOf } from '../rules/keep-marks.js';

/** Only the pod with this UID, and only if it has this resourceVersion, where one is given. */
export async function setReapLabel(
  client: Client,
  { name, namespace, uid, resourceVersion }: KubeObject['metadata'],
  value: 'true' | 'evict' | 'false',
): Promise<KubeObject> {
  const metadata = { uid, resourceVersion, labels: { [REAP_LABEL]: value } };
  const pod = await client.pods(namespace).patch(name, { metadata });
  if (pod.metadata.labels?.[REAP_LABEL] === value) return pod;
  throw alteredError('pod', pod, `without ${REAP_LABEL}=${value}`);
}

/** Returns the pod once it consents, or else a warning. */
export async function labelForReaping(
  client: Client,
  first: KubeObject,
  inherited: Labels | undefined,
  force = false,
): Promise<KubeObject | string> {
  const { name, namespace = '', uid } = first.metadata;
  let known: KubeObject | undefined = first;
  return retryConflicts(client.clock, async () => {
    const { metadata } = known ?? (await client.pods(namespace).get(name));
    known = undefined;
    if (metadata.uid !== uid) return `pod ${name} was replaced`;
    if (givesConsent(metadata.labels)) return { metadata };
    if (consentIn(metadata.labels) === 'none' && !force) {
      return `pod ${name} is kept (${REAP_LABEL}=${metadata.labels?.[REAP_LABEL]}), and will not be reaped: --force relabels it`;
    }
    const mark = force ? undefined : keepMarkOf(metadata);
    if (mark && !givesConsent(inherited))
      return `pod ${name} is marked "${mark}", and will not be reaped: --force labels it`;
    try {
      // The pod's label overrides the Namespace's, so it must not turn an eviction into a deletion.
      return await setReapLabel(
        client,
        metadata,
        consentIn(inherited) === 'evict' ? 'evict' : 'true',
      );
    } catch (error) {
      if (!hasStatus(error, 403)) throw error;
      if (givesConsent(inherited) && consentIn(metadata.labels) === undefined) return { metadata };
      const consent = inherited
        ? 'it has no consent to be reaped'
        : 'its consent to be reaped is unknown';
      return `you may not patch pod ${name}, and ${consent}. To give it: ${howToConsent(namespace, name)}`;
    }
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
