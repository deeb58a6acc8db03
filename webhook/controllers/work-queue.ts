import type { Clock } from '../../shared/time/clock.js';
import { Notifier } from '../../shared/time/signals.js';

const MAX_IN_FLIGHT = 16;
const FIRST_BACKOFF_MS = 200;
const MAX_BACKOFF_MS = 30_000;

export interface Reconciler {
  /**
   * Judged without a request. 0 or less if the key is due, and Infinity if it never will be. It is
   * asked at every change, even of a key in flight, since the reaper tells the brake from here.
   */
  dueInMs(key: string): number;
  /** A key that is still due afterwards is tried again, ever more slowly. */
  reconcile(key: string): Promise<void>;
  failed(key: string, error: unknown): void;
}

interface Alarm {
  readonly atMs: number;
  readonly cancel: () => void;
}

/**
 * Reconciles each key when it falls due: in order, and at a bounded rate. A key is either in flight,
 * or due, or waiting for its alarm. An alarm may be early or left over, and then only checks again.
 */
export class WorkQueue {
  readonly #alarms = new Map<string, Alarm>();
  readonly #due = new Set<string>();
  readonly #inFlight = new Map<string, Promise<void>>();
  readonly #backoffs = new Map<string, { readonly count: number; readonly untilMs: number }>();
  /** When the last `perSecond` attempts began, oldest first. */
  readonly #startsMs: number[] = [];
  readonly #notifier: Notifier;

  constructor(
    private readonly reconciler: Reconciler,
    private readonly perSecond: number,
    private readonly clock: Clock,
    private readonly signal: AbortSignal,
  ) {
    this.#notifier = new Notifier(clock);
  }

  /** Call this whenever the facts about `key` change. */
  enqueue(key: string): void {
    if (this.signal.aborted) return;
    const nowMs = this.clock.monotonicMs();
    const dueInMs = this.reconciler.dueInMs(key);
    if (this.#inFlight.has(key)) return;
    if (dueInMs > 0) this.#backoffs.delete(key);
    const atMs = Math.max(nowMs + dueInMs, this.#backoffs.get(key)?.untilMs ?? -Infinity);
    if (atMs > nowMs) {
      this.#due.delete(key);
      this.#setAlarm(key, atMs, nowMs);
    } else {
      this.#due.add(key);
      this.#notifier.notify();
    }
  }

  /** Resolves once `signal` has aborted and every attempt has ended. */
  async run(): Promise<void> {
    while (!this.signal.aborted) {
      const [key] = this.#due;
      const waitMs = this.#msUntilAllowed();
      if (waitMs > 0) await this.clock.sleep(waitMs, this.signal);
      else if (key !== undefined && this.#inFlight.size < MAX_IN_FLIGHT) this.#begin(key);
      else await this.#notifier.wait(Infinity, this.signal);
    }
    for (const alarm of this.#alarms.values()) alarm.cancel();
    await Promise.all(this.#inFlight.values());
  }

  #setAlarm(key: string, atMs: number, nowMs: number): void {
    const alarm = this.#alarms.get(key);
    // A renewal only moves a deadline later. The old alarm stays, and finds that out when it rings.
    if (alarm && alarm.atMs <= atMs && atMs < Infinity) return;
    alarm?.cancel();
    if (atMs === Infinity) return void this.#alarms.delete(key);
    const cancel = this.clock.after(atMs - nowMs, () => {
      this.#alarms.delete(key);
      this.enqueue(key);
    });
    this.#alarms.set(key, { atMs, cancel });
  }

  #msUntilAllowed(): number {
    if (this.#startsMs.length < this.perSecond) return 0;
    return (this.#startsMs[0] ?? 0) + 1000 - this.clock.monotonicMs();
  }

  #begin(key: string): void {
    this.enqueue(key);
    if (!this.#due.delete(key)) return;
    if (this.#startsMs.push(this.clock.monotonicMs()) > this.perSecond) this.#startsMs.shift();
    const attempt = this.reconciler.reconcile(key).catch((error: unknown) => {
      if (!this.signal.aborted) this.reconciler.failed(key, error);
    });
    this.#inFlight.set(
      key,
      attempt.then(() => this.#end(key)),
    );
  }

  #end(key: string): void {
    const count = this.#backoffs.get(key)?.count ?? 0;
    const untilMs =
      this.clock.monotonicMs() + this.clock.backoffMs(count, FIRST_BACKOFF_MS, MAX_BACKOFF_MS);
    this.#backoffs.set(key, { count: count + 1, untilMs });
    this.#inFlight.delete(key);
    this.enqueue(key);
    this.#notifier.notify();
  }
}
