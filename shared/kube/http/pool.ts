import type { ConnectionOptions } from 'node:tls';
import { clamp } from '../../math/clamp.js';
import { backgroundClock, systemClock } from '../../time/clock.js';
import { afterSilence } from '../../time/silence.js';
import type { Connection, Credentials } from '../config/connection.js';
import { tlsOptions } from '../config/tls.js';
import { Channel, type ChannelOwner, type Exchange } from './channel.js';
import { DialLimiter } from './dial-limiter.js';
import { dial } from './dial.js';

/** The bounds on how soon a dial that hangs is raced by another, at first. */
const MIN_RACE_MS = 100;
const MAX_RACE_MS = 250;
/** kubectl's limit for a handshake. */
const DIAL_TIMEOUT_MS = 10_000;
/** HTTP/1.1 needs a connection for each request, so it dials this many at once. */
const HTTP1_DIALS = 8;

/** Every pool shares it, because they share the thread. */
const LIMITER = new DialLimiter(systemClock);
const POOLS = new Map<string, Pool>();

/**
 * The connections to one server, for all the transports that would open the very same ones. An
 * exchange waits only while no channel has room for it, and the pool dials for as long as any waits.
 */
export class Pool implements ChannelOwner {
  roundTripMs = Infinity;
  readonly #trust: ConnectionOptions | undefined;
  readonly #channels = new Set<Channel>();
  readonly #dials = new Set<AbortController>();
  readonly #requests: Exchange[] = [];
  readonly #watches: Exchange[] = [];
  #borrowers = 0;
  #isHttp1 = false;
  /** When the first of the dials under way began, and when the next may race them. */
  #dialingSinceMs = 0;
  #raceAtMs = 0;
  #cancelTimer: (() => void) | undefined;

  private constructor(
    readonly connection: Connection,
    readonly credentials: Pick<Credentials, 'cert' | 'key'>,
    private readonly terms: string,
  ) {
    if (connection.server.protocol === 'https:') this.#trust = tlsOptions(connection, credentials);
  }

  static borrow(connection: Connection, { cert, key }: Credentials): Pool {
    const { server, proxy, ca, insecure, serverName, disableHttp2 } = connection;
    // All that a dial reads: nobody gets a connection that was trusted on other terms.
    const trust = [ca, insecure, serverName, cert, key];
    const terms = JSON.stringify([server.origin, proxy?.href, disableHttp2, trust]);
    const pool = POOLS.get(terms) ?? new Pool(connection, { cert, key }, terms);
    POOLS.set(terms, pool);
    pool.#borrowers++;
    return pool;
  }

  /** The last borrower's return closes the pool: at once, or after the exchanges under way. */
  giveBack(atOnce: boolean): void {
    if (--this.#borrowers > 0) return;
    POOLS.delete(this.terms);
    if (atOnce) {
      this.#failWaiting(new Error('the connection was closed'));
      for (const channel of this.#channels) channel.close();
    }
    this.dispatch();
  }

  send(exchange: Exchange): void {
    const queue = exchange.isWatch ? this.#watches : this.#requests;
    queue.push(exchange);
    exchange.cancel = () => {
      if (queue.includes(exchange)) queue.splice(queue.indexOf(exchange), 1);
      this.dispatch();
    };
    this.dispatch();
  }

  /** When one connection has died without a sign, its siblings usually have too. */
  onSilence(sinceMs: number): void {
    for (const channel of this.#channels) if (channel.heardAtMs <= sinceMs) channel.probe();
    this.dispatch();
  }

  dispatch(): void {
    this.#serve(this.#requests, false);
    this.#serve(this.#watches, true);
    let isBusy = false;
    for (const channel of this.#channels) {
      if (channel.exchanges.size > 0) isBusy = true;
      else if (channel.isRetired || this.#borrowers === 0) {
        this.#channels.delete(channel);
        channel.close();
      }
    }
    this.#cancelTimer?.();
    const waiting = this.#requests.length + this.#watches.length;
    if (waiting > 0) this.#dialFor(waiting);
    else if (!isBusy) this.#abortDials();
  }

  /** The oldest goes first, or under overload the same few heartbeats would never get a turn. */
  #serve(queue: Exchange[], isWatch: boolean): void {
    while (queue.length > 0) {
      const open = [...this.#channels].filter((channel) => channel.hasRoom(isWatch));
      const [channel] = open.sort((a, b) => b.heardAtMs - a.heardAtMs);
      const exchange = channel && queue.shift();
      if (!exchange) return;
      try {
        channel.send(exchange);
      } catch (cause) {
        channel.isRetired = true;
        exchange.onError(cause, false);
      }
    }
  }

  #dialFor(waiting: number): void {
    const nowMs = systemClock.monotonicMs();
    const isShort = this.#dials.size < (this.#isHttp1 ? Math.min(waiting, HTTP1_DIALS) : 1);
    const waitMs = isShort || nowMs >= this.#raceAtMs ? LIMITER.take() : this.#raceAtMs - nowMs;
    if (waitMs > 0) this.#cancelTimer = backgroundClock.after(waitMs, () => this.dispatch());
    else {
      if (this.#dials.size === 0) this.#dialingSinceMs = nowMs;
      const raceMs = clamp(4 * this.roundTripMs, MIN_RACE_MS, MAX_RACE_MS);
      // The longer every dial has hung, the less another will help.
      const backoffMs = Math.min((nowMs - this.#dialingSinceMs) / 8, DIAL_TIMEOUT_MS / 5);
      void this.#dial(nowMs);
      this.#raceAtMs = systemClock.monotonicMs() + Math.max(raceMs, backoffMs);
      this.#dialFor(waiting);
    }
  }

  async #dial(startMs: number): Promise<void> {
    const attempt = new AbortController();
    this.#dials.add(attempt);
    const cancel = afterSilence(backgroundClock, DIAL_TIMEOUT_MS, () => attempt.abort());
    try {
      const channel = new Channel(await dial(this.connection, this.#trust, attempt.signal), this);
      this.#dials.delete(attempt);
      this.#channels.add(channel);
      this.#dialingSinceMs = channel.heardAtMs;
      this.roundTripMs = Math.min(this.roundTripMs, channel.heardAtMs - startMs);
      this.#isHttp1 = !channel.session;
      if (channel.session) this.#abortDials();
    } catch (cause) {
      if (!attempt.signal.aborted) this.#failWaiting(cause);
      attempt.abort();
    }
    cancel();
    this.#dials.delete(attempt);
    this.dispatch();
  }

  #abortDials(): void {
    for (const attempt of this.#dials) attempt.abort();
    this.#dials.clear();
  }

  #failWaiting(cause: unknown): void {
    const waiting = [...this.#requests.splice(0), ...this.#watches.splice(0)];
    for (const exchange of waiting) exchange.onError(cause, false);
  }
}
