import { messageOf } from '../kube/errors.js';
import type { Call } from '../kube/http/transport.js';
import { retry } from '../kube/retry.js';
import type { Lease } from '../lease/lease.js';
import type { Schedule } from '../lease/schedule.js';
import { holderOf, reasonOf, type ObservedLease } from '../lease/state.js';
import { isSameAcquisition, released, renewed } from '../lease/transitions.js';
import type { Client, Leases } from '../store/client.js';
import { LeaseError } from '../store/errors.js';
import { KeepAlive } from '../store/keep-alive.js';
import { updateLease } from '../store/update.js';
import { quote } from '../text/input-error.js';

/** Short work is over before the watch opens. It replays what it missed. */
const WATCH_AFTER_MS = 100;
const MIN_ATTEMPT_MS = 1000;
const MAX_ATTEMPT_MS = 10_000;
const RELEASE_MS = 3000;

export interface HeldLock {
  readonly lease: Lease;
  readonly slot: number;
  /** The resourceVersion of the write that acquired the lock. */
  readonly token: string;
  /** When that write was sent, on the monotonic clock. */
  readonly sentMs: number;
  /** The holder had the lock already, from an earlier call, and this one only renewed it. */
  readonly reentered: boolean;
  /** Resolves when the waiter's ticket is gone. The holder may start its work first. */
  readonly leftQueue: Promise<void>;
}

export interface SessionOptions {
  readonly schedule: Schedule;
  /** By default the schedule's own interval. */
  readonly renewEveryMs?: number;
  /** `sentMs` is when the renewal was sent, on the monotonic clock. */
  readonly onRenewed?: (sentMs: number) => void;
  /** A renewal failed, and will be tried again. */
  readonly onError?: (error: unknown) => void;
  /** The lock could not be released, and will expire. */
  readonly onReleaseError: (error: unknown) => void;
}

function describeLoss(current: Lease | undefined, ours: Lease): string {
  if (!current) return 'its Lease was deleted';
  if (current.metadata.uid !== ours.metadata.uid) return 'its Lease was replaced';
  if (holderOf(current) === '') return 'it was freed by someone else';
  const reason = reasonOf(current);
  return `it is now held by ${quote(holderOf(current))}${reason ? ` (${reason})` : ''}`;
}

/** Frees the lock if it is still the acquisition that `ours` records. `ours` may be stale. */
export function releaseLock(leases: Leases, ours: Lease): Promise<void> {
  const { clock } = leases.client;
  const attempt = async (signal: AbortSignal): Promise<void> => {
    const call = { signal, timeoutMs: RELEASE_MS };
    const free = async (current: Lease | undefined): Promise<void> => {
      if (!current || !isSameAcquisition(current, ours)) return;
      await leases.save(released(current, clock.wallMs()), call);
    };
    // Without a UID, `ours` is a creation that got no reply. Writing it could create the Lease.
    const known = ours.metadata.uid ? ours : await leases.find(ours.metadata.name, call);
    if (known) await updateLease(leases, known, free, call);
  };
  return retry(clock, attempt, { withinMs: RELEASE_MS / 2, hedgeMs: RELEASE_MS / 4 });
}

/**
 * Keeps a lock that was acquired, says when it can no longer be trusted, and releases it. It cannot
 * stop the holder's work: the work must heed its signal, within the schedule's time to stop.
 */
export class LockSession {
  readonly #leases: Leases;
  readonly #keepAlive: KeepAlive;
  #lease: Lease;
  /** When the last successful renewal was sent. Every deadline counts from it. */
  #renewedMs: number;
  #lastError: unknown;

