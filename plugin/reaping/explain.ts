// The words for what the reaper will do with one thing, and why not.

import type { Event } from '../../shared/kube/kinds.js';
import { timingOf } from '../../shared/lease/expiry.js';
import { EVENT_REASONS, REAP_LABEL } from '../../shared/lease/labels.js';
import type { Lease } from '../../shared/lease/lease.js';
import { firstObserved, statusOf } from '../../shared/lease/state.js';
import { SUBJECT_RULES } from '../../shared/reaping/decision.js';
import {
  forecastOf,
  isBrakeOpenEnded,
  pauseIn,
  type ArmedNamespace,
  type Due,
  type Reapable,
  type ReaperStatus,
  type Spared,
} from '../../shared/reaping/forecast.js';
import { MAY_NOT_DELETE_PODS } from '../../shared/reaping/report.js';
import { describeExpiry } from '../../shared/store/wording.js';
import { fenceAllowsEviction } from '../../shared/subjects/pod/rules/fence.js';
import { formatDuration, formatWait } from '../../shared/text/duration.js';
import { listSome } from '../../shared/text/listing.js';
import { clusterTimeMs, parseTime, type Now } from '../../shared/time/now.js';
import { describeHoldups, holdupsOf } from './holdups.js';

const MAX_NAMED = 3;
const DRY_RUN = 'the reaper is in a dry run';
const ONLY_RM = 'only --rm will delete it';

const SPARED: Record<Exclude<Spared['why'], 'terminating'>, string> = {
  vetoed: `its namespace is labelled ${REAP_LABEL}=never`,
  'no consent': 'it does not consent',
  'no Lease': 'it has no Lease of its own',
  protected: 'it belongs to the cluster itself, or to a server',
  kept: 'it is kept',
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
  /** The caller can see all that bears on it, and the reaper has reported no trouble with it. */
  readonly isCertain: boolean;
  /** The obstacle does not end by itself. */
  readonly isStopped?: boolean;
  /** The kind of what it goes with, if that comes before its own Lease's expiry. */
  readonly carrier?: Reapable['kind'];
  /** For a table. */
  readonly why: string;
  /** All of it, about `what`. */
  readonly sentence: string;
}

interface Telling {
  /** What goes, as the sentence names it. */
  readonly what?: string;
  readonly events?: readonly Event[] | undefined;
  /** For a pod: the owner that Kubernetes deletes it with, whatever the pod's own labels say. */
  readonly goesWith?: Lease | undefined;
  /** In place of "reaped", for a reader who may not know that word. */
  readonly verb?: 'deleted';
}

export function listTitles(titles: readonly string[]): string {
  return listSome(titles, MAX_NAMED);
}

function obstacleToNamespace(
  { right }: ArmedNamespace,
  { server }: ReaperStatus,
): string | undefined {
  if (server?.namespaces) return 'the reaper is confined, and deletes no Namespace';
  return right === 'denied' || right === 'unbound'
    ? describeHoldups([{ cause: 'no-rolebinding' }])
    : undefined;
}

function obstacleToEviction({
  server,
  namespace,
  namespaceLabels,
}: ReaperStatus): string | undefined {
  const isForbidden =
    server?.report?.fenced && namespaceLabels && !fenceAllowsEviction(namespaceLabels);
  return isForbidden
    ? `the reaper may not evict until namespace ${namespace} is labelled ${REAP_LABEL}=evict`
    : undefined;
}

/** Why the reaper will not delete it, however long one waits. */
function obstacleTo(subject: Reapable, { action }: Due, status: ReaperStatus): string | undefined {
  const { state, server, namespace } = status;
  if (state === 'absent') return `no reaper is running for namespace ${namespace}`;
  const problem = server?.report?.problems.find(
    ({ namespace: scope = namespace, text }) =>
      scope === namespace && (subject.kind === 'pod' || !text.startsWith(MAY_NOT_DELETE_PODS)),
  );
  return (
    (subject.kind === 'namespace' ? obstacleToNamespace(subject, status) : undefined) ??
    (action === 'evict' ? obstacleToEviction(status) : undefined) ??
    (state === 'dry run' ? DRY_RUN : problem && `the reaper cannot work: ${problem.text}`)
  );
}

