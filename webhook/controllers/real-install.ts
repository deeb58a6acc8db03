// How a --dry-run server and a real one keep out of each other's way.

import { setMaxListeners } from 'node:events';
import { isConflict, messageOf } from '../../shared/kube/errors.js';
import { byName } from '../../shared/kube/resource.js';
import { LEADER_LEASE } from '../../shared/lease/labels.js';
import type { Lease } from '../../shared/lease/lease.js';
import { firstObserved, statusOf, type ObservedLease } from '../../shared/lease/state.js';
import { taken, type LockSpec } from '../../shared/lease/transitions.js';
import { PRODUCT } from '../../shared/product.js';
import { isDryRunLeader } from '../../shared/reaping/report.js';
import { readInstall } from '../../shared/store/servers.js';
import { childController } from '../../shared/time/signals.js';
import { MultiInformer } from '../cache/multi-informer.js';
import type { Runtime } from '../runtime.js';

const CHECK_EVERY_MS = 200;
const READ_INSTALL_EVERY_MS = 5000;

/** Tells a --dry-run server whether a real one is running. Beside one, it must change nothing. */
export class RealInstall {
  /** For each leader's Lease: until when a real leader, or its successor, is there (monotonic). */
  readonly #leaders: MultiInformer<Lease, number>;
  /**
   * Any tenant can write a leader's Lease, so it counts only in our own namespace, the usual one and
   * the one that the install's ClusterRole names. Undefined until that has been read.
   */
  #trusted: readonly string[] | undefined;
  /** The latest of the trusted ones. It outlasts the deletion of a Lease. */
  #realUntilMs = -Infinity;
  /** Undefined until the leaders' Leases have been read. */
  #isPresent: boolean | undefined;
  #changed = new AbortController();

  constructor(private readonly runtime: Runtime) {
    const { client, options } = runtime;
    this.#leaders = new MultiInformer<Lease, number>(
      runtime,
      (namespace) => ({
        resource: client.leases(namespace),
        ...byName(LEADER_LEASE),
        transform: (lease) => this.#presentUntilMs(lease),
        onChange: () => this.#update(),
      }),
      [options.namespaces && options.namespace],
    );
  }

  async run(signal: AbortSignal): Promise<void> {
    const { clock } = this.runtime.client;
    const reading = Promise.all([this.#leaders.run(signal), this.#keepReadingInstall(signal)]);
    while (!signal.aborted) {
      this.#update();
      await clock.sleep(CHECK_EVERY_MS, signal);
    }
    await reading;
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

  async #keepReadingInstall(signal: AbortSignal): Promise<void> {
    const { client, log, options } = this.runtime;
    while (!signal.aborted) {
      try {
        const install = await readInstall(client, { signal });
        this.#trusted = [options.namespace, PRODUCT, install?.namespace ?? PRODUCT];
      } catch (error) {
        if (!signal.aborted) log.warn({ error: messageOf(error) }, 'cannot read the install');
      }
      await client.clock.sleep(READ_INSTALL_EVERY_MS, signal);
    }
  }

  #presentUntilMs(lease: Lease): number {
    const { client, options } = this.runtime;
    const now = client.now();
    const { state, remainingMs } = statusOf(firstObserved(lease, now), now);
    if (state !== 'Live' || isDryRunLeader(lease)) return -Infinity;
    const ttlMs = options.leaderTtlSeconds * 1000;
    return now.monotonicMs + Math.min(remainingMs, ttlMs) + ttlMs;
  }

  #update(): void {
    const { client, log } = this.runtime;
    if (!this.#trusted) return;
    for (const namespace of this.#trusted) {
      const untilMs = this.#leaders.get(`${namespace}/${LEADER_LEASE}`) ?? -Infinity;
      this.#realUntilMs = Math.max(this.#realUntilMs, untilMs);
    }
    const isPresent = client.clock.monotonicMs() < this.#realUntilMs;
    if (isPresent === this.#isPresent || (!isPresent && !this.#leaders.isSynced(undefined))) return;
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
