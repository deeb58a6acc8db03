// Elects one replica to reap, with the same lock that `kubectl lease run` takes.

import { setMaxListeners } from 'node:events';
import { messageOf } from '../../shared/kube/errors.js';
import { DRY_RUN_REASON, LEADER_LEASE } from '../../shared/lease/labels.js';
import { holderOf } from '../../shared/lease/state.js';
import { scheduleFor } from '../../shared/lock/rules/schedule.js';
import { runElection, type ElectorOptions } from '../../shared/lock/elector.js';
import { LeaseError } from '../../shared/store/errors.js';
import type { Namespaces } from '../namespaces.js';
import type { Runtime } from '../runtime.js';
import { reportOf, withReport } from '../../shared/reaping/report.js';
import { isSameAcquisition } from '../../shared/lease/transitions.js';
import type { LockSession } from '../../shared/lock/session.js';
import { withLease } from '../../shared/store/update.js';
import { displaceDryRuns } from '../real-install.js';
import { callIn, type LeaderContext } from './leader-context.js';
import { serve } from './serve.js';
import { Timeline } from './timeline.js';
import { RENEW_INTERVAL_MS, WriteProof } from './write-proof.js';

/** Judges everything as a leader would, with no election and no write, until `signal` aborts. */
export function observe(
  runtime: Runtime,
  namespaces: Namespaces,
  signal: AbortSignal,
): Promise<void> {
  const startMs = runtime.client.clock.monotonicMs();
  const observer: LeaderContext = {
    ...runtime,
    signal,
    isObserver: true,
    inheritedEngagements: [],
    timeline: new Timeline(runtime.client.clock),
    publish: () => Promise.resolve(),
    proveWritable: () => Promise.resolve(true),
    writableSinceMs: () => startMs,
  };
  return serve(observer, namespaces);
}

function contextFor(
  runtime: Runtime,
  session: LockSession,
  proof: WriteProof,
  timeline: Timeline,
  signal: AbortSignal,
): LeaderContext {
  const { client, options } = runtime;
  const leases = client.leases(options.namespace);
  const ours = session.held.lease;
  const leader: LeaderContext = {
    ...runtime,
    signal,
    isObserver: false,
    inheritedEngagements: reportOf(ours)?.holds ?? [],
    timeline,
    publish: (report) =>
      withLease(
        leases,
        LEADER_LEASE,
        async (seen) => {
          if (!seen || !isSameAcquisition(seen.lease, ours)) return;
          const next = withReport(seen.lease, { leader: holderOf(ours), ...report });
          await leases.save(next, callIn(leader));
        },
        callIn(leader),
      ),
    proveWritable: () => session.renewNow(),
    writableSinceMs: () => proof.sinceMs(client.clock.monotonicMs()),
  };
  return leader;
}

/** Stands for leader, again after each loss, until `stop` aborts. */
export async function campaign(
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
  let timeline = new Timeline(client.clock);
  const elector: ElectorOptions = {
    signal: stop,
    schedule: scheduleFor(options.leaderTtlSeconds),
    renewEveryMs: RENEW_INTERVAL_MS,
    freshMs: 2 * RENEW_INTERVAL_MS,
    onRenewed(sentMs, lease) {
      timeline.add(lease, sentMs);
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
  const election = runElection(client, request, elector, async (signal, session) => {
    setMaxListeners(0, signal);
    [proof, timeline] = [new WriteProof(), new Timeline(client.clock)];
    proof.succeeded(nowMs());
    log.info('became the leader');
    metrics.sample(metrics.leader, () => 1, signal);
    metrics.sample(metrics.held, () => Number(proof.isBroken(nowMs())), signal);
    await serve(contextFor(runtime, session, proof, timeline, signal), namespaces);
    if (!session.isLost) log.info('handed over the leadership');
  });
  await Promise.all([election, options.dryRun || displaceDryRuns(runtime, request.spec, stop)]);
}
