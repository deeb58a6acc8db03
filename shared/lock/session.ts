import { hasStatus, messageOf } from '../kube/errors.js';
import type { Call } from '../kube/http/transport.js';
import { keyOf } from '../kube/objects.js';
import { alterationOf } from '../lease/alteration.js';
import type { Lease } from '../lease/lease.js';
import { holderOf, reasonOf } from '../lease/state.js';
import { isSameAcquisition, storedTtlSeconds } from '../lease/transitions.js';
import { clamp } from '../math/clamp.js';
import type { Client, LeaseInformer, Leases } from '../store/client.js';
import { LeaseError } from '../store/errors.js';
import { alteredError } from '../store/intact.js';
import { KeepAlive } from '../store/keep-alive.js';
import { updateLease } from '../store/update.js';
import { escapeText } from '../text/escape.js';
import { quote } from '../text/input-error.js';
import { Notifier } from '../time/signals.js';
import { releaseLock, removeIfUnused } from './release.js';
import type { LockRequest } from './request.js';
import type { Ending } from './rules/history.js';
import { renewedByStep, renewedHold, type Step } from './rules/hold.js';
import { isStopping } from './rules/placeholders.js';
import { scheduleWithin, type Schedule } from './rules/schedule.js';

/** Short work is over before the watch opens. It replays what it missed. */
const WATCH_AFTER_MS = 100;
/** The renewals notice a loss too, so the watch sends a slow server no second attempts. */
const WATCH_BACKOFF = { firstMs: 200, maxMs: 2000 };
const MIN_ATTEMPT_MS = 1000;
const MAX_ATTEMPT_MS = 10_000;

export interface HeldLock {
  readonly request: LockRequest;
  readonly lease: Lease;
  readonly slot: number;
  /** The resourceVersion of the write that acquired the lock. */
  readonly token: string;
  /** When that write was sent, on the monotonic clock. */
  readonly sentMs: number;
  /** The holder had the lock already, from an earlier call, and this one only renewed it. */
  readonly reentered: boolean;
  /** The hold is another's. We renew it while we work, and do not release it. */
  readonly step: Step | undefined;
  /** Every deadline must keep within this. A step's may differ from the ttl that it asked for. */
  readonly ttlSeconds: number;
  /** Resolves when the waiter's ticket is gone. The holder may start its work first. */
  readonly leftQueue: Promise<void>;
}

export interface SessionOptions {
  readonly schedule: Schedule;
  /** To renew more often than the schedule asks. */
  readonly renewEveryMs?: number;
  /** Aborts if the work is told to stop by another way than the signal that it is given. */
  readonly interrupted?: AbortSignal;
  /** `sentMs` is when the renewal was sent, on the monotonic clock. */
  readonly onRenewed?: (sentMs: number, lease: Lease) => void;
  /** A renewal failed, and will be tried again. */
  readonly onError?: (error: unknown) => void;
  /** The lock could not be released, and will expire. */
  readonly onReleaseError: (error: unknown) => void;
  /** A success was not recorded, or the lock was not removed. By default `onReleaseError`. */
  readonly onWarning?: (warning: Error) => void;
}

function describeLoss(current: Lease | undefined, ours: Lease): string {
  if (!current) return 'its Lease was deleted';
  if (current.metadata.uid !== ours.metadata.uid) return 'its Lease was replaced';
  if (holderOf(current) === '') return 'it was freed by someone else';
  if (isStopping(current, holderOf(ours))) return 'the hold that this step ran under was released';
  const reason = reasonOf(current);
  return `it is now held by ${quote(holderOf(current))}${reason ? ` (${escapeText(reason)})` : ''}`;
}

/**
 * Keeps a lock that was acquired, says when it can no longer be trusted, and releases it. It cannot
 * stop the holder's work: the work must heed its signal, within the schedule's time to stop.
 */
export class LockSession {
  readonly #leases: Leases;
  readonly #keepAlive: KeepAlive;
  readonly #shortened: Notifier;
  /** The Lease as the watch has last shown it. */
  readonly #watched: LeaseInformer;
  /** As we last wrote it. */
  #lease: Lease;
  /** When the last successful renewal was sent. Every deadline counts from it. */
  #renewedMs: number;
  #lastError: unknown;
  /** It only ever shortens, so a reply that comes late cannot put a deadline off. */
  #schedule: Schedule;

