import { checkPlace, objectScope } from '../heartbeat/dependents.js';
import { makeOwner, nameOf, ownershipIn, readNamespace } from '../heartbeat/owner-lease.js';
import { planHeartbeat } from '../heartbeat/plan.js';
import { dependentKindsOf, referenceTo } from '../heartbeat/rules/ownership.js';
import { HeartbeatSession } from '../heartbeat/session.js';
import { kindOf } from '../kube/discovery.js';
import { isKind } from '../lease/kind.js';
import { GC_LABEL } from '../lease/labels.js';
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
    const plan = await planHeartbeat(client, {
      subject: pod ? { kind: 'pod', name, reap: false } : { kind: 'member', name, watch: false },
      namespace,
      continuous: true,
      holder: holder === undefined ? undefined : checkText('holder', holder),
      ttlSeconds: ttlSeconds === undefined ? undefined : checkTtlSeconds(ttlSeconds, 1),
      labels: checkLabels(labels, [GC_LABEL]),
    });
    const session = await HeartbeatSession.start(client, plan, { signal, onError });
    const { loop } = session;
    const scope = objectScope({ client, namespace });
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
      const kinds = isKind(loop.lease, 'owner') ? dependentKindsOf(loop.lease) : [];
      if (!kinds.includes(kindOf(type))) {
        const ownership = ownershipIn(await readNamespace(client, namespace), [
          `${kindOf(type)}/${object.metadata?.name ?? ''}`,
        ]);
        loop.lease = await makeOwner(client, nameOf(loop.lease), ownership, { signal: lost });
        loop.pin();
      }
      return referenceTo(loop.lease);
    };
    const ending = (): Promise<unknown> => session.end().catch(onError);
    return session
      .during(
        (lost) => work({ signal: lost, ownerReference: (object) => ownerReference(object, lost) }),
        signal,
      )
      .finally(ending);
  });
}
