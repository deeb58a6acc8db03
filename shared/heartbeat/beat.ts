// One write that says "alive". A heartbeat's first write, its renewals and `renew` are all this.

import { isConflict, isUnknownOutcome } from '../kube/errors.js';
import type { Call } from '../kube/http/transport.js';
import { withClaimsOf, withCurrentClaims, withTimeGiven } from '../lease/claims.js';
import { durationMsOf, isUntimed } from '../lease/expiry.js';
import { isShared } from '../lease/guards.js';
import { isUsedAsLock } from '../lease/kind.js';
import { CLIENTS_ANNOTATION } from '../lease/labels.js';
import type { Lease } from '../lease/lease.js';
import { firstObserved, type ObservedLease } from '../lease/state.js';
import { storedTtlSeconds } from '../lease/transitions.js';
import type { Client } from '../store/client.js';
import { alteredError, checkIntact } from '../store/intact.js';
import { confirmServerTime } from '../store/server-time.js';
import { withLease } from '../store/update.js';
import { hasListedClient } from './rules/clients.js';
import { ttlFor, withTerms, type Terms } from './rules/terms.js';

/** Longer than a webhook that hangs can delay a creation. */
const MIN_WRITE_MS = 3000;

export interface Written {
  readonly lease: Lease;
  /** When the write was sent, on the monotonic clock. */
  readonly sentMs: number;
  readonly created: boolean;
}

/** What is known just before a write. */
export interface Beat {
  /** Undefined if there is no Lease. */
  readonly seen: ObservedLease | undefined;
  /** This client's previous write. Undefined for its first. */
  readonly last?: Written | undefined;
  /** Undefined if none was asked for, and none is stored. */
  readonly ttlSeconds: number | undefined;
  readonly call: Call;
}

export interface LeaseWriter {
  readonly terms: Terms;
  /** The Lease once it is renewed, or a new one. Throws if the Lease is not this writer's to renew. */
  next(beat: Beat): Promise<Lease> | Lease;
  /** Throws the loss if the subject is gone. Asked after a 403, since rights may go with the subject. */
  checkExists?(call: Call): Promise<void>;
}

/** Only a client's first write chooses the ttl. Afterwards, others who share the Lease may have. */
function ttlOf(
  client: Client,
  terms: Terms,
  { seen, last }: Omit<Beat, 'ttlSeconds'>,
): number | undefined {
  if (!last) return ttlFor(terms, seen, client.now());
  return (seen && storedTtlSeconds(seen.lease)) ?? storedTtlSeconds(last.lease);
}

/** Throws if the cluster has changed a first write in a way that its caller cannot go by. */
function checkStored({ remove, clientId }: Terms, sent: Lease, stored: Lease): void {
  // A client that goes on renewing keeps pace with any ttl. A single write counts on all of its own.
  checkIntact(sent, stored, clientId ? 0 : Infinity);
  // Without the list of clients, each would take itself for the last one out.
  if (remove && clientId && !hasListedClient(stored))
    throw alteredError('lease', stored, `without our ${CLIENTS_ANNOTATION}`);
}

function claimed(
  next: Lease,
  { remove, givesTime = !remove }: Terms,
  last: Written | undefined,
): Lease {
  // One that was a lock earlier, and is shared now, is a heartbeat like any other.
  const isLock = (isUsedAsLock(next) && !isShared(next)) || isUntimed(next);
  if (!last) return givesTime && !isLock ? withTimeGiven(next) : next;
  return next.metadata.uid === last.lease.metadata.uid ? next : withClaimsOf(next, last.lease);
}

/** Writes on condition that the Lease is still as it was seen. */
export async function beat(
  client: Client,
  writer: LeaseWriter,
  known: Omit<Beat, 'ttlSeconds'> & Pick<Terms, 'wasCutOff'>,
): Promise<Written> {
  const { terms } = writer;
  const { last, call, wasCutOff } = known;
  const seen = known.seen && {
    ...known.seen,
    lease: withCurrentClaims(known.seen.lease, client.now(), !last),
  };
  const leases = client.leases(terms.namespace);
  const next = await writer.next({ ...known, seen, ttlSeconds: ttlOf(client, terms, known) });
  const now = client.now();
  const sent = withTerms(claimed(next, terms, last), { ...terms, wasCutOff }, now);
  const created = sent.metadata.uid === undefined;
  const written = { sentMs: now.monotonicMs, created };
  // A dry run has not really deleted the Lease that this one replaces.
  if (created && seen && client.dryRun) return { ...written, lease: sent };
  // If the reply is lost, the Lease must not expire while we wait for it.
  const limitMs = Math.max(durationMsOf(sent) / 2, MIN_WRITE_MS);
  const write = limitMs < client.transport.timeoutMs ? { timeoutMs: limitMs, ...call } : call;
  const lease = await leases.save(sent, write);
  try {
    if (!last) checkStored(terms, sent, lease);
  } catch (error) {
    // Left to expire early, it could get its subject deleted.
    if (created) await leases.delete(lease, call).catch(() => undefined);
    throw error;
  }
  return { ...written, lease };
}

/** Reads the Lease, and creates or renews it. What is `known` saves the read, unless it proves stale. */
export async function firstBeat(
  client: Client,
  writer: LeaseWriter,
  call: Call = {},
  known?: { readonly lease: Lease | undefined },
): Promise<Written> {
  const { namespace, name } = writer.terms;
  const attempt = (seen: ObservedLease | undefined): Promise<Written> =>
    beat(client, writer, { seen, call });
  const early = known?.lease && firstObserved(known.lease, client.now());
  if (early) await confirmServerTime(client, [early], call);
  const written = known && (await attempt(early).catch(unlessWorthReading));
  return written ?? withLease(client.leases(namespace), name, attempt, call);
}

function unlessWorthReading(error: unknown): undefined {
  if (!isConflict(error) && !isUnknownOutcome(error)) throw error;
}
