// Elects one replica to reap, with the same lock that `kubectl lease run` takes.

import { setMaxListeners } from 'node:events';
import { messageOf } from '../../shared/kube/errors.js';
import { DRY_RUN_REASON, GC_LABEL, LEADER_LEASE } from '../../shared/lease/labels.js';
import { scheduleFor } from '../../shared/lease/schedule.js';
import { acquire, type HeldLock } from '../../shared/lock/acquire.js';
import { LockSession } from '../../shared/lock/session.js';
import { backoffMs, childController, sleep } from '../../shared/time/clock.js';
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
const FIRST_BACKOFF_MS = 200;
const MAX_BACKOFF_MS = 2000;

/** Does the leader's work until the term ends. */
async function serve(leader: LeaderContext, namespaces: Namespaces): Promise<void> {
  const { client, metrics, options, signal } = leader;
  const { clock } = client.transport;
  const cache = new Cache(leader, namespaces, (key) => {
    reaps.review(key);
    stamps.review(key);
  });
  const reaper = new Reaper(leader, cache);
  // Each kind of work has its own queue, so that a backlog of chores cannot delay a reap.
  const reaps = new WorkQueue(reaper, options.maxReapsPerSecond, clock, signal);
  const stamper = new LateStamper(leader, cache);
  const stamps = new WorkQueue(stamper, STAMPS_PER_SECOND, clock, signal);
  const selectors = [`${GC_LABEL}=true`, options.gcSelector].filter((text) => text !== undefined);
  const collectors = selectors.map((selector) => new Collector(leader, selector));

  metrics.sample(metrics.podsWatched, () => reaper.count(), signal);
  await Promise.all([cache, reaps, stamps, ...collectors].map((part) => part.run()));
}

async function lead(
  runtime: Runtime,
  namespaces: Namespaces,
  held: HeldLock,
  stop: AbortSignal,
): Promise<void> {
  const { client, log, metrics, options } = runtime;
  const nowMs = (): number => client.transport.clock.monotonicMs();
  const proof = new WriteProof();
  proof.succeeded(nowMs());
  const hold = new LockSession(client, held, {
    schedule: scheduleFor(options.leaderTtlSeconds),
    renewEveryMs: RENEW_INTERVAL_MS,
    onRenewed() {
      if (!proof.succeeded(nowMs())) return;
      metrics.holds.inc();
      log.warn('writes work again: every pod gets its ttl anew');
    },
    onFailed(error) {
      if (!proof.isBroken(nowMs())) log.warn({ error: messageOf(error) }, 'reaping is held');
      proof.failed();
    },
  });
  const ended = childController(stop);
  const { signal } = ended;
  setMaxListeners(0, signal);
  hold.lost.addEventListener('abort', () => ended.abort(hold.lost.reason));
  const leader: LeaderContext = {
    ...runtime,
    signal,
    proveWritable: () => hold.renewNow(),
    writableSinceMs: () => proof.sinceMs(nowMs()),
  };

  log.info('became the leader');
  metrics.sample(metrics.leader, () => 1, signal);
  metrics.sample(metrics.held, () => Number(proof.isBroken(nowMs())), signal);
  await serve(leader, namespaces);
  if (hold.lost.aborted) log.warn({ error: messageOf(hold.lost.reason) }, 'lost the leadership');
  try {
    await hold.release();
    if (!hold.lost.aborted) log.info('handed over the leadership');
  } catch (error) {
    log.warn({ error: messageOf(error) }, 'could not release the leader Lease, so it will expire');
  }
}

/** Stands for leader, again after each loss, until `stop` aborts. */
export async function campaign(
  runtime: Runtime,
  namespaces: Namespaces,
  identity: string,
  stop: AbortSignal,
): Promise<void> {
  const { client, log, options } = runtime;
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
  const onError = (error: unknown): void =>
    log.warn({ error: messageOf(error) }, 'cannot stand for leader');
  const waiting = { waitMs: Infinity, queue: false, freshMs: 2 * RENEW_INTERVAL_MS, onError };
  for (let failures = 0; !stop.aborted;) {
    const result = await acquire(client, request, { ...waiting, signal: stop }).catch(onError);
    if (result?.kind === 'acquired') {
      failures = 0;
      await lead(runtime, namespaces, result.held, stop);
    }
    await sleep(backoffMs(failures++, FIRST_BACKOFF_MS, MAX_BACKOFF_MS), stop);
  }
}
