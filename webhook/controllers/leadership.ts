// Elects one replica to reap, with the same lock that `kubectl lease run` takes.

import { setMaxListeners } from 'node:events';
import { messageOf } from '../../shared/kube/errors.js';
import { DRY_RUN_REASON, GC_LABEL, LEADER_LEASE } from '../../shared/lease/labels.js';
import { scheduleFor } from '../../shared/lease/schedule.js';
import { runElection, type ElectorOptions } from '../../shared/lock/elector.js';
import { LeaseError } from '../../shared/store/errors.js';
import type { Namespaces } from '../namespaces.js';
import type { Runtime } from '../runtime.js';
import { Cache } from './cache.js';
import { Collector } from './collector.js';
import { LateStamper } from './late-stamper.js';
import type { LeaderContext } from './leader-context.js';
import { Reaper } from './reaper.js';
import { WorkQueue } from './work-queue.js';
import { RENEW_INTERVAL_MS, WriteProof } from './write-proof.js';

const STAMPS_PER_SECOND = 20;

/** Does the leader's work until the term ends. */
async function serve(leader: LeaderContext, namespaces: Namespaces): Promise<void> {
  const { client, metrics, options, signal } = leader;
  const { clock } = client;
  const cache = new Cache(leader, namespaces, (key) => {
    reaps.enqueue(key);
    stamps.enqueue(key);
  });
  const reaper = new Reaper(leader, cache);
  // Each kind of work has its own queue, so that a backlog of chores cannot delay a reap.
  const reaps = new WorkQueue(reaper, options.maxReapsPerSecond, clock, signal);
  const stamper = new LateStamper(leader, cache);
  const stamps = new WorkQueue(stamper, STAMPS_PER_SECOND, clock, signal);
  const selectors = [`${GC_LABEL}=true`, options.gcSelector].filter((text) => text !== undefined);
  const collectors = selectors.map((selector) => new Collector(leader, selector));

  metrics.sample(metrics.podsWatched, () => reaper.count(), signal);
  await Promise.all([
    cache.run(signal),
    ...[reaps, stamps, ...collectors].map((part) => part.run()),
  ]);
}

/** Stands for leader, again after each loss, until `stop` aborts. */
export function campaign(
  runtime: Runtime,
  namespaces: Namespaces,
  identity: string,
  stop: AbortSignal,
): Promise<void> {
  const { client, log, metrics, options } = runtime;
  const nowMs = (): number => client.clock.monotonicMs();
  const warn = (message: string) => (error: unknown) =>
    log.warn({ error: messageOf(error) }, message);
  const request = {
    namespace: options.namespace,
    name: LEADER_LEASE,
    spec: {
      holder: identity,
      ttlSeconds: options.leaderTtlSeconds,
      reason: options.dryRun ? DRY_RUN_REASON : undefined,
    },
    // The identity is unique to this process, so a Lease in that name is from an earlier term.
    reentrant: true,
    maxSkewMs: options.maxSkewMs,
  };
  let proof = new WriteProof();
  const elector: ElectorOptions = {
    signal: stop,
    schedule: scheduleFor(options.leaderTtlSeconds),
    renewEveryMs: RENEW_INTERVAL_MS,
    freshMs: 2 * RENEW_INTERVAL_MS,
    onRenewed() {
      if (!proof.succeeded(nowMs())) return;
      metrics.holds.inc();
      log.warn('writes work again: every pod gets its ttl anew');
    },
    onError(error) {
      if (!proof.isBroken(nowMs())) warn('reaping is held')(error);
      proof.failed();
    },
    onWaitError: warn('cannot stand for leader'),
    onSetback: (error) =>
      warn(error instanceof LeaseError ? 'lost the leadership' : 'cannot stand for leader')(error),
    onReleaseError: warn('could not release the leader Lease, so it will expire'),
  };
  return runElection(client, request, elector, async (signal, session) => {
    setMaxListeners(0, signal);
    proof = new WriteProof();
    proof.succeeded(nowMs());
    log.info('became the leader');
    metrics.sample(metrics.leader, () => 1, signal);
    metrics.sample(metrics.held, () => Number(proof.isBroken(nowMs())), signal);
    const proveWritable = (): Promise<boolean> => session.renewNow();
    const writableSinceMs = (): number => proof.sinceMs(nowMs());
    await serve({ ...runtime, signal, proveWritable, writableSinceMs }, namespaces);
    if (!session.isLost) log.info('handed over the leadership');
  });
}
