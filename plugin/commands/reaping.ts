// What the plugin can tell, and arrange, about a pod's reaping.

import { setReapLabel } from '../../shared/heartbeat/pods.js';
import type { Environment } from '../../shared/kube/config/connection.js';
import { hasStatus } from '../../shared/kube/errors.js';
import type { KubeObject, Labels } from '../../shared/kube/objects.js';
import { unlessForbidden } from '../../shared/kube/retry.js';
import { consentIn, givesConsent } from '../../shared/lease/consent.js';
import { LEADER_LEASE, REAP_LABEL } from '../../shared/lease/labels.js';
import { firstObserved, statusOf } from '../../shared/lease/state.js';
import { PRODUCT } from '../../shared/product.js';
import type { Client } from '../../shared/store/client.js';
import { confirmServerTime } from '../../shared/store/server-time.js';
import { retryConflicts } from '../../shared/store/update.js';
import { howToConsent } from '../../shared/store/wording.js';
import type { Streams } from '../output/streams.js';

const LOOKUP_TIMEOUT_MS = 2000;

export function serverNamespace(env: Environment): string {
  return env.KUBECTL_LEASE_SERVER_NAMESPACE || PRODUCT;
}

/** Undefined if the caller may not read the Namespace. */
export async function namespaceLabels(client: Client, name: string): Promise<Labels | undefined> {
  const namespace = await client.namespaces().get(name).catch(unlessForbidden);
  return namespace && (namespace.metadata.labels ?? {});
}

/** Returns a warning if the pod may be left without consent. */
export async function labelForReaping(
  client: Client,
  first: KubeObject,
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
    const inherited = await namespaceLabels(client, namespace);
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

/** Undefined if the caller cannot tell. */
export async function isReaperRunning(
  client: Client,
  env: Environment,
): Promise<boolean | undefined> {
  try {
    const leases = client.leases(serverNamespace(env));
    const lease = await leases.find(LEADER_LEASE, { timeoutMs: LOOKUP_TIMEOUT_MS });
    if (!lease) return false;
    const seen = firstObserved(lease, client.now());
    await confirmServerTime(client, [seen]);
    return statusOf(seen, client.now()).state === 'Live';
  } catch {
    return undefined;
  }
}

export async function warnIfNoReaper(
  client: Client,
  streams: Streams,
  env: Environment,
): Promise<void> {
  if ((await isReaperRunning(client, env)) !== false) return;
  streams.warn(
    'no reaper is running, so the pod will outlive its heartbeat: see "kubectl lease doctor"',
  );
}

/** For a pod whose Lease has been deleted. */
export async function warnIfDoomed(
  client: Client,
  { metadata }: KubeObject,
  streams: Streams,
): Promise<void> {
  const { name, namespace } = metadata;
  const pod = await client.pods(namespace).find(name).catch(unlessForbidden);
  if (!givesConsent(pod?.metadata.labels) || pod?.metadata.deletionTimestamp) return;
  streams.warn(
    `pod ${name} is labelled for reaping, and will be reaped unless it gets a new Lease: "kubectl lease keep pod/${name}" saves it`,
  );
}
