// What the plugin can tell, and arrange, about a pod's reaping.

import { setReapLabel } from '../../../shared/heartbeat/pods.js';
import { hasStatus } from '../../../shared/kube/errors.js';
import type { KubeObject, Labels } from '../../../shared/kube/objects.js';
import { unlessForbidden } from '../../../shared/kube/retry.js';
import { consentIn, givesConsent, namespaceConsentIn } from '../../../shared/reaping/consent.js';
import { REAP_LABEL } from '../../../shared/lease/labels.js';
import type { Client } from '../../../shared/store/client.js';
import { Refusal } from '../../../shared/store/errors.js';
import { retryConflicts } from '../../../shared/store/update.js';
import { howToConsent } from '../../../shared/store/wording.js';
import type { Cluster } from '../../cli/cluster.js';
import type { Streams } from '../../output/streams.js';
import { describePause, obstacleIn, readOutlook } from '../../reaping/outlook.js';

/** Undefined if the caller may not read the Namespace. */
export async function namespaceLabels(client: Client, name: string): Promise<Labels | undefined> {
  const namespace = await client.namespaces().get(name).catch(unlessForbidden);
  return namespace && (namespace.metadata.labels ?? {});
}

/** Returns a warning if the pod may be left without consent. */
export async function labelForReaping(
  client: Client,
  first: KubeObject,
  inherited: Labels | undefined,
  force: boolean,
): Promise<string | undefined> {
  const { name, namespace = '', uid } = first.metadata;
  let known: KubeObject | undefined = first;
  return retryConflicts(client.clock, async () => {
    const { metadata } = known ?? (await client.pods(namespace).get(name));
    known = undefined;
    if (metadata.uid !== uid || givesConsent(metadata.labels)) return undefined;
    if (consentIn(metadata.labels) === 'none' && !force) {
      return `pod ${name} is kept (${REAP_LABEL}=${metadata.labels?.[REAP_LABEL]}), and will not be reaped: --force relabels it`;
    }
    try {
      // The pod's label overrides the Namespace's, so it must not turn an eviction into a deletion.
      await setReapLabel(client, metadata, consentIn(inherited) === 'evict' ? 'evict' : 'true');
      return undefined;
    } catch (error) {
      if (!hasStatus(error, 403)) throw error;
      if (givesConsent(inherited) && consentIn(metadata.labels) === undefined) return undefined;
      const consent = inherited
        ? 'it has no consent to be reaped'
        : 'its consent to be reaped is unknown';
      return `you may not patch pod ${name}, and ${consent}. To give it: ${howToConsent(namespace, name)}`;
    }
  });
}

/** Call this before arming a deletion. It returns the Namespace's labels, if the caller may read them. */
export async function checkNoVeto(client: Client, namespace: string): Promise<Labels | undefined> {
  const labels = await namespaceLabels(client, namespace);
  if (namespaceConsentIn(labels) !== 'never') return labels;
  throw new Refusal(
    `namespace ${namespace} is labelled ${REAP_LABEL}=never, so nothing there may be set to be reaped`,
  );
}

export function warnIfOverruled(
  streams: Streams,
  namespace: string,
  labels: Labels | undefined,
): void {
  if (namespaceConsentIn(labels) !== 'none') return;
  streams.warn(
    `namespace ${namespace} is labelled ${REAP_LABEL}=${labels?.[REAP_LABEL]}, but a pod's own label overrides that: only "never" is a veto`,
  );
}

/** For a pod that has just been armed. It says only what it knows, and a fault is no reason to fail. */
export async function warnIfNotReaping(
  { client, namespace }: Cluster,
  streams: Streams,
  named: string | undefined,
): Promise<void> {
  const place = { namespace, namespaceLabels: undefined };
  const outlook = await readOutlook(client, named, place).catch(() => undefined);
  const why = outlook && (obstacleIn(outlook) ?? describePause(outlook, client.now()));
  if (!why) return;
  streams.warn(`${why}, so the pod may outlive its heartbeat: see "kubectl lease reaper status"`);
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