  constructor(
    private readonly client: Client,
    readonly held: HeldLock,
    private readonly options: SessionOptions,
  ) {
    const { schedule, renewEveryMs = schedule.renewAfterMs, onError } = options;
    this.#lease = held.lease;
    this.#renewedMs = held.sentMs;
    this.#leases = client.leases(held.lease.metadata.namespace);
    this.#keepAlive = new KeepAlive(client.clock, {
      sentMs: held.sentMs,
      intervalMs: () => renewEveryMs,
      timeoutMs: Math.min(Math.max(schedule.renewAfterMs, MIN_ATTEMPT_MS), MAX_ATTEMPT_MS),
      renew: (call) =>
        updateLease(this.#leases, this.#lease, (lease) => this.#renew(lease, call), call),
      onError: (error) => {
        this.#lastError = error;
        onError?.(error);
      },
    });
    void this.#keepDeadline();
    void this.#watch();
  }

  get isLost(): boolean {
    return this.#keepAlive.lost.aborted;
  }

  /** Whether a renewal sent after this call succeeded. */
  renewNow(): Promise<boolean> {
    return this.#keepAlive.renewNow();
  }

  /** Runs `work` under the lock, and then releases it. Throws a LeaseError if it was lost. */
  async run<T>(work: (signal: AbortSignal) => Promise<T> | T, signal?: AbortSignal): Promise<T> {
    try {
      // Work that blocked the event loop kept the deadline's timer waiting, so look at the clock.
      return await this.#keepAlive.during(work, signal, () => this.#checkDeadline());
    } finally {
      const release = releaseLock(this.#leases, this.#lease).catch(this.options.onReleaseError);
      await Promise.all([release, this.held.leftQueue]);
    }
  }

  #lose(why: string): void {
    this.#keepAlive.lose(
      new LeaseError('LOST', `lost the lock ${this.#lease.metadata.name}: ${why}`),
    );
  }

  /** Returns the time that is left. */
  #checkDeadline(): number {
    const leftMs =
      this.#renewedMs + this.options.schedule.stopAfterMs - this.client.clock.monotonicMs();
    const cause = this.#lastError === undefined ? '' : `: ${messageOf(this.#lastError)}`;
    if (leftMs <= 0) this.#lose(`it could not be renewed in time${cause}`);
    return leftMs;
  }

  /** A loop of its own, so that a renewal which hangs cannot put the deadline off. */
  async #keepDeadline(): Promise<void> {
    const { signal } = this.#keepAlive;
    while (!signal.aborted) await this.client.clock.sleep(this.#checkDeadline(), signal);
  }

  #isOurs(current: Lease | undefined): current is Lease {
    if (current && isSameAcquisition(current, this.held.lease)) return true;
    this.#lose(describeLoss(current, this.held.lease));
    return false;
  }

  async #watch(): Promise<void> {
    const { signal } = this.#keepAlive;
    const { lease } = this.held;
    await this.client.clock.sleep(WATCH_AFTER_MS, signal);
    const onChange = (_: string, seen: ObservedLease | undefined): void => {
      // Others count by the stored duration, so one that was edited is put back at once.
      const isEdited = seen?.lease.spec?.leaseDurationSeconds !== lease.spec?.leaseDurationSeconds;
      if (this.#isOurs(seen?.lease) && isEdited) void this.renewNow();
    };
    await this.#leases.informer({ name: lease.metadata.name, onChange }).put(lease).run(signal);
  }

  async #renew(current: Lease | undefined, call: Call): Promise<void> {
    const { clock } = this.client;
    if (!this.#isOurs(current) || this.#checkDeadline() <= 0) return;
    const sentMs = clock.monotonicMs();
    const next = renewed(current, clock.wallMs(), this.held.lease.spec?.leaseDurationSeconds);
    this.#lease = await this.#leases.save(next, call);
    // After a freeze the reply can come before the overdue timer. The deadline has still passed.
    if (this.#checkDeadline() <= 0 || this.#keepAlive.signal.aborted) return;
    this.#renewedMs = Math.max(this.#renewedMs, sentMs);
    this.#lastError = undefined;
    this.options.onRenewed?.(this.#renewedMs);
  }
}
