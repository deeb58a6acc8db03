import type { Clock } from '../../shared/time/clock.js';

/**
 * An API server's limited capacity: one queue, first come, first served. A request costs its turn
 * even if its sender has given up, which is how an overload can sustain itself.
 */
export class Front {
  /** When each request arrived. */
  readonly arrivalsMs: number[] = [];
  readonly #queue: (() => void)[] = [];
  #isServing = false;
  #freeAtMs = -Infinity;

  constructor(
    private readonly clock: Clock,
    public perSecond = Infinity,
  ) {}

  get waiting() {
    return this.#queue.length;
  }

  arrivalsSince(timeMs: number) {
    return this.arrivalsMs.filter((atMs) => atMs >= timeMs).length;
  }

  stall(forMs: number) {
    this.#freeAtMs = this.clock.monotonicMs() + forMs;
  }

  enter(serve: () => void) {
    this.arrivalsMs.push(this.clock.monotonicMs());
    this.#queue.push(serve);
    if (!this.#isServing) this.#serve();
  }

  #serve() {
    this.#isServing = true;
    while (this.#queue.length > 0) {
      const nowMs = this.clock.monotonicMs();
      if (nowMs < this.#freeAtMs)
        return void this.clock.after(this.#freeAtMs - nowMs, () => this.#serve());
      this.#freeAtMs = nowMs + 1000 / this.perSecond;
      this.#queue.shift()!();
    }
    this.#isServing = false;
  }
}
