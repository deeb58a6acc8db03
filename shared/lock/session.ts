// Keeps a lock that was acquired, and says when it can no longer be trusted. It cannot stop the
// holder's work: whoever listens to `lost` must, within the schedule's time to stop.

import type { Client } from '../kube/client.js';
import { isConflict, messageOf } from '../kube/errors.js';
import { follow } from '../kube/informer.js';
import type { Resource } from '../kube/resource.js';
import type { Lease } from '../lease/lease.js';
import type { Schedule } from '../lease/schedule.js';
import { holderOf, reasonOf } from '../lease/state.js';
import { isSameAcquisition, renewed } from '../lease/transitions.js';
import { quote } from '../text/input-error.js';
import { after, backoffMs, Notifier, sleep } from '../time/clock.js';
import type { HeldLock } from './acquire.js';
import { releaseLock } from './release.js';

/**
 * Leaving the queue and opening the watch wait this long, to keep out of the way of the work's
 * start. Short work saves a connection. The watch replays what it missed.
 */
const SETTLE_MS = 50;
const MIN_ATTEMPT_MS = 1000;
const MAX_ATTEMPT_MS = 10_000;
const RELEASE_TIMEOUT_MS = 3000;

export class LockLostError extends Error {
  override readonly name = 'LockLostError';
}

export interface HoldOptions {
  readonly schedule: Schedule;
  /** By default the schedule's own interval. */
  readonly renewEveryMs?: number;
  /** `sentMs` is when the renewal was sent, on the monotonic clock. */
  readonly onRenewed?: (sentMs: number) => void;
  readonly onFailed?: (error: unknown) => void;
}

function describeLoss(current: Lease | undefined, ours: Lease): string {
  if (!current) return 'its Lease was deleted';
  if (current.metadata.uid !== ours.metadata.uid) return 'its Lease was replaced';
  if (holderOf(current) === '') return 'it was freed by someone else';
  const reason = reasonOf(current);
  return `it is now held by ${quote(holderOf(current))}${reason ? ` (${reason})` : ''}`;
}

export class LockSession {
  readonly #leases: Resource<Lease>;
  readonly #lost = new AbortController();
  readonly #active = new AbortController();
  readonly #notifier = new Notifier();
  #lease: Lease;
  #renewedMs: number;
  #lastError: unknown;
  #releasing = false;
  #askers: ((renewed: boolean) => void)[] = [];
  #cancelDeadline = (): void => undefined;

  constructor(
    private readonly client: Client,
    readonly held: HeldLock,
    private readonly options: HoldOptions,
  ) {
    this.#lease = held.lease;
    this.#renewedMs = held.sentMs;
    this.#leases = client.leases(held.lease.metadata.namespace);
    this.#armDeadline();
    void this.#keepRenewing();
    void this.#watch();
  }

  /** Aborts, with a LockLostError, when the work must stop. */
  get lost(): AbortSignal {
    return this.#lost.signal;
  }

