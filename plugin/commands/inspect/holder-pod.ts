// Which pod holds a Lease? A holder is free text, so this is a match by name, for display only.

import { unlessForbidden } from '../../../shared/kube/retry.js';
import { isKind } from '../../../shared/lease/kind.js';
import type { Lease } from '../../../shared/lease/lease.js';
import { holderOf } from '../../../shared/lease/state.js';
import type { Client } from '../../../shared/store/client.js';
import { isName } from '../../../shared/text/names.js';

/** Electors write HOST or HOST_ID, and we write USER@HOST_ID. In a pod, HOST is the pod's name. */
function candidatesFor(lease: Lease): string[] {
  const { name, namespace } = lease.metadata;
  const host = holderOf(lease).replace(/^.*@/, '').replace(/_.*/, '');
  const holderFrom = `pod.${namespace}.`;
  if (host.startsWith(holderFrom)) return [host.slice(holderFrom.length)];
  // The control plane's static pods have their node's host name, and are named COMPONENT-NODE.
  return [host, `${name}-${host}`];
}

/** The name of a pod that exists in the Lease's namespace, and that the holder seems to be. */
export async function holderPodOf(client: Client, lease: Lease): Promise<string | undefined> {
  if (isKind(lease, 'pod')) return undefined;
  const pods = client.pods(lease.metadata.namespace);
  const found = await Promise.all(
    candidatesFor(lease)
      .filter(isName)
      .map((name) => pods.find(name).catch(unlessForbidden)),
  );
  return found.find(Boolean)?.metadata.name;
}
