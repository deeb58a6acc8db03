// A heartbeat's clean end: its client takes itself off the Lease, and the last one out may delete.

import { hasStatus } from '../kube/errors.js';
import type { KubeObject } from '../kube/objects.js';
import { Resource } from '../kube/resource.js';
import { durationMsOf } from '../lease/expiry.js';
import { whyRefused } from '../lease/guards.js';
import { isKind } from '../lease/kind.js';
import { GC_LABEL } from '../lease/labels.js';
import type { Lease } from '../lease/lease.js';
import { holderOf, type ObservedLease } from '../lease/state.js';
import { renewed } from '../lease/transitions.js';
import { removeIfUnused, saveEnding } from '../lock/release.js';
import { givenUp } from '../lock/rules/hold.js';
import { everHadSlots } from '../lock/rules/slots.js';
import { stepsOf } from '../lock/rules/steps.js';
import { consentIn } from '../reaping/consent.js';
import { Client } from '../store/client.js';
import { retryConflicts, withLease } from '../store/update.js';
import { clientsOf, otherLiveClients, withClients, type Writer } from './rules/clients.js';
import { keepMarkOf } from './rules/keep-marks.js';

export const CLEAN_UP = { timeoutMs: 5000 };

export type Departure =
  | 'deleted'
  /** The Lease is a lock that is still needed, or is not ours, so only its hold was ended. */
  | 'released'
  /** Somebody has said to keep the subject. */
  | 'kept'
  | 'gone'
  /** It is left to another client that is live. */
  | 'shared'
  /** It is left to expire. */
  | 'left';

export interface Removable {
  readonly resource: Resource<KubeObject>;
  readonly object: KubeObject;
  /** By default, if it is labelled as kept. */
  readonly stays?: (current: KubeObject) => boolean;
}

/** Whether it can be deleted while it is held: nothing counts on it as a lock, and it is ours. */
function isOnlyHeartbeat(lease: Lease): boolean {
  if (whyRefused(lease, 'remove')) return false;
  const isOffered = lease.metadata.labels?.[GC_LABEL] === 'true';
  return (
    isKind(lease, 'pod', 'owner') ||
    (isOffered && !everHadSlots(lease) && stepsOf(lease).size === 0)
  );
}

/** With `remove`, the last one out deletes the Lease and all that it owns, or ends a hold as `release` does. */
export function leave(
  client: Client,
  ours: Lease,
  writer: Writer,
  remove: boolean,
): Promise<{ departure: Departure; lease: Lease }> {
  const { name, namespace, uid } = ours.metadata;
  const leases = client.leases(namespace);
  const attempt = async (
    seen: ObservedLease | undefined,
  ): Promise<{ departure: Departure; lease: Lease }> => {
    const [lease, now] = [seen?.lease, client.now()];
    // A later Lease of this name has another client's dependents.
    const isLater = lease && isKind(lease, 'owner') && lease.metadata.uid !== uid;
    // Anyone may name the holder of a pod's Lease, so that says nothing of whose it is.
    if (!lease || isLater || (holderOf(lease) !== holderOf(ours) && !isKind(lease, 'pod')))
      return { departure: 'gone', lease: ours };
    const departure = otherLiveClients(lease, writer, now).size > 0 ? 'shared' : 'left';
    if (departure === 'shared' || !remove) {
      if (!clientsOf(lease).has(writer.clientId ?? '')) return { departure, lease };
      const next = withClients(renewed(lease, now.wallMs), writer, now, true);
      // If the reply is lost, the Lease must not expire while we wait for it.
      const timeoutMs = Math.min(CLEAN_UP.timeoutMs, durationMsOf(next) / 2);
      return { departure, lease: await leases.save(next, { timeoutMs }) };
    }
    if (isOnlyHeartbeat(lease)) {
      await leases.delete(lease, CLEAN_UP);
      return { departure: 'deleted', lease };
    }
    await saveEnding(leases, givenUp(lease, { how: 'released' }, now.wallMs), CLEAN_UP);
    return { departure: (await removeIfUnused(leases, name)) ? 'deleted' : 'released', lease };
  };
  return withLease(leases, name, attempt, CLEAN_UP);
}

/**
 * Deletes this very object, and no later one of its name, unless someone has said to keep it. The
 * delete is conditional on a read from before `isShared` is asked.
 */
export function deleteSubject(
  { resource, object, stays }: Removable,
  isShared?: () => Promise<boolean>,
): Promise<Departure> {
  return retryConflicts(resource.client.clock, async () => {
    const found = await resource.find(object.metadata.name, CLEAN_UP);
    const isLeft = await isShared?.();
    if (!found || found.metadata.uid !== object.metadata.uid || found.metadata.deletionTimestamp)
      return 'gone';
    const consent = consentIn(found.metadata.labels);
    const isKept = consent ? consent === 'none' : keepMarkOf(found.metadata) !== undefined;
    if (stays?.(found) ?? isKept) return 'kept';
    if (isLeft) return 'shared';
    try {
      await resource.delete(found, CLEAN_UP);
      return 'deleted';
    } catch (error) {
      if (hasStatus(error, 404)) return 'gone';
      throw error;
    }
  });
}
