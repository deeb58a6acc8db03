// What a client does to a pod: give or withdraw its consent, and delete it.

import { kindOf } from '../kube/discovery.js';
import { hasStatus } from '../kube/errors.js';
import type { Call } from '../kube/http/transport.js';
import type { KubeObject, Labels } from '../kube/objects.js';
import { REAP_LABEL } from '../lease/labels.js';
import { consentIn, givesConsent } from '../reaping/consent.js';
import type { Client } from '../store/client.js';
import { retryConflicts } from '../store/update.js';
import { howToConsent } from '../store/wording.js';
import { topOwner, type ObjectScope } from './dependents.js';

/** Only the pod with this UID, and only if it has this resourceVersion, where one is given. */
export function setReapLabel(
  client: Client,
  { name, namespace, uid, resourceVersion }: KubeObject['metadata'],
  value: 'true' | 'evict' | 'false',
): Promise<KubeObject> {
  const metadata = { uid, resourceVersion, labels: { [REAP_LABEL]: value } };
  return client.pods(namespace).patch(name, { metadata });
}

/** Deletes this very pod, and no later one of its name, unless someone has said to keep it. */
export function deletePod(
  client: Client,
  { metadata: { name, namespace, uid } }: KubeObject,
  call: Call,
): Promise<'deleted' | 'gone' | 'kept'> {
  const pods = client.pods(namespace);
  return retryConflicts(client.clock, async () => {
    const pod = await pods.find(name, call);
    if (!pod || pod.metadata.uid !== uid || pod.metadata.deletionTimestamp) return 'gone';
    if (consentIn(pod.metadata.labels) === 'none') return 'kept';
    try {
      await pods.delete(pod, call);
      return 'deleted';
    } catch (error) {
      if (hasStatus(error, 404)) return 'gone';
      throw error;
    }
  });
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
  const top = await topOwner(scope, controller).catch(
    () => `${kindOf(controller)}/${controller.name}`,
  );
  return `pod ${metadata.name} belongs to ${top}, so if it is reaped it will only be replaced: use "kubectl lease heartbeat ${top}", or "create"`;
}
