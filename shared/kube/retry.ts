// The retry policy: which errors are final, and the one loop that tries again.

import { clamp } from '../math/clamp.js';
import type { Clock } from '../time/clock.js';
import { childController } from '../time/signals.js';
import { afterSilence } from '../time/silence.js';
import {
  ApiError,
  hasStatus,
  isConflict,
  isUnknownOutcome,
  KubeError,
  NetworkError,
  UnsentError,
} from './errors.js';

/** An API server that has just started answers 403 until it has loaded its RBAC rules. */
const START_UP_MS = 60_000;
const FIRST_BACKOFF_MS = 50;
const MAX_BACKOFF_MS = 2000;
/**
 * Priority and Fairness asks for up to 32 s, and goes on asking for that after an overload is over.
 * Few Leases have so long, and the request that finds out how long one has can be throttled too.
 */
const MAX_RETRY_AFTER_MS = 3000;
const MIN_RETRY_AFTER_MS = 250;

/** Whether trying again cannot help. */
export function isFinal(error: unknown): boolean {
  if (!(error instanceof KubeError)) return true;
  if (error instanceof UnsentError) return false;
  if (isUnknownOutcome(error) || isConflict(error) || hasStatus(error, 410, 429)) return false;
  const mayPass =
    !(error instanceof ApiError) ||
    [401, 403].includes(error.status) ||
    // A 404 that names no kind is from a balancer or from a server that is starting.
    (error.status === 404 && error.kind === undefined);
  // For a caller that has never got through, these mean a wrong address, login or role.
  return !mayPass || !error.hasSucceeded;
}

/** For `.catch`: a real lack of rights becomes undefined, and any other fault goes on. */
export function unlessForbidden(error: unknown): undefined {
  if (hasStatus(error, 403) && isFinal(error)) return undefined;
  throw error;
}

/** Remembers which of a client's requests have succeeded, and marks each error accordingly. */
export class RequestHistory {
  readonly #succeeded = new Set<string>();
  /** When the server was last unreachable, or first refused something that it had allowed. */
  #disruptedAtMs = -Infinity;
  #hasSucceeded = false;

  constructor(private readonly clock: Clock) {}

  succeeded(request: string): void {
    this.#hasSucceeded = true;
    // The server's client names every pod in the cluster sooner or later.
    if (this.#succeeded.size >= 1000) this.#succeeded.clear();
    this.#succeeded.add(request);
  }

  failed(request: string, error: unknown): void {
    if (!(error instanceof KubeError)) return;
    const nowMs = this.clock.monotonicMs();
    const isForbidden = hasStatus(error, 403);
    const isOutage = error instanceof NetworkError || isUnknownOutcome(error);
    if (isOutage || (isForbidden && this.#succeeded.delete(request))) this.#disruptedAtMs = nowMs;
    // The right to read says nothing of the right to write, so a 403 needs a sign of a restart.
    error.hasSucceeded =
      this.#hasSucceeded && (!isForbidden || nowMs - this.#disruptedAtMs < START_UP_MS);
  }
}

export interface RetryOptions {
  readonly signal?: AbortSignal | undefined;
  /** No attempt begins later than this. */
  readonly withinMs?: number;
  readonly maxAttempts?: number;
  readonly maxBackoffMs?: number;
  /** How soon a success is needed, which shortens a `Retry-After`. By default `withinMs`. */
  readonly neededWithinMs?: number | undefined;
  /** Begin a second attempt beside one that has gone unanswered this long. The first success wins. */
  readonly hedgeMs?: number;
  /** While two or more are unanswered, begin another this often. By default none is begun. */
  readonly repeatMs?: number;
  readonly isFinal?: (error: unknown) => boolean;
  /** Told of each error that is not thrown. */
  readonly onError?: ((error: unknown) => void) | undefined;
  /** Told of each pause before another attempt. */
  readonly onBackoff?: ((waitMs: number) => void) | undefined;
}

/** Pass this on as the `Call` of the attempt's requests. */
export interface Attempt {
  readonly signal: AbortSignal;
  readonly neededWithinMs: number | undefined;
  readonly isHedged: boolean;
  /** The attempt has had an answer and is pausing, so it needs no second one beside it yet. */
  readonly onBackoff: (waitMs: number) => void;
}

/** As long as the server asked, unless that leaves too few attempts before the caller's deadline. */
function retryAfterMs(clock: Clock, error: unknown, neededWithinMs: number): number {
  const askedMs = (error instanceof ApiError && error.retryAfterMs) || 0;
  const limitMs = clamp(neededWithinMs / 4, MIN_RETRY_AFTER_MS, MAX_RETRY_AFTER_MS);
  // Clients that were turned away together must not all come back together.
  return askedMs <= limitMs ? askedMs : limitMs * (0.75 + clock.random() / 4);
}

/** Repeats `attempt` until it succeeds. After an abort it waits for the attempts under way. */
export function retry<T>(
  clock: Clock,
  attempt: (call: Attempt) => Promise<T>,
  options: RetryOptions = {},
): Promise<T> {
  const { withinMs = Infinity, maxAttempts = Infinity, hedgeMs, neededWithinMs } = options;
  const { repeatMs = Infinity } = options;
  const isHedged = hedgeMs !== undefined;
  const endMs = clock.monotonicMs() + withinMs;
  const round = childController(options.signal);
  const { signal } = round;
  let started = 0;
  let running = 0;
  let cancel = (): void => undefined;
  return new Promise<T>((resolve, reject) => {
    const schedule = (delayMs: number, isHedge = false): boolean => {
      cancel();
      const isAllowed = started < maxAttempts && clock.monotonicMs() + delayMs < endMs;
      if (isAllowed)
        cancel = isHedge ? afterSilence(clock, delayMs, start) : clock.after(delayMs, start);
      return isAllowed;
    };
    const fail = (error: Error, isNewest: boolean): void => {
      running--;
      if (signal.aborted) return running > 0 ? undefined : reject(signal.reason as Error);
      if ((options.isFinal ?? isFinal)(error)) return reject(error);
      // A newer attempt has already taken this one's place.
      if (!isNewest && running > 0) return options.onError?.(error);
      const waitMs = Math.max(
        retryAfterMs(clock, error, neededWithinMs ?? withinMs),
        clock.backoffMs(started - 1, FIRST_BACKOFF_MS, options.maxBackoffMs ?? MAX_BACKOFF_MS),
      );
      if (schedule(waitMs)) options.onBackoff?.(waitMs);
      else if (running === 0) return reject(error);
      options.onError?.(error);
    };
    const hedgeAfter = (waitMs: number): void => {
      if (isHedged && !signal.aborted) schedule(waitMs + (running > 1 ? repeatMs : hedgeMs), true);
    };
    const start = (): void => {
      const number = ++started;
      running++;
      hedgeAfter(0);
      attempt({ signal, neededWithinMs, isHedged, onBackoff: hedgeAfter }).then(
        resolve,
        (error: Error) => fail(error, number === started),
      );
    };
    signal.throwIfAborted();
    signal.addEventListener('abort', () => {
      cancel();
      if (running === 0) reject(signal.reason as Error);
    });
    start();
    // A reason spares the stack trace of the default one.
  }).finally(() => round.abort('settled'));
}