export function describePause(untilMs: number, now: Now): string | undefined {
  const leftMs = untilMs - now.monotonicMs;
  if (leftMs <= 0) return undefined;
  return `reaping is paused ${leftMs === Infinity ? 'until resumed' : `for another ${formatWait(leftMs)}`}`;
}

function describeDelay({ delay }: Due, status: ReaperStatus, now: Now): string | undefined {
  if (delay === 'paused') return describePause(pauseIn(status, now).untilMs, now);
  if (delay === 'waiting') return 'the reaper is waiting to see whether the brake will engage';
  return delay && 'the brake is engaged, as many heartbeats fell silent together';
}

/** What the caller cannot see, each as it follows "you cannot see whether". */
export function unknownsIn({
  state,
  server,
  pause,
}: Pick<ReaperStatus, 'state' | 'server' | 'pause'>): string[] {
  return [
    state === 'unknown' && 'a reaper is running',
    server?.pause === 'unknown' && 'the whole cluster is paused',
    pause === 'unknown' && 'this namespace is paused',
    server?.isUnmatched === true && 'the brake is engaged in this namespace',
  ].filter((text) => text !== false);
}

function unknownAbout(subject: Reapable, status: ReaperStatus): string | undefined {
  const isNamespace = subject.kind === 'namespace';
  const [unknown] = [
    ...unknownsIn(status),
    subject.kind !== 'collected' &&
      !status.namespaceLabels &&
      (isNamespace ? 'it is still armed' : 'its Namespace forbids reaping'),
    isNamespace && subject.right === 'unknown' && 'the reaper may delete it',
  ].filter(Boolean);
  if (!unknown) return undefined;
  const otherwise = isNamespace && status.state === 'unknown' ? `: if not, ${ONLY_RM}` : '';
  return `you cannot see whether ${unknown}${otherwise}`;
}

/** What the reaper has said of an overdue subject since its last renewal. It may no longer be so. */
function lastWordOn(
  subject: Reapable,
  events: readonly Event[],
  status: ReaperStatus,
  now: Now,
): string | undefined {
  const { refused, held, waiting, dryRun } = EVENT_REASONS;
  // A caller who can see the reaper knows better than an Event whether it is paused, or is a dry run.
  const isUnseen = unknownsIn(status).length > 0;
  const reasons: string[] = isUnseen ? [refused, held, waiting, dryRun] : [refused];
  // What is said of a Namespace that stays is on its Lease.
  const uid = (subject.kind === 'pod' ? subject.object : subject.lease)?.metadata.uid;
  const renewedMs = (subject.lease && timingOf(subject.lease).writeTimeMs) ?? -Infinity;
  const timeOf = (event: Event): number => parseTime(event.lastTimestamp) ?? -Infinity;
  const last = events
    .filter(({ involvedObject }) => involvedObject?.uid === uid)
    .filter((event) => reasons.includes(event.reason ?? '') && timeOf(event) >= renewedMs)
    .sort((a, b) => timeOf(a) - timeOf(b))
    .at(-1);
  return (
    last &&
    `an Event said ${formatDuration(clusterTimeMs(now) - timeOf(last))} ago: ${last.message}`
  );
}

/** Past ten minutes, to the nearest minute, so that a ttl of 3d that has just begun reads as 3d. */
export function formatForecast(ms: number): string {
  return ms < 600_000 ? formatWait(ms) : formatDuration(Math.round(ms / 60_000) * 60_000);
}

/** Such as `lease pr-42 expired 3s ago`. */
export function describeSilence({ kind, lease }: Reapable, now: Now): string {
  if (!lease) return 'it has no heartbeat';
  const expiry = describeExpiry(statusOf(firstObserved(lease, now), now).remainingMs);
  const { name, namespace = '' } = lease.metadata;
  if (kind === 'collected') return `lease ${name} ${expiry}`;
  return `${SUBJECT_RULES[kind].describeLease({ namespace, name })} ${expiry}`;
}

function explainSpared(
  subject: Reapable,
  { why: spared }: Spared,
  status: ReaperStatus,
  what: string,
): Explanation {
  const holdups = subject.kind === 'namespace' ? holdupsOf({ ...subject, right: 'unknown' }) : [];
  const stuck = describeHoldups(holdups);
  const terminating = `is terminating${stuck && `: ${stuck}`}`;
  const why = spared === 'terminating' ? `it ${terminating}` : stuck || SPARED[spared];
  const fate = spared === 'terminating' ? terminating : `will not be reaped: ${why}`;
  // The Namespace may give the consent that the pod's own labels do not.
  const isCertain = spared !== 'no consent' || status.namespaceLabels !== undefined;
  return { action: 'none', inMs: undefined, spared, isCertain, why, sentence: `${what} ${fate}` };
}

