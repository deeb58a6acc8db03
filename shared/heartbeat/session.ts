// A heartbeat from its start to its end. Every command, and the library, starts one here.

import { hasStatus } from '../kube/errors.js';
import type { Call } from '../kube/http/transport.js';
import type { KubeObject } from '../kube/objects.js';
import { retry } from '../kube/retry.js';
import { durationMsOf } from '../lease/expiry.js';
import type { Lease } from '../lease/lease.js';
import type { Client } from '../store/client.js';
import { LeaseError } from '../store/errors.js';
import type { Written } from './beat.js';
import { CLEAN_UP, Exit, type ExitResult } from './exit.js';
import { HeartbeatLoop, whileRenewing, type LoopOptions } from './loop.js';
import type { Subject } from './subject.js';

const MAX_STARTS = 3;
const MAX_REARM_INTERVAL_MS = 30_000;

export interface StartOptions extends LoopOptions, Pick<Call, 'signal' | 'onWarning'> {
  /** Ends a wait, but lets a write finish, so that it can be undone. By default `signal`. */
  readonly interrupted?: AbortSignal | undefined;
}

export class HeartbeatSession {
  /** The subject, once it is set to be deleted when the Lease expires. */
  armed: KubeObject | undefined;
  readonly loop: HeartbeatLoop;
  /** A renewal came late, so the reaper's delete may be on its way. */
  #mustNote = false;

  private constructor(
    private readonly client: Client,
    readonly subject: Subject,
    readonly first: Written,
    options: LoopOptions,
  ) {
    const onRenewed = (lease: Lease, wasLate: boolean): void => {
      options.onRenewed?.(lease, wasLate);
      this.#mustNote ||= wasLate;
    };
    this.loop = new HeartbeatLoop(client, subject, first, { ...options, onRenewed });
  }

  /** Writes the Lease, and arms its subject. It goes on renewing until `during` or `end` ends it. */
  static start(
    client: Client,
    subject: Subject,
    options: StartOptions = {},
  ): Promise<HeartbeatSession> {
    const { signal, onWarning, interrupted = signal } = options;
    const attempt = async (): Promise<HeartbeatSession> => {
      const first = await subject.begin({ signal, onWarning }, interrupted);
      // The loop starts first: a request that arms may go unanswered for longer than the ttl.
      const session = new HeartbeatSession(client, subject, first, options);
      try {
        session.armed = await subject.arm?.(first, interrupted);
        return session;
      } catch (error) {
        await session.end().catch(() => undefined);
        throw error;
      }
    };
    const isFinal = (error: unknown): boolean => !subject.isRace?.(error);
    return retry(client.clock, attempt, { signal, maxAttempts: MAX_STARTS, isFinal }).catch(
      async (error: unknown) => {
        await subject.undo?.();
        throw error;
      },
    );
  }

  /** Renews while `work` runs. If the subject or the Lease is lost, its signal aborts, and this throws. */
  during<T>(work: (lost: AbortSignal) => Promise<T> | T, signal?: AbortSignal): Promise<T> {
    this.subject.watch(this.loop);
    if (this.armed && this.subject.rearm) void this.#keepArmed();
    return this.loop.keepAlive.during(work, signal);
  }

  /** Stops renewing, and takes the client off the Lease. With `remove`, the last one out deletes. */
  async end(remove = false): Promise<ExitResult> {
    const { client, subject, loop } = this;
    loop.keepAlive.stop();
    if (!subject.terms.clientId || client.dryRun) return { departure: 'left' };
    await loop.keepAlive.stopped;
    if (this.armed && !loop.keepAlive.lost.aborted)
      await whileRenewing(client, loop.lease, () => Promise.all([this.#rearm(), this.#note()]));
    const writer = { ...subject.terms, wasCutOff: loop.wasCutOff };
    const exit = new Exit(client, loop, writer, this.first.lease);
    try {
      if (remove && !loop.keepAlive.lost.aborted) return await subject.remove(exit);
      return { departure: await exit.leave() };
    } catch (error) {
      if (hasStatus(error, 403) && (await this.#isGone())) return { departure: 'gone' };
      throw error;
    }
  }

  async #keepArmed(): Promise<void> {
    const { signal } = this.loop.keepAlive;
    while (!signal.aborted) {
      const intervalMs = Math.min(durationMsOf(this.loop.lease) / 3, MAX_REARM_INTERVAL_MS);
      await this.client.clock.sleep(intervalMs, signal);
      if (!signal.aborted && !this.subject.looksArmed) await this.#rearm();
    }
  }

  /** Only at the end, where a time is promised. After an outage, a fleet must send nothing extra. */
  async #note(): Promise<void> {
    if (this.#mustNote && this.armed)
      await this.subject.note?.(this.loop.lease).catch(() => undefined);
  }

  /** After a failure, the next turn tries again. */
  async #rearm(): Promise<void> {
    if (this.armed) await this.subject.rearm?.(this.first.lease).catch(() => undefined);
  }

  async #isGone(): Promise<boolean> {
    try {
      await this.subject.checkExists?.(CLEAN_UP);
      return false;
    } catch (error) {
      return error instanceof LeaseError;
    }
  }
}
