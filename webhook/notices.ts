// The Events that tell an object's owner what the server did, or why it did not.

import { hasStatus, messageOf } from '../shared/kube/errors.js';
import { recordEvent } from '../shared/kube/events.js';
import type { KubeObject } from '../shared/kube/objects.js';
import { isFinal } from '../shared/kube/retry.js';
import { placeForEvent } from '../shared/store/deletion-event.js';
import { shortSha256 } from '../shared/text/digest.js';
import type { LeaderContext } from './leader-context.js';
import { WorkQueue, type Reconciler } from './work-queue.js';

const PER_SECOND = 20;
/** The API server drops an Event after an hour. Until it has, writing it again changes nothing. */
const REWRITE_MS = 600_000;

export interface Notice {
  readonly about: KubeObject;
  readonly reason: string;
  readonly message: string;
  /** Two notices with the same object, reason and episode are one Event, whichever leader writes it. */
  readonly episode: string;
  /** It is not written again when the API server has dropped it. */
  readonly isOnce?: boolean;
}

async function write(leader: LeaderContext, notice: Notice): Promise<void> {
  if (leader.isObserver) return;
  const { about, reason, message, episode } = notice;
  const identity = [about.metadata.uid, reason, episode].join('|');
  const id = shortSha256(identity, 16);
  const placed = await placeForEvent(leader.client, about);
  await recordEvent(leader.client, placed, reason, message, id).catch((error: unknown) => {
    if (!hasStatus(error, 409)) throw error;
  });
}

function warn({ log }: LeaderContext, { about }: Notice, error: unknown): void {
  const { namespace, name } = about.metadata;
  const object = { [about.kind?.toLowerCase() ?? 'name']: name };
  log.warn({ namespace, ...object, error: messageOf(error) }, 'could not record an Event');
}

/** For what has been done. It tries once, and never rejects. */
export function recordNow(leader: LeaderContext, notice: Notice): Promise<void> {
  return write(leader, notice).catch((error: unknown) => warn(leader, notice, error));
}

/** For what goes soon, and for why something stays. A pause or the brake can give thousands of these at once, so they have their own queue. */
export class Notices implements Reconciler {
  readonly queue: WorkQueue;
  /** The latest for each key. */
  readonly #notices = new Map<string, { readonly notice: Notice; dueMs: number }>();

  constructor(private readonly leader: LeaderContext) {
    this.queue = new WorkQueue(this, PER_SECOND, leader.client.clock, leader.signal);
  }

  /** Returns whether it is news. */
  post(key: string, notice: Notice): boolean {
    const known = this.#notices.get(key)?.notice;
    if (known?.reason === notice.reason && known.episode === notice.episode) return false;
    this.#notices.set(key, { notice, dueMs: -Infinity });
    this.queue.enqueue(key);
    return true;
  }

  withdraw(key: string): void {
    this.#notices.delete(key);
  }

  dueInMs(key: string): number {
    return (this.#notices.get(key)?.dueMs ?? Infinity) - this.leader.client.clock.monotonicMs();
  }

  async reconcile(key: string): Promise<void> {
    const entry = this.#notices.get(key);
    if (!entry) return;
    await write(this.leader, entry.notice);
    const afterMs = entry.notice.isOnce ? Infinity : REWRITE_MS;
    entry.dueMs = this.leader.client.clock.monotonicMs() + afterMs;
  }

  onError(key: string, error: unknown): void {
    const entry = this.#notices.get(key);
    if (!entry) return;
    if (isFinal(error)) entry.dueMs = this.leader.client.clock.monotonicMs() + REWRITE_MS;
    warn(this.leader, entry.notice, error);
  }
}
