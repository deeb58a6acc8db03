import { createOrRenew } from '../heartbeat/create-or-renew.js';
import { checkPlace } from '../heartbeat/dependents.js';
import { withHeartbeat, type BeatOptions } from '../heartbeat/loop.js';
import { makeOwner, nameOf, ownershipIn, readHome } from '../heartbeat/owner.js';
import { Discovery, kindOf } from '../kube/discovery.js';
import { GC_LABEL } from '../lease/labels.js';
import { dependentKindsOf, referenceTo } from '../heartbeat/rules/ownership.js';
import { isOwning } from '../heartbeat/rules/stamp.js';
import { checkTtlSeconds } from '../text/duration.js';
import { InputError } from '../text/input-error.js';
import { checkLabels, checkText } from '../text/names.js';
import { withConnection } from './connecting.js';
import type { Heartbeat, HeartbeatOptions, OwnedObject, OwnerReference } from './types.js';

/**
 * Creates or renews the Lease, keeps renewing it while `work` runs, and returns what `work`
 * returned. The Lease is then left to expire. An outage of the API server never stops the work.
 */
export function keepHeartbeat<T>(
  options: HeartbeatOptions,
  work: (heartbeat: Heartbeat) => Promise<T> | T,
): Promise<T> {
  return withConnection(options, async ({ client, namespace, onError }) => {
    const { name, pod = false, holder, ttlSeconds, labels = {}, signal } = options;
    const spec = {
      namespace,
      name,
      forPod: pod,
      continuous: true,
      holder: holder === undefined ? undefined : checkText('holder', holder),
      ttlSeconds: ttlSeconds === undefined ? undefined : checkTtlSeconds(ttlSeconds, 1),
      labels: checkLabels(labels, [GC_LABEL]),
    };
    const first = await createOrRenew(client, spec, { signal });
    const scope = { client, namespace, discovery: new Discovery(client) };
    let { lease } = first;
    const madeOwners = new Set<string | undefined>();
    const beating: BeatOptions = {
      signal,
      onError,
      onRenewed: (renewed) => (lease = renewed),
      madeOwner: (uid) => madeOwners.has(uid),
    };
    const ownerReference = async (
      object: OwnedObject,
      lost: AbortSignal,
    ): Promise<OwnerReference> => {
      if (!object.apiVersion || !object.kind)
        throw new InputError('the object needs its apiVersion and kind');
      const type = await scope.discovery.findExactly(object);
      checkPlace(scope, {
        type,
        metadata: { ...object.metadata, name: object.metadata?.name ?? '' },
      });
      lost.throwIfAborted();
      if (isOwning(lease) && dependentKindsOf(lease).includes(kindOf(type)))
        return referenceTo(lease);
      const ownership = ownershipIn(await readHome(client, namespace), [kindOf(type)]);
      lease = await makeOwner(client, nameOf(lease), ownership, { signal: lost });
      madeOwners.add(lease.metadata.uid);
      return referenceTo(lease);
    };
    return withHeartbeat(client, spec, first, beating, (lost) =>
      work({ signal: lost, ownerReference: (object) => ownerReference(object, lost) }),
    );
  });
}
