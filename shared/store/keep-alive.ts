import { messageOf } from '../kube/errors.js';
import type { Call } from '../kube/http/transport.js';
import { retry, type Attempt } from '../kube/retry.js';
import type { Clock } from '../time/clock.js';
import { childController, Notifier } from '../time/signals.js';
import { LeaseError, Refusal } from './errors.js';
import { attemptPace } from './pace.js';

export interface KeepAliveOptions {
  /** When the write that began it all was sent, on the monotonic clock. */
  readonly sentMs: number;
  intervalMs(): number;
  /** An attempt that takes longer is reported as failed, though its success still counts. */
  readonly timeoutMs: number;
  /** One renewal. Several may be under way at once. It throws a LeaseError to report the loss. */
  renew(call: Call): Promise<void>;
  readonly onError?: ((error: unknown) => void) | undefined;
}

/**
 * Renews a Lease until it is stopped or lost. No fault of the API ends it. Locks, heartbeats and
 * tickets all renew through it. It cannot stop anyone's work: whoever listens to `lost` must.
 */
export class KeepAlive {
  readonly #lost = new AbortController();
  readonly #running = new AbortController();
  readonly #notifier: Notifier;
  #waiting: ((renewed: boolean) => void)[] = [];
  /** Resolves once no renewal is under way any more. */
  readonly stopped: Promise<void>;

  constructor(
    private readonly clock: Clock,
    private readonly options: KeepAliveOptions,
  ) {
    this.#notifier = new Notifier(clock);
    this.stopped = this.#run();
  }

  /** Aborts, with a LeaseError, when the work must stop. */
  get lost(): AbortSignal {
    return this.#lost.signal;
  }

  /** Aborts when the renewals end, for whatever reason. */
  get signal(): AbortSignal {
    return this.#running.signal;
  }

  stop(): void {
    this.#running.abort('stopped');
  }

  lose(error: LeaseError): void {
    if (this.signal.aborted) return;
    this.stop();
    this.#lost.abort(error);
  }

  /** Whether a renewal sent after this call succeeded at the first try. Concurrent callers share one. */
  renewNow(): Promise<boolean> {
    if (this.signal.aborted) return Promise.resolve(false);
    this.#notifier.notify();
    return new Promise((resolve) => this.#waiting.push(resolve));
  }

  /**
   * Runs `work`, whose signal aborts with the loss or with `signal`, and then stops. It throws the
   * loss if there was one. `check` has a last chance to report it.
   */
  async during<T>(
    work: (signal: AbortSignal) => Promise<T> | T,
    signal?: AbortSignal,
    check?: () => void,
  ): Promise<T> {
    const working = childController(this.lost, signal);
    const [outcome] = await Promise.allSettled([(async () => work(working.signal))()]);
    check?.();
    this.stop();
    // Whatever the work left running must not go on without the Lease.
    working.abort();
    const cause: unknown = outcome.status === 'rejected' ? outcome.reason : undefined;
    if (this.lost.aborted) throw new LeaseError('LOST', messageOf(this.lost.reason), { cause });
    if (outcome.status === 'rejected') throw cause;
    return outcome.value;
  }

  async #run(): Promise<void> {
    const { clock, options, signal } = this;
    let tookMs = 0;
    for (let startMs = options.sentMs; !signal.aborted;) {
      const intervalMs = options.intervalMs();
      await this.#notifier.wait(startMs + intervalMs - clock.monotonicMs(), signal);
      const waiting = this.#waiting.splice(0);
      const answer = (renewed: boolean): void => waiting.forEach((resolve) => resolve(renewed));
      const onError = (error: unknown): void => {
        answer(false);
        options.onError?.(error);
      };
      const { lateMs, ...pace } = attemptPace(intervalMs, tookMs);
      const late = { extraMs: lateMs - options.timeoutMs, onOverdue: onError };
      const attempt = async (call: Attempt): Promise<number> => {
        const sentMs = clock.monotonicMs();
        await options.renew({ ...call, timeoutMs: options.timeoutMs, late });
        return sentMs;
      };
      try {
        startMs = await retry(clock, attempt, {
          ...pace,
          signal,
          neededWithinMs: intervalMs,
          isFinal: (error) => error instanceof LeaseError || error instanceof Refusal,
          onError,
        });
        tookMs = clock.monotonicMs() - startMs;
      } catch (error) {
        this.lose(new LeaseError('LOST', messageOf(error)));
      }
      answer(!signal.aborted);
    }
    for (const resolve of this.#waiting.splice(0)) resolve(false);
  }
}
