// The two things that a client does to a pod: give or withdraw its consent, and delete it.

import { hasStatus } from '../kube/errors.js';
import type { Call } from '../kube/http/transport.js';
import type { KubeObject } from '../kube/objects.js';
import { consentIn } from '../reaping/consent.js';
import { REAP_LABEL } from '../lease/labels.js';
import type { Client } from '../store/client.js';
import { retryConflicts } from '../store/update.js';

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
