// Elects one replica to reap, with the same lock that `kubectl lease run` takes.

import { setMaxListeners } from 'node:events';
import { messageOf } from '../../shared/kube/errors.js';
import { DRY_RUN_REASON, LEADER_LEASE } from '../../shared/lease/labels.js';
import { holderOf, type ObservedLease } from '../../shared/lease/state.js';
import { isSameAcquisition } from '../../shared/lease/transitions.js';
import { runElection, type ElectorOptions } from '../../shared/lock/elector.js';
import { scheduleFor } from '../../shared/lock/rules/schedule.js';
import type { LockSession } from '../../shared/lock/session.js';
import { isAnonymous, withNames } from '../../shared/reaping/anonymity.js';
import type { Engagement } from '../../shared/reaping/brake.js';
import { reportOf, withReport, type ReaperReport } from '../../shared/reaping/report.js';
import { LeaseError } from '../../shared/store/errors.js';
import { withLease } from '../../shared/store/update.js';
import type { Namespaces } from '../cache/namespaces.js';
import type { LeaderContext } from '../leader-context.js';
import type { Runtime } from '../runtime.js';
import { OwnWrites, RENEW_INTERVAL_MS } from './own-writes.js';
import { displaceDryRuns } from './real-install.js';
import { runControllers } from './run.js';

const REQUEST = { timeoutMs: 5000, once: true };
/** A confined server that was given a namespace which it may not read never has them all. */
const MAX_NAMESPACES_WAIT_MS = 30_000;
const NAMESPACES_POLL_MS = 50;

/** Judges everything as a leader would, with no election and no write, until `signal` aborts. */
export function runAsObserver(
  runtime: Runtime,
  namespaces: Namespaces,
  signal: AbortSignal,
): Promise<void> {
  const startMs = runtime.client.clock.monotonicMs();
  const observer: LeaderContext = {
    ...runtime,
    signal,
    call: { ...REQUEST, signal },
    isObserver: true,
    inheritedEngagements: [],
    publish: () => Promise.resolve(),
    proveWritable: () => Promise.resolve(true),
    writableSinceMs: () => startMs,
  };
  return runControllers(observer, namespaces);
}

/** The last leader's report gives namespaces by UID, so a replica that has just started waits for those. */
async function inheritEngagements(
  { client }: Runtime,
  namespaces: Namespaces,
  report: ReaperReport | undefined,
  signal: AbortSignal,
): Promise<Engagement[]> {
  const endMs = client.clock.monotonicMs() + MAX_NAMESPACES_WAIT_MS;
  for (;;) {
    const holds = report ? withNames(report, namespaces.all()).holds : [];
    const named = holds.filter(({ namespace }) => !isAnonymous(namespace));
    const isKnown = named.length === holds.length || namespaces.informer.isSynced(undefined);
    if (isKnown || signal.aborted || client.clock.monotonicMs() > endMs) return named;
    await client.clock.sleep(NAMESPACES_POLL_MS, signal);
  }
}

function contextFor(
  runtime: Runtime,
  session: LockSession,
  writes: OwnWrites,
  signal: AbortSignal,
): Omit<LeaderContext, 'inheritedEngagements'> {
  const leases = runtime.client.leases(runtime.options.namespace);
  const ours = session.held.lease;
  const call = { ...REQUEST, signal };
  const save = async (seen: ObservedLease | undefined, report: ReaperReport): Promise<void> => {
    if (seen && isSameAcquisition(seen.lease, ours))
      await leases.save(withReport(seen.lease, report), call);
  };
  const leader = holderOf(ours);
  return {
    ...runtime,
    signal,
    call,
    isObserver: false,
    publish: (report) =>
      withLease(leases, LEADER_LEASE, (seen) => save(seen, { leader, ...report }), call),
    proveWritable: () => session.renewNow(),
    writableSinceMs: () => writes.unbrokenSinceMs(),
  };
}

/** Stands for leader, again after each loss, until `stop` aborts. */
export async function campaign(
  runtime: Runtime,
  namespaces: Namespaces,
  identity: string,
  stop: AbortSignal,
): Promise<void> {
  const { client, log, metrics, options } = runtime;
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
  let writes = new OwnWrites(client.clock);
  const elector: ElectorOptions = {
    signal: stop,
    schedule: scheduleFor(options.leaderTtlSeconds),
    renewEveryMs: RENEW_INTERVAL_MS,
    freshMs: 2 * RENEW_INTERVAL_MS,
    onRenewed() {
      if (!writes.succeeded()) return;
      metrics.graces.inc();
      log.warn('writes work again: every pod gets its ttl anew');
    },
    onError(error) {
      if (!writes.isBroken()) warn('reaping is held')(error);
      writes.failed();
    },
    onWaitError: warn('cannot stand for leader'),
    onElectionError: (error) =>
      warn(error instanceof LeaseError ? 'lost the leadership' : 'cannot stand for leader')(error),
    onReleaseError: warn('could not release the leader Lease, so it will expire'),
  };
  const election = runElection(client, request, elector, async (signal, session) => {
    setMaxListeners(0, signal);
    writes = new OwnWrites(client.clock);
    log.info('became the leader');
    metrics.sample(metrics.leader, () => 1, signal);
    metrics.sample(metrics.unproven, () => Number(writes.isBroken()), signal);
    const context = contextFor(runtime, session, writes, signal);
    const inheritedEngagements = await inheritEngagements(
      runtime,
      namespaces,
      reportOf(session.held.lease),
      signal,
    );
    await runControllers({ ...context, inheritedEngagements }, namespaces);
    if (!session.isLost) log.info('handed over the leadership');
  });
  await Promise.all([election, options.dryRun || displaceDryRuns(runtime, request.spec, stop)]);
}
