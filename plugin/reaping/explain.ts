// The words for what the reaper will do with one thing, and why not.

import type { Event } from '../../shared/kube/kinds.js';
import { timingOf } from '../../shared/lease/expiry.js';
import { EVENT_REASONS, REAP_LABEL } from '../../shared/lease/labels.js';
import { firstObserved, statusOf } from '../../shared/lease/state.js';
import {
  forecastOf,
  pauseIn,
  type Due,
  type ReaperStatus,
  type Spared,
  type Reapable,
} from '../../shared/reaping/forecast.js';
import { describeExpiry } from '../../shared/store/wording.js';
import { formatWait } from '../../shared/text/duration.js';
import { parseTime, type Now } from '../../shared/time/now.js';

const MAX_NAMED = 3;

const SPARED: Record<Spared['why'], string> = {
  terminating: 'it is terminating',
  vetoed: `its namespace is labelled ${REAP_LABEL}=never`,
  'no consent': 'it does not consent',
  'no Lease': 'it has no Lease of its own',
  protected: 'it belongs to the cluster itself, or to a server',
  'not armed': 'it is not armed',
  'never expires': 'it never expires',
  'paused for ever': 'reaping is paused until resumed',
};

export interface Explanation {
  readonly action: Due['action'] | 'none';
  /** Unless it is renewed. 0 if it is overdue, and undefined if it is not going to happen. */
  readonly inMs: number | undefined;
  /** Why the reaper's rules leave it alone. */
  readonly spared?: Spared['why'];
  /** What stops the reaper, or delays it. */
  readonly obstacle?: string | undefined;
  /** For a table. */
  readonly why: string;
  /** All of it, about `what`. */
  readonly sentence: string;
}

interface Telling {
  /** What goes, as the sentence names it. */
  readonly what?: string;
  readonly events?: readonly Event[] | undefined;
}

export function listTitles(titles: readonly string[]): string {
  const rest = titles.length - MAX_NAMED;
  return titles.slice(0, MAX_NAMED).join(', ') + (rest > 0 ? ` and ${rest} more` : '');
}

/** Why the reaper will delete nothing here, however long one waits. */
export function obstacleIn({ state, server, namespace }: ReaperStatus): string | undefined {
  if (state === 'dry run') return 'the reaper is in a dry run';
  if (state === 'absent') return `no reaper is running for namespace ${namespace}`;
  const problems = server?.report?.problems ?? [];
  const problem = problems.find((found) => (found.namespace ?? namespace) === namespace);
  return problem && `the reaper cannot work: ${problem.text}`;
}

export function describePause(untilMs: number, now: Now): string | undefined {
  const leftMs = untilMs - now.monotonicMs;
  if (leftMs <= 0) return undefined;
  return `reaping is paused ${leftMs === Infinity ? 'until resumed' : `for another ${formatWait(leftMs)}`}`;
}

function describeDelay({ delay }: Due, status: ReaperStatus, now: Now): string | undefined {
  if (delay === 'paused') return describePause(pauseIn(status, now).untilMs, now);
  return delay && 'the brake is engaged, as many heartbeats fell silent together';
}

/** "will" takes a reaper that is seen to work, and a Namespace that is seen to have no veto. */
function doubtIn({ state, namespaceLabels }: ReaperStatus): string | undefined {
  if (state === 'unknown') return 'you cannot see whether a reaper is running';
  return namespaceLabels ? undefined : "you cannot read its Namespace's veto";
}

/** What the reaper has itself said of an overdue object since its last renewal. */
function lastWordOn(
  subject: Reapable,
  events: readonly Event[],
  { state }: ReaperStatus,
): string | undefined {
  const { refused, held, dryRun } = EVENT_REASONS;
  // A caller who can see the reaper knows better than an Event whether it is paused, or is a dry run.
  const reasons: string[] = state === 'unknown' ? [refused, held, dryRun] : [refused];
  const { uid } = ('object' in subject ? subject.object : subject.lease).metadata;
  const renewedMs = (subject.lease && timingOf(subject.lease).writeTimeMs) ?? -Infinity;
  const timeOf = (event: Event): number => parseTime(event.lastTimestamp) ?? -Infinity;
  const { message } =
    events
      .filter(({ involvedObject }) => involvedObject?.uid === uid)
      .filter((event) => reasons.includes(event.reason ?? '') && timeOf(event) >= renewedMs)
      .sort((a, b) => timeOf(a) - timeOf(b))
      .at(-1) ?? {};
  return message?.replace(/^./, (first) => first.toLowerCase());
}

/** Such as `lease pr-42 expired 3s ago`. */
export function describeSilence({ kind, lease }: Reapable, now: Now): string {
  if (!lease) return 'it has no heartbeat';
  const expiry = describeExpiry(statusOf(firstObserved(lease, now), now).remainingMs);
  return `${kind === 'pod' ? 'the heartbeat of pod' : 'lease'} ${lease.metadata.name} ${expiry}`;
}

export function explain(
  subject: Reapable,
  status: ReaperStatus,
  now: Now,
  { what = 'it', events = [] }: Telling = {},
): Explanation {
  const forecast = forecastOf(subject, status, now);
  if (forecast.kind === 'spare') {
    const why = SPARED[forecast.why];
    const sentence =
      forecast.why === 'terminating'
        ? `${what} is terminating`
        : `${what} will not be reaped: ${why}`;
    return { action: 'none', inMs: undefined, spared: forecast.why, why, sentence };
  }
  const { action, reason, inMs } = forecast;
  const stop = obstacleIn(status) ?? (inMs > 0 ? undefined : lastWordOn(subject, events, status));
  const obstacle = stop ?? describeDelay(forecast, status, now);
  const silence = describeSilence(subject, now);
  if (obstacle) {
    // A dry run is there to show when things would go.
    const when = stop && status.state !== 'dry run' ? undefined : inMs;
    return { action, inMs: when, obstacle, why: obstacle, sentence: `${silence}, but ${obstacle}` };
  }
  const doubt = doubtIn(status);
  const verb = action === 'evict' ? 'evicted' : subject.kind === 'pod' ? 'reaped' : 'deleted';
  const unless = reason === 'expired' ? 'unless renewed' : 'unless it gets a heartbeat';
  const fate =
    inMs > 0
      ? `${doubt ? 'may' : 'will'} be ${verb} in ${formatWait(inMs)} ${unless}`
      : `${doubt ? 'may' : 'is due to'} be ${verb}: ${silence}`;
  const why =
    reason === 'missing-lease'
      ? 'it is labelled, and has no Lease of its own'
      : inMs > 0
        ? unless
        : 'its Lease has expired';
  return { action, inMs, why, sentence: `${what} ${fate}${doubt ? `; ${doubt}` : ''}` };
}
