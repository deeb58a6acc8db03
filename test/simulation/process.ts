import { Clock, systemClock } from '../../shared/time/clock.js';
import { Link } from '../virtual/link.js';
import type { World } from './world.js';

/** What CMD does. */
export interface Work {
  durationMs: number;
  /** From SIGTERM to its end. Infinity if it ignores that. */
  cleanUpMs: number;
  exitCode?: number;
  /** Its exit code when SIGTERM ends it early. Migration tools often give 0. */
  stopCode?: number;
  onStart?: (env: Record<string, string>) => void;
}

/** One run of the plugin or the server: its own clock, and its own link to the API server. */
export class Process extends Clock {
  /** Processes meet only through timers, so each promise runs for the one whose timer fired last. */
  static current: Process;

  readonly name: string;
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
  /** When it last got a 429, which does not count as trouble. */
  throttledMs = -Infinity;
  args: readonly string[] = [];
  /** As the plugin has parsed them. */
  // eslint-disable-next-line @typescript-eslint/no-explicit-any
  flags: Record<string, any> = {};
  env: Record<string, string | undefined> = {};
  work: Work;
  isWorking = false;
  /** It had a signal by the time that it learned of CMD's end. */
  wasToldToStop = false;
  /** When its CMD ended, or if it has none, when it got a signal. */
  finishedMs = Infinity;
  /** It has told CMD that the Lease is lost. */
  hasLost = false;
  hasWritten = false;
  /** The UIDs of the Lease that it has begun to renew, and of the pod that it does so for. */
  renews: { uid: string; podUid: string | false; ttlMs: number; sinceMs: number } | undefined;
  onRenewing: (() => void) | undefined;
  /** Its stdout. */
  printed = '';
  /** Its last line on stderr. */
  said = '';
  readonly #bootMs: number;

  constructor(
    readonly world: World,
    readonly verb: string,
    number: number,
    /** The lock or the pod that it is about. */
    readonly subject: string,
    readonly namespace: string | undefined,
  ) {
    super();
    this.name = `${verb}-${number}`;
    this.startMs = world.nowMs;
    this.#bootMs = world.between(0, 1e9);
    this.link = new Link(this, world.server, world.clock);
    if (!this.isServer) this.link.front = world.front;
    this.link.onReply = (request, { sentMs, servedMs }, isSuccess) => {
      if (this.isServer) world.checkers.history.onReply(this, request, servedMs, isSuccess);
      else if (isSuccess && request.method !== 'GET' && request.path.includes('/leases'))
        world.tell('onAnswer', this, sentMs);
    };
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

  startWork(env: Record<string, string>) {
    this.isWorking = true;
    this.world.note(this.subject, `${this.name} begins work`);
    this.world.tell('onWork', this, env);
  }

  endWork(exitCode: number, isDone: boolean) {
    if (!this.isWorking) return;
    this.isWorking = false;
    this.finishedMs = this.world.nowMs;
    const how = isDone ? 'ends its work' : 'has its work stopped';
    this.world.note(this.subject, `${this.name} ${how}, with code ${exitCode}`);
    this.world.tell('onWorkEnd', this, { exitCode, isDone });
  }

  terminate() {
    this.after(0, () => {
      if (!this.isWorking) this.finishedMs = Math.min(this.finishedMs, this.world.nowMs);
      this.terminated.abort();
    });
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
