// Calling a pod's deletion off.

import { lossOf, lost } from '../../heartbeat/loop.js';
import { hasStatus } from '../../kube/errors.js';
import type { KubeObject } from '../../kube/objects.js';
import { whyRefused } from '../../lease/guards.js';
import { isKind } from '../../lease/kind.js';
import type { Lease } from '../../lease/lease.js';
import { withLease } from '../../store/update.js';
import type { ObjectScope } from '../owner/dependents.js';
import { Keeping } from '../owner/keeping.js';
import { setReapLabel } from './arming.js';

/** Withdraws its consent, takes it from any heartbeat that adopted it, and deletes its own Lease. */
export async function keepPod(
  scope: ObjectScope,
  keeping: Keeping,
  name: string,
  force: boolean,
): Promise<{ readonly pod: KubeObject; readonly lease: Lease | undefined }> {
  const { client, namespace } = scope;
  const pods = client.pods(namespace);
  const { metadata } = await pods.get(name);
  // Whatever else has changed in the pod, keeping it is safe.
  const pod = await setReapLabel(
    client,
    { ...metadata, resourceVersion: undefined },
    'false',
  ).catch(async (error: unknown) => {
    // The API server reports a patch with the UID of an earlier pod as invalid.
    const current = hasStatus(error, 404, 409, 422) ? await pods.find(name) : { metadata };
    if (current?.metadata.uid === metadata.uid) throw error;
    throw lossOf(`pod ${name}`, current?.metadata.uid);
  });
  if (pod.metadata.deletionTimestamp) throw lost(`pod ${name} is already terminating`);
  if (pod.metadata.ownerReferences?.length) {
    const object = { type: await scope.discovery.find('pods'), metadata: pod.metadata };
    await keeping.checkOwnersStay(await keeping.keep(object));
  }
  const leases = client.leases(namespace);
  const lease = await withLease(leases, name, async (seen) => {
    if (!seen || !isKind(seen.lease, 'pod') || whyRefused(seen.lease, 'delete', force))
      return undefined;
    await leases.delete(seen.lease);
    return seen.lease;
  });
  return { pod, lease };
}
