// What the caller can see of the reaper in one namespace, and the phrases that say so.

import type { Event } from '../../shared/kube/kinds.js';
import type { KubeObject } from '../../shared/kube/objects.js';
import { unlessForbidden } from '../../shared/kube/retry.js';
import { timingOf } from '../../shared/lease/expiry.js';
import {
  pauseFrom,
  type Due,
  type Spared,
  type Surroundings,
} from '../../shared/reaping/forecast.js';
import {
  EVENT_REASONS,
  PAUSE_ALL_LEASE,
  PAUSE_LEASE,
  REAP_LABEL,
} from '../../shared/lease/labels.js';
import type { Lease } from '../../shared/lease/lease.js';
import type { Client } from '../../shared/store/client.js';
import {
  findServers,
  LOOKUP,
  reaperFor,
  type Reaper,
  type Server,
} from '../../shared/store/servers.js';
import { formatWait } from '../../shared/text/duration.js';
import { parseTime, type Now } from '../../shared/time/now.js';

export const UNKNOWN_REAPER = 'you cannot see whether a reaper is running';

export const SPARED: Record<Spared['why'], string> = {
  terminating: 'it is terminating',
  vetoed: `its namespace is labelled ${REAP_LABEL}=never`,
  'no consent': 'it does not consent',
  'no Lease': 'it has no Lease of its own',
  'paused for ever': 'reaping is paused until resumed',
};

export { namedServer, SERVER_FLAGS } from './server-flag.js';

export interface Outlook extends Surroundings {
  readonly reaper: Reaper;
}

export function leaderOf({ state, server }: Reaper): Lease | undefined {
  return state === 'absent' ? undefined : server?.leader;
}

export async function findPauseOfAll(
  client: Client,
  server: Server | undefined,
): Promise<Lease | undefined> {
  return (
    server && client.leases(server.namespace).find(PAUSE_ALL_LEASE, LOOKUP).catch(unlessForbidden)
  );
}

export async function readOutlook(
  client: Client,
  named: string | undefined,
  { namespace, namespaceLabels }: Pick<Surroundings, 'namespace' | 'namespaceLabels'>,
): Promise<Outlook> {
  const [survey, own] = await Promise.all([
    findServers(client, named, namespace),
    client.leases(namespace).find(PAUSE_LEASE, LOOKUP).catch(unlessForbidden),
  ]);
  const reaper = reaperFor(survey, namespace);
  const pauses = [own, await findPauseOfAll(client, reaper.server)];
  return { namespace, namespaceLabels, reaper, leader: leaderOf(reaper), pauses };
}

/** Why the reaper will delete nothing here, however long one waits. */
export function obstacleIn({
  reaper,
  namespace,
}: Pick<Outlook, 'reaper' | 'namespace'>): string | undefined {
  if (reaper.state === 'dry run') return 'the reaper is in a dry run';
  if (reaper.state === 'absent') {
    return `no reaper is running${reaper.server ? ` for namespace ${namespace}` : ''}`;
  }
  const problems = reaper.server?.report?.problems ?? [];
  const problem = problems.find((found) => (found.namespace ?? namespace) === namespace);
  return problem && `the reaper cannot work: ${problem.text}`;
}

export function describePause({ pauses }: Pick<Outlook, 'pauses'>, now: Now): string | undefined {
  const leftMs = pauseFrom(pauses, now).untilMs - now.monotonicMs;
  if (leftMs <= 0) return undefined;
  return `reaping is paused ${leftMs === Infinity ? 'until resumed' : `for another ${formatWait(leftMs)}`}`;
}

export function describeDelay({ delay }: Due, outlook: Outlook, now: Now): string | undefined {
  if (delay === 'paused') return describePause(outlook, now);
  return delay && 'the brake is engaged, as many heartbeats fell silent together';
}

/** What the reaper has itself said of an overdue object since its last renewal. */
export function lastWordOn(
  object: KubeObject,
  lease: Lease | undefined,
  events: readonly Event[],
  { state }: Reaper,
): string | undefined {
  const { refused, held, dryRun } = EVENT_REASONS;
  // A caller who can see the reaper knows better than an Event whether it holds, or is a dry run.
  const reasons: string[] = state === 'unknown' ? [refused, held, dryRun] : [refused];
  const renewedMs = (lease && timingOf(lease).writeTimeMs) ?? -Infinity;
  const timeOf = (event: Event): number => parseTime(event.lastTimestamp) ?? -Infinity;
  const { message } =
    events
      .filter(({ involvedObject }) => involvedObject?.uid === object.metadata.uid)
      .filter((event) => reasons.includes(event.reason ?? '') && timeOf(event) >= renewedMs)
      .sort((a, b) => timeOf(a) - timeOf(b))
      .at(-1) ?? {};
  return message?.replace(/^./, (first) => first.toLowerCase());
}
