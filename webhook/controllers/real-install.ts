// How a --dry-run server and a real one keep out of each other's way.

import { setMaxListeners } from 'node:events';
import { isConflict, messageOf } from '../../shared/kube/errors.js';
import { byName } from '../../shared/kube/resource.js';
import { LEADER_LEASE } from '../../shared/lease/labels.js';
import { isDryRunLeader } from '../../shared/reaping/report.js';
import { statusOf, type ObservedLease } from '../../shared/lease/state.js';
import { taken, type LockSpec } from '../../shared/lease/transitions.js';
import type { LeaseInformer } from '../../shared/store/client.js';
import { childController } from '../../shared/time/signals.js';
import { watchOptions, type Runtime } from '../runtime.js';

const CHECK_EVERY_MS = 200;

/** Tells a --dry-run server whether a real one is running. Beside one, it must change nothing. */
export class RealInstall {
  readonly #leaders: LeaseInformer;
  /** A real leader's successor has until then to appear (monotonic). */
  #presentUntilMs = -Infinity;
  /** Undefined until the leaders' Leases have been read. */
  #isPresent: boolean | undefined;
  #changed = new AbortController();

  constructor(private readonly runtime: Runtime) {
    const { client, options } = runtime;
    this.#leaders = client.leases(options.namespaces && options.namespace).informer({
      ...watchOptions(runtime, 'leases'),
      ...byName(LEADER_LEASE),
      onChange: (_, seen) => seen && this.#note(seen),
    });
  }

  async run(signal: AbortSignal): Promise<void> {
    const { clock } = this.runtime.client;
    const watching = this.#leaders.run(signal);
    while (!signal.aborted) {
      this.#update();
      await clock.sleep(CHECK_EVERY_MS, signal);
    }
    await watching;
  }

  /** Runs `beside` while there is a real install and `alone` while there is none, until `stop`. */
  async alternate(
    work: Record<'alone' | 'beside', (signal: AbortSignal) => Promise<void>>,
    stop: AbortSignal,
  ): Promise<void> {
    while (!stop.aborted) {
      const { signal } = childController(stop, this.#changed.signal);
      setMaxListeners(0, signal);
      if (this.#isPresent !== undefined) await work[this.#isPresent ? 'beside' : 'alone'](signal);
      await this.runtime.client.clock.sleep(Infinity, signal);
    }
  }

  #note(seen: ObservedLease): void {
    const { client, options } = this.runtime;
    const now = client.now();
    const { state, remainingMs } = statusOf(seen, now);
    if (state !== 'Live' || isDryRunLeader(seen.lease)) return;
    const ttlMs = options.leaderTtlSeconds * 1000;
    const untilMs = now.monotonicMs + Math.min(remainingMs, ttlMs) + ttlMs;
    this.#presentUntilMs = Math.max(this.#presentUntilMs, untilMs);
    this.#update();
  }

  #update(): void {
    const { client, log } = this.runtime;
    const isPresent = client.clock.monotonicMs() < this.#presentUntilMs;
    if (isPresent === this.#isPresent || (!isPresent && !this.#leaders.isSynced)) return;
    this.#isPresent = isPresent;
    if (isPresent) log.info('a real server is running, so this dry run only watches and logs');
    this.#changed.abort();
    this.#changed = new AbortController();
  }
}

/** A real server takes the leader's Lease from a dry run at once. That deletes nothing, so it is safe. */
export function displaceDryRuns(
  runtime: Runtime,
  spec: LockSpec,
  signal: AbortSignal,
): Promise<void> {
  const { client, log, options } = runtime;
  const leases = client.leases(options.namespace);
  const onChange = (_: string, seen: ObservedLease | undefined): void => {
    if (!seen || !isDryRunLeader(seen.lease)) return;
    // After a failure, the dry run's next renewal brings another try.
    leases.save(taken(seen.lease, spec, client.clock.wallMs()), { signal }).then(
      () => log.info('took the leadership from a dry run'),
      (error: unknown) =>
        isConflict(error) || log.warn({ error: messageOf(error) }, 'cannot displace a dry run'),
    );
  };
  const watchSeconds = options.watchTimeoutSeconds;
  return leases.informer({ name: LEADER_LEASE, watchSeconds, onChange }).run(signal);
}
