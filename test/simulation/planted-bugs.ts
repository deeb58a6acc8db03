// Faults that are put into a copy of the source as it is bundled. The simulation must find each.

export interface PlantedBug {
  name: string;
  /** The file, what to find in it, and what to put there. */
  edits: [string, string | RegExp, string][];
}

const bug = (name: string, ...edits: PlantedBug['edits']): PlantedBug => ({ name, edits });

export const PLANTED_BUGS = [
  bug('a delete without its resourceVersion', [
    'shared/kube/resource.ts',
    'preconditions: { uid, resourceVersion }',
    'preconditions: { uid }',
  ]),
  bug('a delete without preconditions', [
    'shared/kube/resource.ts',
    'preconditions: { uid, resourceVersion },',
    '',
  ]),
  bug('a trusted Date header', [
    'shared/kube/http/server-clock.ts',
    'this.#header.observe(',
    'this.observe(date, sentMs); this.#header.observe(',
  ]),
  bug('a deadline counted from the reply', [
    'shared/lock/session.ts',
    'Math.max(this.#renewedMs, sentMs)',
    'clock.monotonicMs()',
  ]),
  bug("a trusted holder's clock", [
    'shared/lease/expiry.ts',
    'Math.max(writeTimeMs, renewMs ?? writeTimeMs)',
    '(renewMs ?? writeTimeMs)',
  ]),
  bug('no allowance for skew between API servers', [
    'shared/lease/expiry.ts',
    ' + ROUNDING_MS + maxSkewMs',
    '',
  ]),
  bug('a break that frees the lock at once', [
    'plugin/commands/lock/break.ts',
    'flags.now || isExpired',
    'true',
  ]),
  bug('no second look for holders with another number of slots', [
    'shared/lock/acquire.ts',
    'await this.#hasRival(slotsOf(lease), call)',
    'false',
  ]),
  bug("a release of somebody else's lock", [
    'shared/lock/rules/hold.ts',
    'else if (isSameAcquisition(current, ours))',
    'else',
  ]),
  bug('a release that does not wait for a step', [
    'shared/lock/rules/hold.ts',
    'stepsOf(lease).size > 0 ?',
    'false ?',
  ]),
  bug('a record of --once that gc deletes', [
    'shared/lease/guards.ts',
    'annotations[ONCE_ANNOTATION] &&',
    'false &&',
  ]),
  bug('a failure recorded as a success', [
    'shared/lock/session.ts',
    '!ending.exitCode && !interrupted',
    '!interrupted',
  ]),
  bug('a queue that serves the last first', [
    'shared/lock/rules/turn.ts',
    'arrivalOf(lease) < arrival',
    'arrivalOf(lease) > arrival',
  ]),
  bug('a ticket that never expires', [
    'shared/lock/rules/tickets.ts',
    ".filter((seen) => statusOf(seen, now).state === 'Live')",
    '',
  ]),
  bug('a reap that ignores its read of the Lease', [
    'webhook/controllers/reaper/reaper.ts',
    'await leases.reread(key, read)',
    'await read',
  ]),
  bug('a heartbeat that does not renew while it labels its pod', [
    'shared/heartbeat/session.ts',
    'const session = new',
    'await plan.arm?.(first, warnings); const session = new',
  ]),
  bug('a brake that trusts a silent watch', [
    'webhook/controllers/reaper/reaper.ts',
    'this.#missedByWatch.has(known)',
    'false',
  ]),
  bug(
    'a brake that misses the renewals of a pod that is being judged',
    [
      'webhook/controllers/run.ts',
      'targets.update(target);',
      "reaper.queue['inFlight'].has(key) || targets.update(target);",
    ],
    ['webhook/controllers/work-queue.ts', /#inFlight/g, 'inFlight'],
  ),
  bug("a brake that dates renewals by the API servers' clocks", [
    'webhook/cache/cache.ts',
    '{ lastWrite, isEvent }',
    '{ isEvent }',
  ]),
  bug(
    'a brake that takes missed renewals for a slow heartbeat',
    ['shared/reaping/renewals.ts', 'past && isNext ?', 'past ?'],
    ['shared/reaping/renewals.ts', 'Math.min(gapMs, last.gapMs)', 'gapMs'],
  ),
  bug('a brake that takes the end of its hold for a punctual renewal', [
    'shared/reaping/brake.ts',
    'nowMs - other.heardMs > other.intervalMs',
    'ageMs > other.intervalMs',
  ]),
  bug('no brake', ['shared/reaping/brake.ts', 'MIN_SILENT = 5', 'MIN_SILENT = Infinity']),
  bug('a reap without a fresh read of the pauses', [
    'webhook/controllers/reaper/reaper.ts',
    /cache\.pauses\.reread\(\w+\)/,
    'undefined',
  ]),
  bug('no ttl anew after an outage', [
    'webhook/controllers/own-writes.ts',
    'if (endsBreak) this.#sinceMs = toMs;',
    '',
  ]),
];

/** Real bugs that are too rare for the first thousand seeds, and the seeds that found them. */
export const FOUND_AT: Record<string, number> = {
  'a brake that misses the renewals of a pod that is being judged': 2383,
  "a brake that dates renewals by the API servers' clocks": 2522,
  'a brake that takes missed renewals for a slow heartbeat': 100208,
  'a brake that takes the end of its hold for a punctual renewal': 101644,
};