function explainStopped(
  subject: Reapable,
  { action, inMs }: Due,
  obstacle: string,
  status: ReaperStatus,
  now: Now,
): Explanation {
  const isNamespace = subject.kind === 'namespace';
  const why = isNamespace ? `${obstacle}, so ${ONLY_RM}` : obstacle;
  return {
    action,
    // A dry run is there to show when things would go.
    inMs: obstacle === DRY_RUN ? inMs : undefined,
    obstacle,
    isStopped: true,
    isCertain: !isNamespace || subject.right !== 'unbound' || status.state === 'absent',
    why,
    sentence: `${describeSilence(subject, now)}, but ${why}`,
  };
}

function explainDue(
  subject: Reapable,
  due: Due,
  status: ReaperStatus,
  now: Now,
  { what = 'it', events = [], verb: plainVerb }: Telling,
): Explanation {
  const { action, reason, inMs, delay } = due;
  const silence = describeSilence(subject, now);
  const word = inMs > 0 ? undefined : lastWordOn(subject, events, status, now);
  const unknowns = [unknownAbout(subject, status), word].filter(Boolean);
  const isCertain =
    unknowns.length === 0 &&
    delay !== 'waiting' &&
    !(delay === 'braked' && isBrakeOpenEnded(status, now));
  const verb =
    action === 'evict' ? 'evicted' : subject.kind === 'pod' ? (plainVerb ?? 'reaped') : 'deleted';
  const unless = reason === 'expired' ? 'unless renewed' : 'unless it gets a heartbeat';
  const fate =
    inMs > 0
      ? `${what} ${isCertain ? 'will' : 'may'} be ${verb} in ${formatForecast(inMs)} ${unless}`
      : `${what} ${isCertain ? 'is due to' : 'may'} be ${verb}: ${silence}`;
  const obstacle = describeDelay(due, status, now);
  const first = obstacle ? `${silence}, but ${obstacle}, so ${fate}` : fate;
  const why = obstacle ?? [describeCause(due), word].filter(Boolean).join('; ');
  return { action, inMs, obstacle, isCertain, why, sentence: [first, ...unknowns].join('; ') };
}

function describeCause({ reason, inMs }: Due): string {
  if (reason === 'missing-lease') return 'it is labelled, and has no Lease of its own';
  return inMs > 0 ? 'unless renewed' : 'its Lease has expired';
}

function explainAlone(
  subject: Reapable,
  status: ReaperStatus,
  now: Now,
  telling: Telling,
): Explanation {
  const forecast = forecastOf(subject, status, now);
  if (forecast.kind === 'spare')
    return explainSpared(subject, forecast, status, telling.what ?? 'it');
  const obstacle = obstacleTo(subject, forecast, status);
  if (obstacle) return explainStopped(subject, forecast, obstacle, status, now);
  return explainDue(subject, forecast, status, now, telling);
}

/** What will become of `subject` if nothing is renewed: by its own Lease, or with what it belongs to. */
export function explain(
  subject: Reapable,
  status: ReaperStatus,
  now: Now,
  telling: Telling = {},
): Explanation {
  const { what = 'it', goesWith } = telling;
  const own = explainAlone(subject, status, now, telling);
  if (own.spared === 'terminating') return own;
  const { armed, namespace } = status;
  const carriers: [string, Reapable | undefined][] = [
    [`lease ${goesWith?.metadata.name}`, goesWith && { kind: 'owner', lease: goesWith }],
    [`namespace ${namespace}`, subject.kind === 'namespace' ? undefined : armed],
  ];
  const timeOf = ({ inMs, spared }: Explanation): number =>
    inMs ?? (spared ? Infinity : Number.MAX_VALUE);
  let first = own;
  for (const [title, carrier] of carriers) {
    const other = carrier && explainAlone(carrier, status, now, {});
    if (!other || timeOf(first) <= timeOf(other)) continue;
    const sentence = `${what} goes with ${title}: ${other.sentence}`;
    first = {
      ...other,
      carrier: carrier.kind,
      why: `${other.why}; it goes with ${title}`,
      sentence,
    };
  }
  return first;
}
