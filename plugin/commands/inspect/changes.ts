// The stream of changes behind `list --watch`. Expiry is a change too, though no event tells of it.

import { keyOf } from '../../../shared/kube/objects.js';
import type { Selection } from '../../../shared/kube/resource.js';
import { Wait } from '../../../shared/kube/wait.js';
import { statusOf, type ObservedLease } from '../../../shared/lease/state.js';
import type { Client, Leases } from '../../../shared/store/client.js';
import { settleClocks } from '../../../shared/store/server-time.js';
import { retryWarnings, type Streams } from '../../output/streams.js';

const TIME_UP = 'time is up';
const EXPIRY_CHECK_MS = 500;
export const LIST_RESYNC_MS = 4000;

export interface Scope {
  readonly leases: Leases;
  /** Empty for all. */
  readonly names: readonly string[];
  readonly selection: Selection;
  /** How long to go on after the first list. */
  readonly forMs: number;
}

export interface Change {
  readonly seen: ObservedLease;
  /** An expiry counts as MODIFIED. */
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED';
}

/** The first batch is the whole list. */
export async function watchLeases(
  client: Client,
  { leases, names, selection, forMs }: Scope,
  streams: Streams,
  print: (changes: Change[], isFirst: boolean) => Promise<void>,
): Promise<void> {
  const timeUp = new AbortController();
  const { signal } = timeUp;
  const wait = new Wait(client, { waitMs: Infinity, signal, onError: retryWarnings(streams) });
  const pending: Change[] = [];
  /** The Leases that were last reported as live. */
  const live = new Map<string, ObservedLease>();
  const isLive = (seen: ObservedLease, now = client.now()): boolean =>
    statusOf(seen, now).state === 'Live';
  const informer = leases.informer({
    ...wait.handlers,
    ...(names.length === 1 ? { name: names[0] } : selection),
    resyncMs: LIST_RESYNC_MS,
    onChange(key, current, previous) {
      const seen = current ?? previous;
      if (!seen || (names.length > 0 && !names.includes(seen.lease.metadata.name))) return;
      const type = previous ? 'MODIFIED' : 'ADDED';
      pending.push({ seen, type: current ? type : 'DELETED' });
      live.delete(key);
      wait.handlers.onChange();
    },
  });
  let checkAtMs: number | undefined;
  let isFirst = true;
  const watching = wait.until(async (fresh, call) => {
    const now = client.now();
    const isDue = now.monotonicMs >= (checkAtMs ?? 0);
    const overdue = isDue ? [...live].filter(([, seen]) => !isLive(seen, now)) : [];
    // A silent watch looks just like a silent holder, so an expiry needs a fresh read.
    if (fresh || overdue.length > 0) await informer.refresh(call);
    for (const [key, seen] of overdue)
      if (live.delete(key)) pending.push({ seen, type: 'MODIFIED' });
    if (checkAtMs === undefined) {
      void informer.run(wait.signal);
      void client.clock.sleep(forMs, wait.signal).then(() => timeUp.abort(TIME_UP));
    }
    if (isDue) checkAtMs = client.clock.monotonicMs() + EXPIRY_CHECK_MS;
    await settleClocks(client);
    const changes = pending.splice(0);
    for (const { seen, type } of changes) {
      if (type !== 'DELETED' && isLive(seen)) live.set(keyOf(seen.lease), seen);
      else live.delete(keyOf(seen.lease));
    }
    await print(changes, isFirst);
    isFirst = false;
    return EXPIRY_CHECK_MS;
  });
  await watching.catch((error: unknown) => {
    if (error !== TIME_UP) throw error;
  });
}
