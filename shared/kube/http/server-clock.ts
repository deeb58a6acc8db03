import type { Clock } from '../../time/clock.js';
import type { Now } from '../../time/now.js';

/** Clocks drift apart, so a reading of the API server's clock proves nothing for longer than this. */
const VALID_MS = 60_000;
const ASK_EVERY_MS = 5000;

/** A lower bound on another machine's clock, from whole-second readings and our monotonic clock. */
class Bound {
  offsetMs: number | undefined;
  readAtMs = -Infinity;

  observe(text: string | undefined, sentMs: number, nowMs: number): void {
    const timeMs = Date.parse(text ?? '');
    if (Number.isNaN(timeMs)) return;
    const lowest = timeMs - nowMs;
    const highest = timeMs + 1000 - sentMs;
    // An earlier bound that still fits this reading is the tighter one.
    const known = this.offsetMs;
    if (known === undefined || known < lowest || known > highest) this.offsetMs = lowest;
    this.readAtMs = nowMs;
  }
}

/** Keeps apart the API server's own time and the Date header, which a proxy may have written. */
export class ServerClock {
  readonly #own = new Bound();
  readonly #header = new Bound();
  #askedAtMs = -Infinity;

  constructor(private readonly clock: Clock) {}

  /** Takes a time that the API server put in its reply, just received, to a request sent at `sentMs`. */
  observe(time: string | undefined, sentMs: number): void {
    this.#own.observe(time, sentMs, this.clock.monotonicMs());
  }

  observeHeader(date: string | undefined, sentMs: number): void {
    this.#header.observe(date, sentMs, this.clock.monotonicMs());
  }

  /** Keeps callers from asking again and again a server that does not tell. */
  mayAsk(): boolean {
    const nowMs = this.clock.monotonicMs();
    if (nowMs < this.#askedAtMs + ASK_EVERY_MS) return false;
    this.#askedAtMs = nowMs;
    return true;
  }

  now(): Now {
    const monotonicMs = this.clock.monotonicMs();
    const read = ({ offsetMs }: Bound): number | undefined =>
      offsetMs === undefined ? undefined : monotonicMs + offsetMs;
    const serverMs = monotonicMs - this.#own.readAtMs < VALID_MS ? read(this.#own) : undefined;
    return { monotonicMs, wallMs: this.clock.wallMs(), serverMs, headerMs: read(this.#header) };
  }
}
