// The only code in the server that deletes a pod, or a Lease that owns objects. It decides nothing.

import { ApiError, hasStatus, isUnknownOutcome, messageOf } from '../../shared/kube/errors.js';
import type { KubeObject } from '../../shared/kube/objects.js';
import type { Reap } from '../../shared/reaping/decision.js';
import { callIn, type LeaderContext } from './leader-context.js';

export type Removal =
  | { readonly kind: 'removed' }
  /** Somebody else was first. */
  | { readonly kind: 'gone' }
  /** The API server said no: a role, a policy or a disruption budget is in the way. */
  | { readonly kind: 'refused'; readonly error: ApiError };

/** The request is sent once, with the object's UID and resourceVersion. A conflict is thrown. */
export async function remove(
  leader: LeaderContext,
  noun: 'pod' | 'lease',
  object: KubeObject,
  action: Reap['action'],
): Promise<Removal> {
  const { name, namespace, uid } = object.metadata;
  const resource = noun === 'pod' ? leader.client.pods(namespace) : leader.client.leases(namespace);
  const removal = { ...callIn(leader), gracePeriodSeconds: leader.options.gracePeriodSeconds };
  try {
    await (action === 'evict' ? resource.evict(object, removal) : resource.delete(object, removal));
    return { kind: 'removed' };
  } catch (error) {
    if (hasStatus(error, 404)) return { kind: 'gone' };
    if (hasStatus(error, 409)) throw error;
    const isUnknown = isUnknownOutcome(error) || leader.signal.aborted;
    if (!isUnknown && error instanceof ApiError) return { kind: 'refused', error };
    if (!isUnknown) throw error;
    const warn = (): void =>
      leader.log.warn(
        { namespace, [noun]: name, uid, error: messageOf(error) },
        `a request to remove a ${noun} may have been applied`,
      );
    const current = await resource.find(name, callIn(leader)).catch((fault: unknown) => {
      warn();
      throw fault;
    });
    if (!current || current.metadata.uid !== uid || current.metadata.deletionTimestamp) {
      return { kind: 'removed' };
    }
    // A second disruption budget, or a policy's webhook that is down, refuses with a 500.
    if (hasStatus(error, 500)) return { kind: 'refused', error };
    warn();
    throw error;
  }
}
