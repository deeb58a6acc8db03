// The brake. The leader's writes prove only its own route to the API server. When many heartbeats
// stop together, a route that their clients share has more likely failed than all of the clients.
//
// Not guaranteed: it cannot see fewer than five clients, or a minority that is cut off.
// All times are monotonic.

export const MIN_SILENT = 5;
/** A heartbeat is late once its usual interval has passed, and silent after this many intervals. */
const SILENT_AFTER_INTERVALS = 1.5;
/** A heartbeat whose next renewal is further off than this is not waited for. */
const HORIZON_MS = 30_000;
/** The longest wait to see whether the brake will engage. A second is left for the deletion. */
export const MAX_DOUBT_MS = HORIZON_MS - 1000;

/** When a heartbeat was last renewed, and how often it usually is. */
export interface Cadence {
  readonly heardMs: number;
  /** The earliest that the last renewal can have been made, if it is not known exactly. */
  readonly notBeforeMs?: number;
  /** The last renewal came after the Lease had expired. */
  readonly isReturn?: boolean;
  readonly intervalMs: number;
  readonly durationMs: number;
}

/** While an engagement of the brake is in force, no heartbeat in its scope is reaped. */
export interface Engagement {
  /** Undefined for the whole cluster. */
  readonly namespace?: string | undefined;
  /** How many heartbeats were silent when it began. */
  readonly silent: number;
  /** A Lease that had expired before this is no part of that silence. */
  readonly onsetMs: number;
  readonly sinceMs: number;
  readonly untilMs: number;
  /** It ended early, at `untilMs`, because the heartbeats came back. */
  readonly returned?: boolean | undefined;
}

/** An overdue target in this namespace waits to see whether the brake will engage. */
export interface Doubt {
  readonly namespace: string;
  readonly sinceMs: number;
  /** The latest that the wait can end. */
  readonly untilMs: number;
}

/** What the engagements, and the last `reaper resume`, mean for the heartbeats of one namespace. */
export interface BrakeState {
  /** If this has passed, the silent ones have their ttl again from then. */
  readonly brakedUntilMs: number;
  /** The brake has already delayed every heartbeat that fell silent before this time. */
  readonly exemptBeforeMs: number;
  readonly resumedMs: number;
}

/** `engagements` are those of the namespace and of the cluster. */
export function brakeStateOf(
  engagements: readonly (Engagement | undefined)[],
  resumedMs: number,
  nowMs: number,
): BrakeState {
  let [brakedUntilMs, exemptBeforeMs] = [-Infinity, -Infinity];
  for (const engagement of engagements) {
    if (!engagement) continue;
    const { sinceMs, untilMs, returned } = engagement;
    const isSpent = sinceMs <= resumedMs || (!returned && untilMs <= nowMs);
    if (isSpent) exemptBeforeMs = Math.max(exemptBeforeMs, sinceMs);
    else brakedUntilMs = Math.max(brakedUntilMs, untilMs);
  }
  return { brakedUntilMs, exemptBeforeMs, resumedMs };
}

/** The brake has delayed it once, or it had expired when somebody resumed. It is not delayed again. */
export function isExemptFromBrake({ heardMs, durationMs }: Cadence, state: BrakeState): boolean {
  return heardMs <= state.exemptBeforeMs || heardMs + durationMs < state.resumedMs;
}

/** The heartbeats of one namespace. */
export interface HeartbeatGroup {
  readonly heartbeats: Iterable<Cadence>;
  readonly state: BrakeState;
}

/** What the heartbeats that were live when one of them, the subject, was last heard have done since. */
export interface HeartbeatCount {
  /** The subject is among them, if the brake counts it. */
  readonly silent: number;
  readonly late: number;
  /** Renewed after the subject fell silent, so their route worked. */
  readonly heard: number;
  /** Their next renewal is not due yet, so they have shown nothing either way. */
  readonly pending: number;
}

function silentAfterMs({ intervalMs, durationMs }: Cadence): number {
  return Math.min(SILENT_AFTER_INTERVALS * intervalMs, durationMs);
}

export function earliestHeardMs({ notBeforeMs, heardMs }: Cadence): number {
  return notBeforeMs ?? heardMs;
}

export function isSilent(cadence: Cadence, nowMs: number): boolean {
  return nowMs - cadence.heardMs >= silentAfterMs(cadence);
}

