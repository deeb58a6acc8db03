// Taking a lock from the command line: what `acquire` and `run` share.

import { repeated } from '../../../shared/flags/flag.js';
import { messageOf } from '../../../shared/kube/errors.js';
import { GC_LABEL } from '../../../shared/lease/labels.js';
import { holdNote } from '../../../shared/lease/lease.js';
import { holderOf } from '../../../shared/lease/state.js';
import { acquire, type AcquireOptions } from '../../../shared/lock/acquire.js';
import type { LockRequest } from '../../../shared/lock/request.js';
import type { HeldLock } from '../../../shared/lock/session.js';
import type { Client } from '../../../shared/store/client.js';
import { describeWaiting } from '../../../shared/store/wording.js';
import { checkLabels, parseLabels } from '../../../shared/text/names.js';
import { Failure } from '../../cli/exit.js';
import { changesOnly, retryWarnings, type Streams } from '../../output/streams.js';
import type { Interruption } from '../../process/interruption.js';

export interface Taking extends Pick<AcquireOptions, 'waitMs' | 'freshMs' | 'minTtlSeconds'> {
  readonly streams: Streams;
  readonly interruption: Interruption;
  /** For `run`, the name in which an `acquire` of the same caller would hold the lock. */
  readonly namedHolder?: string | undefined;
}

export const lockLabels = repeated('A key=value label for the Lease; may be repeated', (texts) =>
  checkLabels(parseLabels(texts), [GC_LABEL]),
);

/** Undefined if the request's `once` value has already succeeded. */
export function takeLock(
  client: Client,
  request: LockRequest & { once?: undefined },
  taking: Taking,
): Promise<HeldLock>;
export function takeLock(
  client: Client,
  request: LockRequest,
  taking: Taking,
): Promise<HeldLock | undefined>;
export async function takeLock(
  client: Client,
  request: LockRequest,
  { streams, interruption, namedHolder, ...limits }: Taking,
): Promise<HeldLock | undefined> {
  const { name } = request;
  const noteWait = changesOnly(streams);
  let hasSpoken = false;
  const options: AcquireOptions = {
    ...limits,
    signal: interruption.signal,
    onWait(waiting) {
      const { blocker, place } = waiting;
      const where = place === undefined ? '' : ` You are number ${place} in the queue.`;
      // Only the first in the queue keeps up with who holds the lock.
      const holder = blocker && (place ?? 1) === 1 ? holdNote(blocker.lease.spec) : '';
      const full = `Waiting: ${describeWaiting(name, waiting, client.now())}.${where}`;
      noteWait(holder || !hasSpoken ? full : where.trim(), holder + where);
      if (!hasSpoken && blocker && holderOf(blocker.lease) === namedHolder)
        streams.note('That holder has your name. To run under its hold, add --reentrant.');
      hasSpoken = true;
    },
    onUnordered: (why) => streams.warn(`waiting unordered, with no place in the queue: ${why}`),
    onKeysHidden: () =>
      streams.warn(`you may not list Leases, so a command may still run under a key of ${name}`),
    onError: retryWarnings(streams),
  };
  return acquire(client, request, options).catch((error: unknown) => {
    if (!interruption.signal.aborted) throw error;
    throw new Failure(interruption.exitCode, `interrupted while waiting for lock ${name}`);
  });
}

export function warnNotReleased(streams: Streams, name: string): (error: unknown) => void {
  return (error) =>
    streams.warn(`lock ${name} could not be released, and will expire: ${messageOf(error)}`);
}
