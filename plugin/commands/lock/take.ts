// Taking a lock from the command line: what `acquire` and `run` share.

import type { Client } from '../../../shared/kube/client.js';
import { holderOf } from '../../../shared/lease/state.js';
import { describeWaiting } from '../../../shared/lease/turn.js';
import {
  acquire,
  type AcquireOptions,
  type HeldLock,
  type LockRequest,
} from '../../../shared/lock/acquire.js';
import { formatWait } from '../../../shared/text/duration.js';
import { EXIT, Failure } from '../../cli/exit.js';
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
  const result = await acquire(client, request, {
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
  });
  if (result.kind === 'acquired') return result.held;
  if (result.kind === 'aborted') {
    throw new Failure(interruption.exitCode, `interrupted while waiting for lock ${name}`);
  }
  const why = describeWaiting(name, result.waiting, client.now());
  throw new Failure(EXIT.busy, waitMs > 0 ? `timed out after ${formatWait(waitMs)}: ${why}` : why);
}