  constructor(
    private readonly client: Client,
    readonly held: HeldLock,
    private readonly options: SessionOptions,
  ) {
    const { schedule, renewEveryMs = Infinity, onError } = options;
    this.#schedule = scheduleWithin(schedule, storedTtlSeconds(held.lease));
    this.#shortened = new Notifier(client.clock);
    this.#lease = held.lease;
    this.#renewedMs = held.sentMs;
    this.#leases = client.leases(held.lease.metadata.namespace);
    this.#watched = this.#leases.informer({
      name: held.lease.metadata.name,
      onChange: (_, seen) => this.#see(seen?.lease),
      backoff: WATCH_BACKOFF,
    });
    this.#keepAlive = new KeepAlive(client.clock, {
      sentMs: held.sentMs,
      intervalMs: () => Math.min(renewEveryMs, this.#schedule.renewAfterMs),
      timeoutMs: clamp(schedule.renewAfterMs, MIN_ATTEMPT_MS, MAX_ATTEMPT_MS),
      renew: (call) =>
        updateLease(this.#leases, this.#newest(), (lease) => this.#renew(lease, call), call),
      onError: (error) => {
        this.#lastError = error;
        onError?.(error);
      },
    });
    void this.#keepDeadline();
    void this.#watch();
  }

  /** As the options gave it, unless the cluster stores a shorter ttl. */
  get schedule(): Schedule {
    return this.#schedule;
  }

  get isLost(): boolean {
    return this.#keepAlive.lost.aborted;
  }

  /** Whether a renewal sent after this call succeeded. */
  renewNow(): Promise<boolean> {
    return this.#keepAlive.renewNow();
  }

  /**
   * Runs `work` under the lock, and then releases it. Throws a LeaseError if it was lost. The work
   * has succeeded if it returns without having been told to stop, unless `exitCodeOf` makes something
   * other than 0 of its result.
   */
  async run<T>(
    work: (signal: AbortSignal) => Promise<T> | T,
    signal?: AbortSignal,
    exitCodeOf?: (result: T) => number,
  ): Promise<T> {
    const { interrupted = signal } = this.options;
    const { once } = this.held.request;
    let ending: Ending = { how: 'failed' };
    let success: string | undefined;
    try {
      // Work that blocked the event loop kept the deadline's timer waiting, so look at the clock.
      const result = await this.#keepAlive.during(work, signal, () => this.#checkDeadline());
      ending = { how: 'released', exitCode: exitCodeOf?.(result) };
      if (!ending.exitCode && !interrupted?.aborted) success = once;
      else if (!ending.exitCode && once !== undefined)
        this.#warn(`${quote(once)} is not recorded, so it will run again`, 'it was told to stop');
      return result;
    } catch (error) {
      if (this.isLost || (error instanceof LeaseError && error.code === 'LOST'))
        ending = { how: 'lost' };
      throw error;
    } finally {
      await Promise.all([this.#release(ending, success), this.held.leftQueue]);
    }
  }

  #warn(what: string, cause: unknown): void {
    const { onReleaseError, onWarning = onReleaseError } = this.options;
    onWarning(new Error(`${what}: ${messageOf(cause)}`, { cause }));
  }

  async #release(ending: Ending, success?: string): Promise<void> {
    const { step, request } = this.held;
    try {
      await releaseLock(this.#leases, this.#lease, { ending, success, step });
    } catch (error) {
      if (success === undefined) return this.options.onReleaseError(error);
      this.#warn(
        `the success of ${quote(success)} may not be recorded, so it may run again`,
        error,
      );
      // It may be only the record that is refused, as when the annotations are full.
      return hasStatus(error, 400, 413, 422) ? this.#release(ending) : undefined;
    }
    if (!request.remove) return;
    await removeIfUnused(this.#leases, request.name).catch((error: unknown) =>
      this.#warn(`lock ${request.name} was released, but not deleted`, error),
    );
  }

  #lose(why: string): void {
    this.#keepAlive.lose(
      new LeaseError('LOST', `lost the lock ${this.#lease.metadata.name}: ${why}`),
    );
  }

  /** Returns the time that is left. */
  #checkDeadline(): number {
    const leftMs = this.#renewedMs + this.#schedule.stopAfterMs - this.client.clock.monotonicMs();
    const cause = this.#lastError === undefined ? '' : `: ${messageOf(this.#lastError)}`;
    if (leftMs <= 0) this.#lose(`it could not be renewed in time${cause}`);
    return leftMs;
  }

  /** A loop of its own, so that a renewal which hangs cannot put the deadline off. */
  async #keepDeadline(): Promise<void> {
    const { signal } = this.#keepAlive;
    while (!signal.aborted) await this.#shortened.wait(this.#checkDeadline(), signal);
  }

  #isOurs(current: Lease | undefined): current is Lease {
    if (current && isSameAcquisition(current, this.held.lease)) return true;
    this.#lose(describeLoss(current, this.held.lease));
    return false;
  }

  async #watch(): Promise<void> {
    const { signal } = this.#keepAlive;
    await this.client.clock.sleep(WATCH_AFTER_MS, signal);
    await this.#watched.put(this.held.lease).run(signal);
  }

  #see(current: Lease | undefined): void {
    const { step } = this.held;
    // Others count by the stored duration, so one that was edited is put back at once.
    const seconds = current?.spec?.leaseDurationSeconds;
    const isShort = step ? (seconds ?? Infinity) < step.ttlSeconds : true;
    const isEdited = isShort && seconds !== this.#lease.spec?.leaseDurationSeconds;
    if (this.#isOurs(current) && isEdited) void this.renewNow();
  }

  /** A hold and its steps renew the same Lease. On its own last write, each would always meet a conflict. */
  #newest(): Lease {
    const ours = this.#lease;
    return this.#watched.put(ours).get(keyOf(ours))?.lease ?? ours;
  }

  async #renew(current: Lease | undefined, call: Call): Promise<void> {
    const { clock } = this.client;
    if (!this.#isOurs(current) || this.#checkDeadline() <= 0) return;
    const sentMs = clock.monotonicMs();
    const { step, lease } = this.held;
    const next = step
      ? renewedByStep(current, step, clock.wallMs())
      : renewedHold(current, clock.wallMs(), lease.spec?.leaseDurationSeconds);
    this.#lease = await this.#leases.save(next, call);
    // After a freeze the reply can come before the overdue timer. The deadline has still passed.
    if (this.#checkDeadline() <= 0 || this.#keepAlive.signal.aborted) return;
    this.#renewedMs = Math.max(this.#renewedMs, sentMs);
    this.#lastError = undefined;
    const before = this.#schedule;
    this.#schedule = scheduleWithin(before, storedTtlSeconds(this.#lease));
    if (this.#schedule !== before) this.#shortened.notify();
    // Before any loss, so that the work is stopped by the shorter deadline.
    this.options.onRenewed?.(this.#renewedMs, this.#lease);
    const how = alterationOf(next, this.#lease, 0);
    if (how) this.#lose(alteredError('lease', next, how).message);
  }
}
