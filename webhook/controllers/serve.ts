// Wires the controllers together for one term.

import { GC_LABEL } from '../../shared/lease/labels.js';
import type { Namespaces } from '../namespaces.js';
import { Brake } from './brake.js';
import { Cache, isOwnerKey } from './cache.js';
import { Collector } from './collector.js';
import { LateStamper } from './late-stamper.js';
import { keysIn, type LeaderContext } from './leader-context.js';
import { Notices } from './notices.js';
import { Pauses } from './pauses.js';
import { Reaper } from './reaper.js';
import { Reporter } from './reporter.js';
import { WorkQueue } from './work-queue.js';

const STAMPS_PER_SECOND = 20;

/** Does the leader's work until the term ends. */
export async function serve(leader: LeaderContext, namespaces: Namespaces): Promise<void> {
  const { client, metrics, options, signal } = leader;
  const { clock } = client;
  const cache = new Cache(leader, namespaces, (key) => {
    reaps.enqueue(key);
    if (!leader.isObserver && !isOwnerKey(key)) stamps.enqueue(key);
  });
  const judgeAgain = (namespace: string | undefined): void => {
    for (const key of keysIn(namespace, cache.keys())) reaps.enqueue(key);
    for (const collector of collectors) collector.judgeAgain(namespace);
  };
  const pauses = new Pauses(leader, judgeAgain);
  const brake = new Brake(leader, cache, pauses, judgeAgain);
  const notices = new Notices(leader);
  const reaper = new Reaper(leader, { cache, pauses, brake, notices });
  // Each kind of work has its own queue, so that a backlog of chores cannot delay a reap.
  const reaps = new WorkQueue(reaper, options.maxReapsPerSecond, clock, signal);
  const stamps = new WorkQueue(new LateStamper(leader, cache), STAMPS_PER_SECOND, clock, signal);
  const selectors = [`${GC_LABEL}=true`, options.gcSelector].filter((text) => text !== undefined);
  const collectors = selectors.map((selector) => new Collector(leader, pauses, selector));
  const reporter = new Reporter(leader, brake, [cache, namespaces, pauses]);

  metrics.sample(metrics.podsWatched, () => reaper.count(), signal);
  metrics.sample(metrics.podsRefused, () => reaper.refused.size, signal);
  metrics.sample(metrics.brakeEngaged, () => brake.countInForce(), signal);
  metrics.sample(metrics.paused, () => pauses.countInForce(), signal);
  metrics.sample(metrics.problems, () => reporter.problems().length, signal);
  await Promise.all([
    cache.run(signal),
    ...[pauses, reaps, stamps, notices.queue, reporter, ...collectors].map((part) => part.run()),
  ]);
}