  /** Looks at the clock too: work that blocked the event loop kept the deadline's timer waiting. */
  isHeld(): boolean {
    if (this.#isLate()) this.#expire();
    return !this.lost.aborted;
  }

  /** Whether a renewal sent after this call succeeded. Concurrent callers share one. */
  renewNow(): Promise<boolean> {
    if (this.#active.signal.aborted) return Promise.resolve(false);
    this.#notifier.notify();
    return new Promise((resolve) => this.#askers.push(resolve));
  }

  /** Call it only once the work has ended. It leaves alone a Lease that another now holds. */
  async release(): Promise<void> {
    const { leaveQueue } = this.held;
    // Closing the watch can wait until the release is done.
    this.#releasing = true;
    try {
      await Promise.all([
        releaseLock(this.#leases, this.#lease, { timeoutMs: RELEASE_TIMEOUT_MS }),
        leaveQueue(),
      ]);
    } finally {
      this.#stop();
    }
  }

  #nowMs(): number {
    return this.client.transport.clock.monotonicMs();
  }

  #isLate(): boolean {
    return this.#nowMs() >= this.#renewedMs + this.options.schedule.stopAfterMs;
  }

  #stop(): void {
    this.#cancelDeadline();
    this.#active.abort();
    for (const answer of this.#askers.splice(0)) answer(false);
  }

  #lose(why: string): void {
    if (this.#active.signal.aborted || this.#releasing) return;
    this.#stop();
    this.#lost.abort(new LockLostError(`lost the lock ${this.#lease.metadata.name}: ${why}`));
  }

  /** Its own timer, so that a renewal which hangs cannot put the deadline off. */
  #armDeadline(): void {
    this.#cancelDeadline();
    const leftMs = this.#renewedMs + this.options.schedule.stopAfterMs - this.#nowMs();
    this.#cancelDeadline = after(leftMs, () => this.#expire());
  }

  #expire(): void {
    const cause = this.#lastError === undefined ? '' : `: ${messageOf(this.#lastError)}`;
    this.#lose(`it could not be renewed in time${cause}`);
  }

  /** Whether `current` is still ours. */
  #check(current: Lease | undefined): current is Lease {
    if (current && isSameAcquisition(current, this.#lease)) return true;
    this.#lose(describeLoss(current, this.#lease));
    return false;
  }

  async #watch(): Promise<void> {
    const { signal } = this.#active;
    const { metadata, spec } = this.held.lease;
    await sleep(SETTLE_MS, signal);
    void this.held.leaveQueue();
    const seen = (current: Lease | undefined): void => {
      // Others count by the stored duration, so one that was edited is put back at once.
      const edited = current?.spec?.leaseDurationSeconds !== spec?.leaseDurationSeconds;
      if (this.#check(current) && edited) this.#notifier.notify();
    };
    await follow(this.#leases, metadata.name, { seen }, { signal, from: metadata.resourceVersion });
  }

  async #keepRenewing(): Promise<void> {
    const { signal } = this.#active;
    const { schedule, renewEveryMs = schedule.renewAfterMs, onFailed } = this.options;
    for (let failures = 0; ;) {
      const waitMs =
        failures > 0
          ? backoffMs(failures, 50, Math.min(renewEveryMs, MAX_ATTEMPT_MS) / 2)
          : this.#renewedMs + renewEveryMs - this.#nowMs();
      await this.#notifier.wait(waitMs, signal);
      if (signal.aborted || this.#releasing) return;
      const askers = this.#askers.splice(0);
      try {
        await this.#renew();
        failures = 0;
      } catch (error) {
        failures++;
        this.#lastError = error;
        if (!signal.aborted) onFailed?.(error);
      }
      for (const answer of askers) answer(failures === 0 && !signal.aborted);
    }
  }

  async #renew(): Promise<void> {
    const { schedule, onRenewed } = this.options;
    const { signal } = this.#active;
    const timeoutMs = Math.min(Math.max(schedule.renewAfterMs, MIN_ATTEMPT_MS), MAX_ATTEMPT_MS);
    const ttlSeconds = this.held.lease.spec?.leaseDurationSeconds;
    while (!this.#isLate()) {
      if (this.#releasing) return;
      const sentMs = this.#nowMs();
      const next = renewed(this.#lease, this.client.transport.clock.wallMs(), ttlSeconds);
      try {
        this.#lease = await this.#leases.save(next, { signal, timeoutMs });
      } catch (error) {
        if (!isConflict(error)) throw error;
        const current = await this.#leases.find(next.metadata.name, { signal, timeoutMs });
        if (!this.#check(current)) return;
        this.#lease = current;
        continue;
      }
      // After a freeze the reply can come before the overdue timer. The deadline has still passed.
      if (this.#isLate() || signal.aborted) break;
      this.#renewedMs = sentMs;
      this.#lastError = undefined;
      this.#armDeadline();
      return onRenewed?.(sentMs);
    }
    this.#expire();
  }
}
