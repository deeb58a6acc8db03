import { Clock, systemClock } from '../../shared/time/clock.js';
import { Link } from '../virtual/link.js';
import type { World } from './world.js';

/** What CMD does. */
export interface Work {
  durationMs: number;
  /** From SIGTERM to its end. Infinity if it ignores that. */
  cleanUpMs: number;
  exitCode?: number;
  /** Returns what to call when it ends. */
  onStart?: (env: Record<string, string>) => (exitCode: number) => void;
}

/** One run of the plugin or the server: its own clock, and its own link to the API server. */
export class Process extends Clock {
  /** Processes meet only through timers, so each promise runs for the one whose timer fired last. */
  static current: Process;

  readonly link: Link;
  readonly startMs: number;
  readonly terminated = new AbortController();
  readonly crashed = new AbortController();
  /** How fast its clocks run. */
  rate = 1;
  wallOffsetMs = 0;
  isAlive = true;
  frozenUntilMs = -Infinity;
  /** When a fault last touched it, or will have ceased to. */
  troubledUntilMs = -Infinity;
  work: Work;
  /** Told of each change that it makes in the cluster. */
  onWrite: ((change) => void) | undefined;
  /** Its last line on stderr. */
  said = '';
  readonly #bootMs: number;

  constructor(
    readonly world: World,
    readonly name: string,
    readonly namespace: string | undefined,
  ) {
    super();
    this.startMs = world.nowMs;
    this.#bootMs = world.between(0, 1e9);
    this.link = new Link(this, world.server, world.clock);
  }

  get isServer() {
    return this.namespace === undefined;
  }

  monotonicMs() {
    return this.#bootMs + this.world.nowMs * this.rate;
  }

  wallMs() {
    const { clock, nowMs } = this.world;
    return clock.wallMs() + nowMs * (this.rate - 1) + this.wallOffsetMs + (this.#bootMs % 1);
  }

  random() {
    return this.world.clock.random();
  }

  /** What falls due during a freeze happens after it, in any order. */
  after(delayMs: number, action: () => void) {
    const { clock } = this.world;
    const fire = () => {
      if (!this.isAlive) return;
      const frozenMs = this.frozenUntilMs - clock.monotonicMs();
      if (frozenMs > 0) return void (cancel = clock.after(frozenMs + 3 * clock.random(), fire));
      Process.current = this;
      action();
    };
    let cancel = clock.after(delayMs / this.rate, fire);
    return () => cancel();
  }

  terminate() {
    this.after(0, () => this.terminated.abort());
  }

  crash() {
    this.end();
    this.crashed.abort();
  }

  end() {
    this.isAlive = false;
    this.world.processes.delete(this);
  }
}

for (const method of ['monotonicMs', 'wallMs', 'random', 'after'])
  systemClock[method] = (...args) => Process.current[method](...args);
