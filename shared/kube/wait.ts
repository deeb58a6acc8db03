import { childController, Notifier } from '../time/signals.js';
import type { KubeClient } from './client.js';
import type { KubeError } from './errors.js';
import type { Call } from './http/transport.js';
import { isFinal, retry } from './retry.js';

/** A short wait still leaves this long for one answer. */
const MIN_REQUEST_MS = 5000;
/** A caller that will not wait still finds out what became of a write that got no reply. */
const ONE_SHOT_ATTEMPTS = 3;

/** How often the informers of a wait read afresh. It bounds what a silent watch can cost. */
export const RESYNC_MS = 2000;

export interface WaitOptions {
  /** 0 looks once. Infinity waits for ever. */
  readonly waitMs: number;
  readonly signal?: AbortSignal | undefined;
  /** Told of each fault that the wait rides out. */
  readonly onError?: ((error: unknown) => void) | undefined;
}

/**
 * Judges the caches, after reading them afresh if `fresh`. It gives the result, or else the time
 * after which to look again unless something changes sooner. 0 asks for a fresh look at once.
 */
export type Look<T> = (fresh: boolean, call: Call) => Promise<T | number>;

/** The loop of whoever waits on informers. It always reads afresh before it gives up. */
export class Wait {
  readonly #notifier: Notifier;
  readonly #running: AbortController;
  /** Give these to each informer. */
  readonly handlers: { onChange: () => void; onError: (error: unknown) => void; resyncMs: number };

  constructor(
    private readonly client: KubeClient,
    private readonly options: WaitOptions,
  ) {
    this.#notifier = new Notifier(client.clock);
    this.#running = childController(options.signal);
    const onError = (error: unknown): void =>
      isFinal(error) ? this.#running.abort(error) : options.onError?.(error);
    this.handlers = { onChange: this.#notifier.notify, onError, resyncMs: RESYNC_MS };
  }

  /** Aborts when the wait has ended. Run the informers under it. */
  get signal(): AbortSignal {
    return this.#running.signal;
  }

  /** Undefined if the time ran out. */
  async until<T extends object>(look: Look<T>): Promise<T | undefined> {
    const { client, signal } = this;
    const { waitMs, onError } = this.options;
    const endMs = client.clock.monotonicMs() + waitMs;
    const leftMs = (): number => endMs - client.clock.monotonicMs();
    const isTimed = waitMs > 0 && waitMs < Infinity;
    let fresh = true;
    const attempt = (): Promise<T | number> => {
      const limitMs = isTimed ? Math.max(leftMs(), MIN_REQUEST_MS) : Infinity;
      const timeoutMs = limitMs < client.transport.timeoutMs ? Math.ceil(limitMs) : undefined;
      const step = look(fresh, { signal, timeoutMs });
      fresh = true;
      return step;
    };
    // The client has already repeated a first read. Only a deadline is a reason to go on after that.
    const isHopeless = (error: unknown): boolean =>
      isFinal(error) || (!isTimed && !(error as KubeError).hasSucceeded);
    const limit = waitMs > 0 ? {} : { maxAttempts: ONE_SHOT_ATTEMPTS, withinMs: Infinity };
    try {
      for (;;) {
        const isLast = leftMs() <= 0;
        fresh ||= isLast;
        const policy = { signal, onError, isFinal: isHopeless, withinMs: leftMs(), ...limit };
        const step = await retry(client.clock, attempt, policy);
        if (typeof step !== 'number') return step;
        if (isLast && (step > 0 || waitMs > 0)) return undefined;
        fresh = step <= 0;
        if (!fresh) await this.#notifier.wait(Math.min(step, leftMs()), signal);
      }
    } catch (error) {
      if (signal.aborted || !isTimed || isFinal(error)) throw error;
      onError?.(error);
      await client.clock.sleep(leftMs(), signal);
      return undefined;
    } finally {
      this.#running.abort('ended');
    }
  }
}
