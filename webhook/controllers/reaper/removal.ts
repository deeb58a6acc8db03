// The only code in the server that deletes a pod, an owner or a Namespace. It decides nothing.

import { ApiError, hasStatus, isUnknownOutcome, messageOf } from '../../../shared/kube/errors.js';
import type { KubeObject } from '../../../shared/kube/objects.js';
import type { Resource } from '../../../shared/kube/resource.js';
import type { Reap } from '../../../shared/reaping/decision.js';
import { splitKey, type LeaderContext } from '../../leader-context.js';
import type { ReapTarget } from './targets.js';
import { logFieldsOf } from './wording.js';

type Outcome =
  | { readonly kind: 'removed' }
  /** Somebody else was first. */
  | { readonly kind: 'gone' }
  /** The API server said no: a role, a policy or a disruption budget is in the way. */
  | { readonly kind: 'refused'; readonly error: ApiError };

/** Where the API server keeps what would be deleted. */
export function locateTarget(
  { client }: LeaderContext,
  { kind, key }: ReapTarget,
): { resource: Resource<KubeObject>; name: string } {
  const { namespace, name } = splitKey(key);
  if (kind === 'namespace') return { resource: client.namespaces(), name: namespace };
  return { resource: kind === 'pod' ? client.pods(namespace) : client.leases(namespace), name };
}

/** The request is sent once, with the object's UID and resourceVersion. A conflict is thrown. */
export async function remove(
  leader: LeaderContext,
  target: ReapTarget,
  object: KubeObject,
  action: Reap['action'],
): Promise<Outcome> {
  const { name, uid } = object.metadata;
  const { noun, fields } = logFieldsOf(target);
  const { resource } = locateTarget(leader, target);
  const removal = { ...leader.call, gracePeriodSeconds: leader.options.gracePeriodSeconds };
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
        { ...fields, uid, error: messageOf(error) },
        `a request to remove a ${noun} may have been applied`,
      );
    const current = await resource.find(name, leader.call).catch((fault: unknown) => {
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
