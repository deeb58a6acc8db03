import { systemClock, type Clock } from '../../time/clock.js';
import { childController } from '../../time/signals.js';
import type { Credentials, CredentialSource } from './connection.js';

/** A refresh starts halfway to the expiry, but no earlier than this before it. */
const REFRESH_AHEAD_MS = 300_000;
/** An expired credential is likely to be refused, so a quick refresh is worth this wait. */
const EXPIRED_WAIT_MS = 250;
/** After a refresh that failed. A 401 does not wait for it. */
const RETRY_MS = 10_000;

/** `isRefresh`: an earlier load has succeeded. */
type Load = (isRefresh: boolean) => Promise<Credentials & { readonly validForMs: number }>;

/**
 * Serves the last good credential until the server refuses it, and refreshes it in the background.
 * At most one load is under way. Only requests start one, so an unused cache does nothing.
 */
export class CredentialCache implements CredentialSource {
  #current: Credentials | undefined;
  #refused = false;
  #refreshAtMs = 0;
  #expiresAtMs = 0;
  #loading: Promise<Credentials> | undefined;
  #loadingSinceMs = 0;

  constructor(
    private readonly load: Load,
    readonly name?: string,
    private readonly clock: Clock = systemClock,
  ) {}

  async get(): Promise<Credentials> {
    const current = this.#current;
    if (!current || this.#refused) return this.#reload();
    const nowMs = this.clock.monotonicMs();
    if (nowMs < this.#refreshAtMs) return current;
    const refreshed = this.#reload().catch(() => current);
    const waitMs = this.#loadingSinceMs + EXPIRED_WAIT_MS - nowMs;
    if (nowMs < this.#expiresAtMs || waitMs <= 0) return current;
    const waiting = childController(undefined);
    const late = this.clock.sleep(waitMs, waiting.signal).then(() => current);
    return Promise.race([refreshed, late]).finally(() => waiting.abort());
  }

  invalidate(refused: Credentials): void {
    // A late 401 says nothing about the credential that has replaced the refused one.
    if (refused === this.#current) this.#refused = true;
  }

  #reload(): Promise<Credentials> {
    this.#loading ??= this.#loadOnce().finally(() => {
      this.#loading = undefined;
      // If the load failed, the old credential gets another try: a server in trouble also says 401.
      this.#refused = false;
    });
    return this.#loading;
  }

  async #loadOnce(): Promise<Credentials> {
    this.#loadingSinceMs = this.clock.monotonicMs();
    try {
      const loaded = await this.load(this.#current !== undefined);
      this.#expiresAtMs = this.clock.monotonicMs() + loaded.validForMs;
      this.#refreshAtMs = this.#expiresAtMs - Math.min(loaded.validForMs / 2, REFRESH_AHEAD_MS);
      return (this.#current = loaded);
    } catch (error) {
      this.#refreshAtMs = this.clock.monotonicMs() + RETRY_MS;
      throw error;
    }
  }
}
