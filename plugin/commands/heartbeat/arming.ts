// What the plugin can tell, and arrange, about a pod's reaping.

import type { KubeObject, Labels } from '../../../shared/kube/objects.js';
import { unlessForbidden } from '../../../shared/kube/retry.js';
import { givesConsent, namespaceConsentIn } from '../../../shared/reaping/consent.js';
import type { Client } from '../../../shared/store/client.js';
import type { Streams } from '../../output/streams.js';

/** Undefined if the caller may not read the Namespace. */
export async function namespaceLabels(client: Client, name: string): Promise<Labels | undefined> {
  const namespace = await client.namespaces().get(name).catch(unlessForbidden);
  return namespace && (namespace.metadata.labels ?? {});
}

/** For a pod whose Lease has been deleted. */
export async function warnIfDoomed(
  client: Client,
  { metadata }: KubeObject,
  streams: Streams,
): Promise<void> {
  const { name, namespace = '' } = metadata;
  const pod = await client.pods(namespace).find(name).catch(unlessForbidden);
  if (!givesConsent(pod?.metadata.labels) || pod?.metadata.deletionTimestamp) return;
  if (namespaceConsentIn(await namespaceLabels(client, namespace)) === 'never') return;
  streams.warn(
    `pod ${name} is labelled for reaping, and will be reaped unless it gets a new Lease: "kubectl lease keep pod/${name}" saves it`,
  );
}

export function listTitles(titles: readonly string[]): string {
  const rest = titles.length - 3;
  return titles.slice(0, 3).join(', ') + (rest > 0 ? ` and ${rest} more` : '');
}
