// The stream of changes behind `list --watch`. Expiry is a change too, though no event tells of it.

import { keyOf } from '../../../shared/kube/objects.js';
import { Wait } from '../../../shared/kube/wait.js';
import { statusOf, type ObservedLease } from '../../../shared/lease/state.js';
import type { Client } from '../../../shared/store/client.js';
import { settleClocks } from '../../../shared/store/server-time.js';
import { retryWarnings, type Streams } from '../../output/streams.js';

const EXPIRY_CHECK_MS = 500;
const RESYNC_MS = 4000;

export interface Scope {
  readonly namespace: string | undefined;
  /** Empty for all. */
  readonly names: readonly string[];
  readonly labelSelector: string | undefined;
}

export interface Change {
  readonly seen: ObservedLease;
  readonly deleted?: boolean;
}

/** The first batch is the whole list. It ends only by throwing. */
export async function watchLeases(
  client: Client,
  { namespace, names, labelSelector }: Scope,
  streams: Streams,
  print: (changes: Change[]) => Promise<void>,
): Promise<void> {
  const wait = new Wait(client, { waitMs: Infinity, onError: retryWarnings(streams) });
  const pending: Change[] = [];
  /** The Leases that were last reported as live. */
  const live = new Map<string, ObservedLease>();
  const isLive = (seen: ObservedLease, now = client.now()): boolean =>
    statusOf(seen, now).state === 'Live';
  const informer = client.leases(namespace).informer({
    ...wait.handlers,
    ...(names.length === 1 ? { name: names[0] } : { labelSelector }),
    resyncMs: RESYNC_MS,
    onChange(key, current, previous) {
      const seen = current ?? previous;
      if (!seen || (names.length > 0 && !names.includes(seen.lease.metadata.name))) return;
      pending.push({ seen, deleted: !current });
      live.delete(key);
      wait.handlers.onChange();
    },
  });
  let checkAtMs: number | undefined;
  await wait.until(async (fresh, call) => {
    const now = client.now();
    const isDue = now.monotonicMs >= (checkAtMs ?? 0);
    const overdue = isDue ? [...live].filter(([, seen]) => !isLive(seen, now)) : [];
    // A silent watch looks just like a silent holder, so an expiry needs a fresh read.
    if (fresh || overdue.length > 0) await informer.refresh(call);
    for (const [key, seen] of overdue) if (live.delete(key)) pending.push({ seen });
    if (checkAtMs === undefined) void informer.run(wait.signal);
    if (isDue) checkAtMs = client.clock.monotonicMs() + EXPIRY_CHECK_MS;
    await settleClocks(client);
    const changes = pending.splice(0);
    for (const { seen, deleted } of changes) {
      if (!deleted && isLive(seen)) live.set(keyOf(seen.lease), seen);
      else live.delete(keyOf(seen.lease));
    }
    await print(changes);
    return EXPIRY_CHECK_MS;
  });
}
