// A heartbeat's clean end: its client takes itself off the Lease, and the last one out may delete.

import { hasStatus } from '../kube/errors.js';
import type { KubeObject } from '../kube/objects.js';
import type { Resource } from '../kube/resource.js';
import { durationMsOf } from '../lease/expiry.js';
import { isSameHeartbeat } from '../lease/guards.js';
import type { Lease } from '../lease/lease.js';
import type { ObservedLease } from '../lease/state.js';
import { renewed } from '../lease/transitions.js';
import type { Client } from '../store/client.js';
import { Refusal } from '../store/errors.js';
import { retryConflicts, withLease } from '../store/update.js';
import type { HeartbeatLoop } from './loop.js';
import { clientsOf, otherLiveClients, withClients, type Writer } from './rules/clients.js';

export const CLEAN_UP = { timeoutMs: 5000 };

export type Departure =
  | 'deleted'
  /** The Lease is still needed, or is not ours, so only its hold was ended. */
  | 'released'
  /** Somebody has said to keep the subject. */
  | 'kept'
  | 'gone'
  /** It is left to another client that is live. */
  | 'shared'
  /** It is left to expire. */
  | 'left';

export interface ExitResult {
  readonly departure: Departure;
  /** Lines to tell the user. */
  readonly notes?: readonly string[];
}

/** A subject that does not go with its Lease, and so is deleted itself. */
export interface Removable {
  readonly resource: Resource<KubeObject>;
  readonly object: KubeObject;
  readonly isKept: (current: KubeObject) => boolean;
}

/**
 * Deletes this very object, and no later one of its name, unless someone has said to keep it. The
 * delete is conditional on a read from before `isShared` is asked.
 */
export function deleteUnlessWanted(
  { resource, object, isKept }: Removable,
  isShared?: () => Promise<boolean>,
): Promise<Departure> {
  return retryConflicts(resource.client.clock, async () => {
    const found = await resource.find(object.metadata.name, CLEAN_UP);
    const isLeft = await isShared?.();
    if (!found || found.metadata.uid !== object.metadata.uid || found.metadata.deletionTimestamp)
      return 'gone';
    if (isKept(found)) return 'kept';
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

/** The ways out for a client whose loop has stopped. */
export class Exit {
  constructor(
    private readonly client: Client,
    private readonly loop: Pick<HeartbeatLoop, 'lease' | 'wasReplaced'>,
    private readonly writer: Writer,
  ) {}

  /** As it was last read or written. */
  get lease(): Lease {
    return this.loop.lease;
  }

  /** Renews a last time, and takes the client off the list. The last one out calls `dispose` instead. */
  leave(dispose?: (lease: Lease) => Promise<Departure>): Promise<Departure> {
    const { client, loop, writer } = this;
    const ours = loop.lease;
    const leases = client.leases(ours.metadata.namespace);
    const attempt = async (seen: ObservedLease | undefined): Promise<Departure> => {
      if (!seen || !isSameHeartbeat(seen.lease, ours)) return 'gone';
      const { lease } = seen;
      const now = client.now();
      const departure = otherLiveClients(lease, writer, now).size > 0 ? 'shared' : 'left';
      loop.lease = lease;
      if (departure === 'left' && dispose) return dispose(lease);
      if (!clientsOf(lease).has(writer.clientId ?? '')) return departure;
      const next = withClients(renewed(lease, now.wallMs), writer, now, true);
      // If the reply is lost, the Lease must not expire while we wait for it.
      const timeoutMs = Math.min(CLEAN_UP.timeoutMs, durationMsOf(next) / 2);
      loop.lease = await leases.save(next, { timeoutMs });
      return departure;
    };
    return withLease(leases, ours.metadata.name, attempt, CLEAN_UP);
  }

  /** Leaves, and deletes the object if this client is the last one out. */
  async delete(removable: Removable): Promise<Departure> {
    let left: Departure | undefined;
    const departure = await deleteUnlessWanted(removable, async () => {
      left = await this.leave();
      return left !== 'left' || this.loop.wasReplaced;
    });
    if (departure !== 'shared' || left === 'shared') return departure;
    throw new Refusal(
      'its Lease has just been deleted, so another heartbeat may be running unseen',
    );
  }
}
