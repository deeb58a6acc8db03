// A running heartbeat lists itself on its Lease, in the writes that it makes anyway, and takes
// itself off when it ends cleanly. One that is killed stays until a later writer drops it.
//
// No client's clock is trusted. A writer lists itself with no time. The next writer fills in when
// the API server recorded that write.

import { jsonAnnotation, withAnnotation } from '../../kube/objects.js';
import { DEFAULT_MAX_SKEW_MS, timingOf } from '../../lease/expiry.js';
import { CLIENTS_ANNOTATION } from '../../lease/labels.js';
import type { Lease } from '../../lease/lease.js';
import { ROUNDING_MS, type Now } from '../../time/now.js';

/** Beyond this the longest silent are dropped. Each lists itself again when it renews. */
const MAX_CLIENTS = 100;

/** By id, when each client last wrote, on the API server's clock. Null: no later than the last write. */
export type Clients = ReadonlyMap<string, number | null>;

export function clientsOf(lease: Lease): Clients {
  const stored = jsonAnnotation(lease, CLIENTS_ANNOTATION);
  const entries = typeof stored === 'object' ? Object.entries(stored ?? {}) : [];
  return new Map(entries.map(([id, time]) => [id, typeof time === 'number' ? time : null]));
}

export function hasListedClient(lease: Lease): boolean {
  return clientsOf(lease).size > 0;
}

const REMOVER = '-rm';

/** The id of a client that means to remove its subject says so. */
export function clientIdFor(random: string, removes: boolean | undefined): string {
  return removes ? random + REMOVER : random;
}

export function hasRemovingClient(lease: Lease): boolean {
  return [...clientsOf(lease).keys()].some((id) => id.endsWith(REMOVER));
}

export interface Writer {
  /** Undefined for a single write, which lists nobody. */
  readonly clientId?: string | undefined;
  /** Its own renewals have lately failed, so another's silence may be no more than that. */
  readonly wasCutOff?: boolean | undefined;
  readonly maxSkewMs?: number | undefined;
}

/** The clients other than `writer` that are not proven to have been silent for a whole ttl. */
export function otherLiveClients(lease: Lease, writer: Writer, now: Now): Clients {
  const { clientId, wasCutOff, maxSkewMs = DEFAULT_MAX_SKEW_MS } = writer;
  const { writeTimeMs, durationMs } = timingOf(lease);
  const nowMs = Math.max(now.serverMs ?? -Infinity, writeTimeMs ?? -Infinity);
  const others = [...clientsOf(lease)]
    .filter(([id]) => id !== clientId)
    .map(([id, time]) => [id, wasCutOff ? null : (time ?? writeTimeMs ?? null)] as const)
    .filter(([, time]) => time === null || time + durationMs + ROUNDING_MS + maxSkewMs >= nowMs)
    .sort(([, a], [, b]) => (b ?? Infinity) - (a ?? Infinity) || 0);
  return new Map(others.slice(0, MAX_CLIENTS - 1));
}

/** `isLeaving`: the writer has ended cleanly. */
export function withClients(lease: Lease, writer: Writer, now: Now, isLeaving = false): Lease {
  const clients = new Map(otherLiveClients(lease, writer, now));
  if (writer.clientId && !isLeaving) clients.set(writer.clientId, null);
  if (clients.size === 0 && !hasListedClient(lease)) return lease;
  const text =
    clients.size > 0 || isLeaving ? JSON.stringify(Object.fromEntries(clients)) : undefined;
  return withAnnotation(lease, CLIENTS_ANNOTATION, text);
}
