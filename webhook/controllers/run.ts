// Wires the controllers together for one term.

import { GC_LABEL } from '../../shared/lease/labels.js';
import type { LeaseRecord } from '../../shared/reaping/records.js';
import { Cache } from '../cache/cache.js';
import type { Namespaces } from '../cache/namespaces.js';
import { keysIn, type LeaderContext } from '../leader-context.js';
import { WorkQueue } from '../work-queue.js';
import { Collector } from './collector.js';
import { LateStamper } from './late-stamper.js';
import { Brake } from './reaper/brake.js';
import { sampleExpiries } from './reaper/expiries.js';
import { Reaper } from './reaper/reaper.js';
import { Targets } from './reaper/targets.js';
import { Reporter } from './reporter.js';
import { StuckNamespaces } from './stuck-namespaces.js';

const STAMPS_PER_SECOND = 20;

/** Does the leader's work until the term ends. */
export async function runControllers(leader: LeaderContext, namespaces: Namespaces): Promise<void> {
  const { client, metrics, options, signal } = leader;
  const requeue = (key: string, previous?: LeaseRecord): void => {
    for (const target of targets.at(key, previous)) {
      targets.update(target);
      reaper.queue.enqueue(target);
    }
    if (!leader.isObserver) stamps.enqueue(key);
  };
  const requeueAll = (namespace: string | undefined): void => {
    for (const key of keysIn(namespace, cache.keys())) requeue(key);
    for (const collector of collectors) collector.requeue(namespace);
  };
  const cache = new Cache(leader, namespaces, requeue, requeueAll);
  const brake = new Brake(leader, cache, requeueAll);
  const targets = new Targets(leader, cache, brake);
  // Each kind of work has its own queue, so that a backlog of chores cannot delay a reap.
  const reaper = new Reaper(leader, cache, brake, targets);
  const stamper = new LateStamper(leader, cache, () => reporter.isFenced());
  const stamps = new WorkQueue(stamper, STAMPS_PER_SECOND, client.clock, signal);
  const selectors = [`${GC_LABEL}=true`, options.gcSelector].filter((text) => text !== undefined);
  const collectors = selectors.map((selector) => new Collector(leader, cache, selector));
  const stuck = new StuckNamespaces(leader, cache, reaper);
  const reporter = new Reporter(leader, brake, cache);

  const isArmedPod = (key: string): boolean => targets.isArmed({ kind: 'pod', key });
  metrics.sample(metrics.podsWatched, () => [...cache.keys()].filter(isArmedPod).length, signal);
  metrics.sample(metrics.podsRefused, () => reaper.refused.size, signal);
  metrics.sample(metrics.brakeEngaged, () => brake.countInForce(), signal);
  metrics.sample(metrics.brakeWaiting, () => brake.waits().length, signal);
  metrics.sample(metrics.paused, () => cache.pauses.countInForce(), signal);
  metrics.sample(metrics.problems, () => reporter.problems().length, signal);
  metrics.sampleSeries(() => sampleExpiries(leader, cache, targets), signal);
  metrics.sampleSeries(() => stuck.sample(), signal);
  const parts = [cache, brake, reaper.queue, reaper.notices.queue, stamps, stuck, reporter];
  await Promise.all([...parts, ...collectors].map((part) => part.run()));
}