/** The end of an engagement counts as a renewal, so that a second failure soon after brakes again. */
function lastHeardMs({ heardMs }: Cadence, state: BrakeState, nowMs: number): number {
  return state.brakedUntilMs <= nowMs ? Math.max(heardMs, state.brakedUntilMs) : heardMs;
}

/**
 * The heartbeat that is due, as the brake judges it. Undefined if the brake does not delay it. One
 * that stays silent while others return may engage the brake again, but only until it is overdue by
 * `brakeMs`. It could otherwise do so for ever.
 */
export function asSubject(
  cadence: Cadence,
  state: BrakeState,
  brakeMs: number,
  nowMs: number,
): Cadence | undefined {
  if (brakeMs === 0 || isExemptFromBrake(cadence, state)) return undefined;
  const heardMs = lastHeardMs(cadence, state, nowMs);
  if (heardMs === cadence.heardMs) return cadence;
  const overdueMs = nowMs - cadence.heardMs - cadence.durationMs;
  return overdueMs < brakeMs ? { ...cadence, heardMs, notBeforeMs: heardMs } : undefined;
}

/**
 * The first row that fits a heartbeat says how it is counted:
 *
 * | It                                                   | Counts as |
 * | ---------------------------------------------------- | --------- |
 * | had expired when the subject was last heard          | nothing   |
 * | came back from expiry within the subject's interval  | late      |
 * | renewed after the subject expired                    | heard     |
 * | has not renewed for one and a half intervals         | silent    |
 * | has not renewed for one interval                     | late      |
 * | renewed after the subject fell silent                | heard     |
 * | is due to renew within the horizon                   | pending   |
 */
export function countHeartbeats(
  subject: Cadence,
  groups: Iterable<HeartbeatGroup>,
  nowMs: number,
): HeartbeatCount {
  let [silent, late, heard, pending] = [0, 0, 0, 0];
  const fellSilentMs = subject.heardMs + silentAfterMs(subject);
  // A leader that was frozen knows only roughly when the subject was last heard.
  const onsetMs = earliestHeardMs(subject);
  for (const { heartbeats, state } of groups) {
    for (const other of heartbeats) {
      const heardMs = lastHeardMs(other, state, nowMs);
      if (heardMs + other.durationMs < onsetMs || isExemptFromBrake(other, state)) continue;
      const ageMs = nowMs - heardMs;
      // Only a real renewal shows that a route works. The end of an engagement does not.
      const provenMs = earliestHeardMs(other);
      // Its route has only just come back, and the subject may be about to get through too.
      if (other.isReturn && nowMs - other.heardMs < subject.intervalMs) late++;
      else if (provenMs > subject.heardMs + subject.durationMs) heard++;
      else if (ageMs >= silentAfterMs(other)) silent++;
      else if (nowMs - other.heardMs > other.intervalMs) late++;
      else if (provenMs > fellSilentMs) heard++;
      else if (other.intervalMs - ageMs <= HORIZON_MS) pending++;
    }
  }
  return { silent, late, heard, pending };
}

/**
 * `doubt`: most of those that were due have not renewed, and the rest will soon tell. Without it, a
 * short ttl would expire before the longer ones beside it had missed a renewal. Once the subject is
 * overdue by `MAX_DOUBT_MS`, the late count as silent, and the pending are left out.
 */
export function decideBrake(count: HeartbeatCount, overdueMs = 0): 'engage' | 'doubt' | 'clear' {
  const { silent, late, heard, pending } = count;
  if (silent >= MIN_SILENT && silent > late + heard + pending) return 'engage';
  const missing = silent + late;
  if (missing <= Math.max(1, heard) || missing + pending < MIN_SILENT) return 'clear';
  if (overdueMs < MAX_DOUBT_MS) return 'doubt';
  return missing >= MIN_SILENT ? 'engage' : 'clear';
}

/** How many of an engagement's heartbeats are still silent, and how many have renewed during it. */
export function countSince(
  { onsetMs, sinceMs }: Engagement,
  groups: Iterable<HeartbeatGroup>,
  nowMs: number,
): Pick<HeartbeatCount, 'silent' | 'heard'> {
  let [silent, heard] = [0, 0];
  for (const { heartbeats, state } of groups) {
    for (const other of heartbeats) {
      if (other.heardMs + other.durationMs < onsetMs || isExemptFromBrake(other, state)) continue;
      if (isSilent(other, nowMs)) silent++;
      else if (other.heardMs > sinceMs) heard++;
    }
  }
  return { silent, heard };
}

export function haveReturned({ silent, heard }: ReturnType<typeof countSince>): boolean {
  return heard >= silent;
}
