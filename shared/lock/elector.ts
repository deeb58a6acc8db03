import type { Client } from '../store/client.js';
import { acquire } from './acquire.js';
import type { LockRequest } from './request.js';
import { MIN_RUN_TTL_SECONDS } from './rules/schedule.js';
import { LockSession, type SessionOptions } from './session.js';

const PAUSE_MS = 1000;

export interface ElectorOptions extends SessionOptions {
  readonly signal: AbortSignal | undefined;
  readonly freshMs: number;
  /** A fault that the wait rides out. */
  readonly onWaitError: (error: unknown) => void;
  /** Standing failed, or the leadership was lost. Unless this throws, the elector stands again. */
  readonly onElectionError: (error: unknown) => void;
}

/**
 * Calls `lead` each time this process becomes the leader. It steps down and resolves when the signal
 * aborts or `lead` returns by itself, and rejects when `lead` throws by itself.
 */
export async function runElection(
  client: Client,
  request: Omit<LockRequest, 'once'>,
  options: ElectorOptions,
  lead: (signal: AbortSignal, session: LockSession) => Promise<void> | void,
): Promise<void> {
  const { signal, freshMs, onElectionError } = options;
  while (!signal?.aborted) {
    let session: LockSession | undefined;
    try {
      // No tickets: standbys wait for months, and need only the rights that client-go's do.
      const waiting = {
        waitMs: Infinity,
        queue: false,
        freshMs,
        minTtlSeconds: MIN_RUN_TTL_SECONDS,
        signal,
        onError: options.onWaitError,
      };
      const held = (session = new LockSession(
        client,
        await acquire(client, request, waiting),
        options,
      ));
      return await held.run((leading) => lead(leading, held), signal);
    } catch (error) {
      if (session && !session.isLost) throw error;
      if (signal?.aborted) return;
      onElectionError(error);
      await client.clock.sleep(client.clock.backoffMs(0, PAUSE_MS, PAUSE_MS), signal);
    }
  }
}
