// A heartbeat's clean end: its client takes itself off the Lease, and the last one out may delete.

import { hasStatus } from '../kube/errors.js';
import { withAnnotation, type KubeObject } from '../kube/objects.js';
import type { Resource } from '../kube/resource.js';
import { claimAgainst, withCurrentClaims } from '../lease/claims.js';
import { durationMsOf } from '../lease/expiry.js';
import { isSameHeartbeat } from '../lease/guards.js';
import { CLIENTS_ANNOTATION } from '../lease/labels.js';
import type { Lease } from '../lease/lease.js';
import type { ObservedLease } from '../lease/state.js';
import { renewed } from '../lease/transitions.js';
import type { Client } from '../store/client.js';
import { Refusal } from '../store/errors.js';
import { retryConflicts, withLease } from '../store/update.js';
import type { Now } from '../time/now.js';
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
  /** It was given time after this client began, and is left to expire. */
  | 'given'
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
  /** Called with its Lease, just before it is deleted. */
  readonly prepare?: (lease: Lease) => Promise<unknown>;
}

/**
 * Deletes this very object, and no later one of its name, unless someone has said to keep it. The
 * delete is conditional on a read from before `whyWanted` is asked. Whoever renews the Lease after that
 * then changes the object, and so makes the delete fail.
 */
export function deleteUnlessWanted(
  { resource, object, isKept }: Removable,
  whyWanted?: () => Promise<Departure | undefined>,
): Promise<Departure> {
  return retryConflicts(resource.client.clock, async () => {
    const found = await resource.find(object.metadata.name, CLEAN_UP);
    const wanted = await whyWanted?.();
    if (!found || found.metadata.uid !== object.metadata.uid || found.metadata.deletionTimestamp)
      return 'gone';
    if (isKept(found)) return 'kept';
    if (wanted) return wanted;
    try {
      await resource.delete(found, CLEAN_UP);
      return 'deleted';
    } catch (error) {
      if (hasStatus(error, 404)) return 'gone';
      throw error;
    }
  });
}

function unseen(): Refusal {
  return new Refusal('its Lease has just been deleted, so another heartbeat may be running unseen');
}

/** The ways out for a client whose loop has stopped. */
export class Exit {
  constructor(
    private readonly client: Client,
    private readonly loop: Pick<HeartbeatLoop, 'lease'>,
    private readonly writer: Writer,
    /** This client's first write. */
    private readonly first: Lease,
  ) {}

  /** As it was last read or written. */
  get lease(): Lease {
    return this.loop.lease;
  }

  /** Renews a last time, and takes the client off the list. */
  async leave(): Promise<Departure> {
    const outcome = await this.#leave();
    return outcome === 'given' || outcome === 'unlisted' ? 'left' : outcome;
  }

  /** For a subject that goes with its Lease. If nobody else wants it, calls `dispose` in place of leaving. */
  async dispose(dispose: (lease: Lease) => Promise<Departure>): Promise<Departure> {
    const outcome = await this.#leave(dispose);
    if (outcome === 'unlisted') throw unseen();
    return outcome;
  }

  /** Leaves, and deletes the object if nobody else wants it. */
  async delete(removable: Removable): Promise<Departure> {
    let isUnseen = false;
    const departure = await deleteUnlessWanted(removable, async () => {
      const outcome = await this.#leave();
      isUnseen = outcome === 'unlisted' || outcome === 'gone';
      if (outcome !== 'left') return outcome === 'given' ? outcome : 'shared';
      return void (await removable.prepare?.(this.lease));
    });
    if (departure === 'shared' && isUnseen) throw unseen();
    return departure;
  }

  /** `left` means that nobody else wants the subject. */
  #othersOn(lease: Lease, now: Now): 'shared' | 'given' | 'unlisted' | 'left' {
    if (otherLiveClients(lease, this.writer, now).size > 0) return 'shared';
    const claim = claimAgainst(lease, this.first);
    return claim === 'ousted' ? 'shared' : (claim ?? 'left');
  }

  #leave(dispose?: (lease: Lease) => Promise<Departure>): Promise<Departure | 'unlisted'> {
    const { client, loop, writer } = this;
    const ours = loop.lease;
    const leases = client.leases(ours.metadata.namespace);
    const attempt = async (seen: ObservedLease | undefined): Promise<Departure | 'unlisted'> => {
      if (!seen || !isSameHeartbeat(seen.lease, ours)) return 'gone';
      const now = client.now();
      const lease = withCurrentClaims(seen.lease, now);
      const others = this.#othersOn(lease, now);
      const isNew = lease.metadata.uid !== ours.metadata.uid;
      const outcome = others === 'left' && isNew ? 'unlisted' : others;
      if (!isNew) loop.lease = lease;
      if (outcome === 'left' && dispose) return dispose(withAnnotation(lease, CLIENTS_ANNOTATION));
      if (!clientsOf(lease).has(writer.clientId ?? '')) return outcome;
      const next = withClients(renewed(lease, now.wallMs), writer, now, true);
      // If the reply is lost, the Lease must not expire while we wait for it.
      const timeoutMs = Math.min(CLEAN_UP.timeoutMs, durationMsOf(next) / 2);
      loop.lease = await leases.save(next, { timeoutMs });
      return outcome;
    };
    return withLease(leases, ours.metadata.name, attempt, CLEAN_UP);
  }
}
