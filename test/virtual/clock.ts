import { Clock } from '../../shared/time/clock.js';

export const EPOCH_MS = Date.UTC(2030, 0, 1);

interface Timer {
  atMs: number;
  /** Of two timers for the same moment, the one that was set first fires first. */
  order: number;
  action: (() => void) | undefined;
}

const isBefore = (a: Timer, b: Timer) => (a.atMs - b.atMs || a.order - b.order) < 0;
const RESOLVED = Promise.resolve();

/** Time moves only in `advance`, from one timer to the next. One seed gives one history. */
export class VirtualClock extends Clock {
  #nowMs = 0;
  #state: number;
  #count = 0;
  /** A binary heap. A cancelled timer stays in it, with no action. */
  readonly #timers: Timer[] = [];

  constructor(seed = 1) {
    super();
    this.#state = seed;
  }

  reseed(seed: number) {
    this.#state = seed;
  }

  monotonicMs() {
    return this.#nowMs;
  }

  wallMs() {
    return EPOCH_MS + this.#nowMs;
  }

  /** A counter through MurmurHash3's finaliser, so that neighbouring seeds have nothing in common. */
  random() {
    let bits = (this.#state = (this.#state + 0x9e3779b9) | 0);
    bits = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return ((bits ^ (bits >>> 16)) >>> 0) / 2 ** 32;
  }

  after(delayMs: number, action: () => void) {
    // Like setTimeout, it takes a millisecond at least.
    const atMs = this.#nowMs + Math.max(1, Math.ceil(delayMs));
    const timer: Timer = { atMs, order: this.#count++, action };
    if (delayMs < Infinity) this.#push(timer);
    return () => void (timer.action = undefined);
  }

  /** Stops early once `isDone`. Each timer's promises all run before the next timer does. */
  advance(ms: number, isDone = () => false) {
    const endMs = this.#nowMs + ms;
    return new Promise<void>((resolve) => {
      // A tick that a microtask asks for runs when no microtask is left, and needs no system call.
      const tick = () => process.nextTick(step);
      const step = () => {
        if (isDone()) return void setImmediate(resolve);
        while (this.#timers[0]?.atMs <= endMs) {
          const { atMs, action } = this.#pop();
          if (!action) continue;
          this.#nowMs = Math.max(this.#nowMs, atMs);
          void RESOLVED.then(tick);
          return action();
        }
        this.#nowMs = Math.max(this.#nowMs, endMs);
        setImmediate(resolve);
      };
      void RESOLVED.then(tick);
    });
  }

  /** Moves time on with no timer firing, as for a process that is frozen. */
  jump(ms: number) {
    this.#nowMs += ms;
  }

  /** Advances until `pending` settles, and passes on its outcome. */
  async settle<T>(pending: Promise<T>, limitMs = 600_000) {
    let isSettled = false;
    const done = () => (isSettled = true);
    pending.then(done, done);
    await this.advance(limitMs, () => isSettled);
    if (!isSettled) throw new Error(`still pending after ${limitMs} ms of virtual time`);
    return pending;
  }

  #push(timer: Timer) {
    const heap = this.#timers;
    let place = heap.length;
    for (let up; place > 0 && isBefore(timer, heap[(up = (place - 1) >> 1)]); place = up) {
      heap[place] = heap[up];
    }
    heap[place] = timer;
  }

  #pop() {
    const heap = this.#timers;
    const [first, last] = [heap[0], heap.pop()!];
    let place = 0;
    for (let down; (down = 2 * place + 1) < heap.length; place = down) {
      if (down + 1 < heap.length && isBefore(heap[down + 1], heap[down])) down++;
      if (isBefore(last, heap[down])) break;
      heap[place] = heap[down];
    }
    if (heap.length > 0) heap[place] = last;
    return first;
  }
}
