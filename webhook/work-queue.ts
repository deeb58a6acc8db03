import type { Clock } from '../shared/time/clock.js';
import { Notifier } from '../shared/time/signals.js';
import { splitKey } from './leader-context.js';

const MAX_IN_FLIGHT = 16;
const FIRST_BACKOFF_MS = 200;
const MAX_BACKOFF_MS = 30_000;

export interface Reconciler<T = string> {
  /** 0 or less if the item is due, and Infinity if it never will be. Asking changes nothing. */
  dueInMs(item: T): number;
  /** An item that is still due afterwards is tried again, ever more slowly. */
  reconcile(item: T): Promise<void>;
  onError(item: T, error: unknown): void;
  /** The item was found not to be due. */
  onWait?(item: T): void;
}

interface Alarm {
  readonly atMs: number;
  readonly cancel: () => void;
}

/**
 * Reconciles each item when it falls due, at a bounded rate. Namespaces take turns, and the items of
 * one go in order. An item is either in flight, or due, or waiting for its alarm. An alarm may be
 * early or left over, and then only checks again. A key begins with `namespace/`.
 */
export class WorkQueue<T = string> {
  readonly #alarms = new Map<string, Alarm>();
  /** By namespace, in the order of their turns, and then by key. None is empty. */
  readonly #due = new Map<string, Map<string, T>>();
  readonly #inFlight = new Map<string, Promise<void>>();
  readonly #backoffs = new Map<string, { readonly count: number; readonly untilMs: number }>();
  /** When the last `perSecond` attempts began, oldest first. */
  readonly #startsMs: number[] = [];
  readonly #notifier: Notifier;

  constructor(
    private readonly reconciler: Reconciler<T>,
    private readonly perSecond: number,
    private readonly clock: Clock,
    private readonly signal: AbortSignal,
    private readonly keyOf: (item: T) => string = String,
  ) {
    this.#notifier = new Notifier(clock);
  }

  /** Call this whenever the facts about `item` change. */
  enqueue(item: T): void {
    const key = this.keyOf(item);
    if (this.signal.aborted || this.#inFlight.has(key)) return;
    const nowMs = this.clock.monotonicMs();
    const dueInMs = this.reconciler.dueInMs(item);
    if (dueInMs > 0) {
      this.#backoffs.delete(key);
      this.reconciler.onWait?.(item);
    }
    const atMs = Math.max(nowMs + dueInMs, this.#backoffs.get(key)?.untilMs ?? -Infinity);
    if (atMs > nowMs) {
      this.#removeDue(key);
      this.#setAlarm(key, item, atMs, nowMs);
    } else {
      const { namespace } = splitKey(key);
      this.#due.set(namespace, (this.#due.get(namespace) ?? new Map<string, T>()).set(key, item));
      this.#notifier.notify();
    }
  }

  /** Resolves once `signal` has aborted and every attempt has ended. */
  async run(): Promise<void> {
    while (!this.signal.aborted) {
      const [turn] = this.#due;
      const waitMs = this.#msUntilAllowed();
      if (waitMs > 0) await this.clock.sleep(waitMs, this.signal);
      else if (turn && this.#inFlight.size < MAX_IN_FLIGHT) this.#takeTurn(...turn);
      else await this.#notifier.wait(Infinity, this.signal);
    }
    for (const alarm of this.#alarms.values()) alarm.cancel();
    await Promise.all(this.#inFlight.values());
  }

  #setAlarm(key: string, item: T, atMs: number, nowMs: number): void {
    const alarm = this.#alarms.get(key);
    // A renewal only moves a deadline later. The old alarm stays, and finds that out when it rings.
    if (alarm && alarm.atMs <= atMs && atMs < Infinity) return;
    alarm?.cancel();
    if (atMs === Infinity) return void this.#alarms.delete(key);
    const cancel = this.clock.after(atMs - nowMs, () => {
      this.#alarms.delete(key);
      this.enqueue(item);
    });
    this.#alarms.set(key, { atMs, cancel });
  }

  #msUntilAllowed(): number {
    if (this.#startsMs.length < this.perSecond) return 0;
    return (this.#startsMs[0] ?? 0) + 1000 - this.clock.monotonicMs();
  }

  /** Returns whether it was due. */
  #removeDue(key: string): boolean {
    if (this.#due.size === 0) return false;
    const { namespace } = splitKey(key);
    const items = this.#due.get(namespace);
    if (!items?.delete(key)) return false;
    if (items.size === 0) this.#due.delete(namespace);
    return true;
  }

  #takeTurn(namespace: string, items: Map<string, T>): void {
    this.#due.delete(namespace);
    this.#due.set(namespace, items);
    const [first] = items;
    if (first) this.#begin(...first);
  }

  #begin(key: string, item: T): void {
    this.enqueue(item);
    if (!this.#removeDue(key)) return;
    if (this.#startsMs.push(this.clock.monotonicMs()) > this.perSecond) this.#startsMs.shift();
    const attempt = this.reconciler.reconcile(item).catch((error: unknown) => {
      if (!this.signal.aborted) this.reconciler.onError(item, error);
    });
    this.#inFlight.set(
      key,
      attempt.then(() => this.#end(key, item)),
    );
  }

  #end(key: string, item: T): void {
    const count = this.#backoffs.get(key)?.count ?? 0;
    const untilMs =
      this.clock.monotonicMs() + this.clock.backoffMs(count, FIRST_BACKOFF_MS, MAX_BACKOFF_MS);
    this.#backoffs.set(key, { count: count + 1, untilMs });
    this.#inFlight.delete(key);
    this.enqueue(item);
    this.#notifier.notify();
  }
}
