// Telling people before something goes: when its Event is due, and which subjects get a gauge.

import { SUBJECT_RULES, type Silence } from '../../../shared/reaping/decision.js';
import { clusterTimeMs } from '../../../shared/time/now.js';
import type { Cache } from '../../cache/cache.js';
import { splitKey, type LeaderContext } from '../../leader-context.js';
import { MAX_SERIES, type Sample } from '../../metrics.js';
import type { ReapTarget, Targets } from './targets.js';

/** A heartbeat that is alive renews with two thirds of its ttl left. The alert has this share too. */
const WARNING_SHARE = 1 / 5;

interface Expiry {
  readonly target: ReapTarget;
  readonly silence: Silence;
  readonly isSoon: boolean;
  /** How many of its namespace's come before it. */
  turn: number;
}

export function msUntilWarning({ limitMs, remainingMs }: Silence): number {
  return remainingMs - limitMs * WARNING_SHARE;
}

/** Those that go soon come first. Namespaces take turns, so that no tenant crowds out another. */
function mostUrgent(all: Expiry[]): Expiry[] {
  const turns = new Map<string, number>();
  all.sort((a, b) => msUntilWarning(a.silence) - msUntilWarning(b.silence));
  for (const expiry of all) {
    const { namespace } = splitKey(expiry.target.key);
    expiry.turn = turns.get(namespace) ?? 0;
    turns.set(namespace, expiry.turn + 1);
  }
  all.sort((a, b) => Number(b.isSoon) - Number(a.isSoon) || a.turn - b.turn);
  return all.slice(0, MAX_SERIES);
}

/** It keeps nothing between two scrapes. */
export function sampleExpiries(leader: LeaderContext, cache: Cache, targets: Targets): Sample[] {
  const { client, metrics } = leader;
  const now = client.now();
  const all: Expiry[] = [];
  for (const key of cache.keys()) {
    for (const target of targets.at(key)) {
      const silence = targets.announcedSilence(target, now);
      if (silence) all.push({ target, silence, isSoon: msUntilWarning(silence) <= 0, turn: 0 });
    }
  }
  return mostUrgent(all).flatMap(({ target, silence }): Sample[] => {
    const { namespace, name } = splitKey(target.key);
    const kind = SUBJECT_RULES[target.kind].deletes;
    const labels = { namespace, kind, name: kind === 'Namespace' ? namespace : name };
    const seconds = Math.round((clusterTimeMs(now) + silence.remainingMs) / 1000);
    return [
      { gauge: metrics.expiry, labels, value: seconds },
      { gauge: metrics.ttl, labels, value: silence.limitMs / 1000 },
    ];
  });
}
