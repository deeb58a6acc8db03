// Taking a lock from the command line: what `acquire` and `run` share.

import { messageOf } from '../../../shared/kube/errors.js';
import { holderOf } from '../../../shared/lease/state.js';
import { acquire, type AcquireOptions, type LockRequest } from '../../../shared/lock/acquire.js';
import type { HeldLock } from '../../../shared/lock/session.js';
import type { Client } from '../../../shared/store/client.js';
import { describeWaiting } from '../../../shared/store/wording.js';
import { Failure } from '../../cli/exit.js';
import { changesOnly, retryWarnings, type Streams } from '../../output/streams.js';
import type { Interruption } from '../../process/interruption.js';

export interface Taking extends Pick<AcquireOptions, 'waitMs' | 'freshMs'> {
  readonly streams: Streams;
  readonly interruption: Interruption;
}

export async function takeLock(
  client: Client,
  request: LockRequest,
  { streams, interruption, waitMs, freshMs }: Taking,
): Promise<HeldLock> {
  const { name } = request;
  const noteWait = changesOnly(streams);
  let hasSpoken = false;
  const options: AcquireOptions = {
    waitMs,
    freshMs,
    signal: interruption.signal,
    onWait(waiting) {
      const { blocker, place } = waiting;
      const where = place === undefined ? '' : ` You are number ${place} in the queue.`;
      // Only the first in the queue keeps up with who holds the lock.
      const holder = blocker && (place ?? 1) === 1 ? holderOf(blocker.lease) : '';
      const full = `Waiting: ${describeWaiting(name, waiting, client.now())}.${where}`;
      noteWait(holder || !hasSpoken ? full : where.trim(), holder + where);
      hasSpoken = true;
    },
    onUnordered: (why) => streams.warn(`waiting unordered, with no place in the queue: ${why}`),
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
