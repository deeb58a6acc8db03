// Faults that are put into a copy of the source as it is bundled. The simulation must find each.

export interface PlantedBug {
  name: string;
  /** The one in which to look for it. */
  workload: string;
  /** The one that it must be seen to break, where another might break first. */
  promise?: string;
  /** The file, what to find in it, and what to put there. */
  edits: [string, string | RegExp, string][];
}

const bug = (name: string, ...edits: PlantedBug['edits']) => ({ name, edits });

const LOCKS = [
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
    'shared/lock/take.ts',
    'this.#hasRival(lease, call)',
    'false',
  ]),
  bug('no second look at the other side of a freeze', [
    'shared/lock/take.ts',
    'this.freeze.refreshHolds(call)',
    'undefined',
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
  bug('a Retry-After that is obeyed past the deadline', [
    'shared/kube/retry.ts',
    'askedMs <= limitMs ?',
    'true ?',
  ]),
  bug('a queue that serves the last first', [
    'shared/lock/rules/tickets.ts',
    'arrivalOf(lease) < arrival',
    'arrivalOf(lease) > arrival',
  ]),
  bug('a ticket that never expires', [
    'shared/lock/rules/tickets.ts',
    'ttlSeconds: ticketTtlSeconds(spec.ttlSeconds)',
    'ttlSeconds: 1e6',
  ]),
];

const CHURN = [
  bug('a delete without its resourceVersion', [
    'shared/kube/resource.ts',
    'preconditions: { uid, resourceVersion }',
    'preconditions: { uid }',
  ]),
  bug('a reap that ignores its read of the Lease', [
    'webhook/controllers/reaper/reaper.ts',
    'await leases.reread(key, read)',
    'await read',
  ]),
  bug('a heartbeat that does not renew while it labels its pod', [
    'shared/heartbeat/session.ts',
    'const session = new',
    'await subject.arm?.(first); const session = new',
  ]),
  bug('a reap without a fresh read of the pauses', [
    'webhook/controllers/reaper/reaper.ts',
    /cache\.pauses\.reread\(\w+\)/,
    'undefined',
  ]),
  bug('no ttl anew after an outage', [
    'webhook/controllers/own-writes.ts',
    'if (endsBreak) this.#sinceMs =',
    'if (false) this.#sinceMs =',
  ]),
];

const ROUTE = [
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
    ['webhook/work-queue.ts', /#inFlight/g, 'inFlight'],
  ),
  bug('a brake that protects only the clients that list themselves', [
    'shared/reaping/cadence.ts',
    "isPresumed ? 'steady' : pace.basis",
    'undefined',
  ]),
  bug('a brake that does not wait to see', [
    'shared/reaping/brake.ts',
    'MIN_MISSING = 2',
    'MIN_MISSING = Infinity',
  ]),
  bug('a brake that counts each namespace alone', [
    'webhook/controllers/reaper/brake.ts',
    '#stateOf(scope: BrakeScope, nowMs: number): BrakeState {',
    "$& if (scope === CLUSTER) return 'running';",
  ]),
  bug('no brake', ['shared/reaping/brake.ts', 'MIN_SILENT = 5', 'MIN_SILENT = Infinity']),
];

const BLACKOUT = [
  bug('a brake that runs out while no heartbeat gets through', [
    'webhook/options.ts',
    "flags['mass-expiry-hold'] !== undefined",
    'true',
  ]),
];

const PROGRAMS = [
  bug(
    'a step that revives an expired slot',
    ['shared/lock/rules/turn.ts', 'me.host && mayJoin(me, me.host, leases, now)', 'me.host'],
    ['shared/lock/take.ts', 'await this.#mustYield(', '!step && await this.#mustYield('],
  ),
  bug(
    'a heartbeat that takes a lock past its other slots',
    ['shared/subjects/member/lock.ts', 'isUsedAsLock(lease) || isNeededAsLock(lease)', 'false'],
    ['shared/subjects/member/lock.ts', 'if (mayHaveSlots)', 'if (false)'],
  ),
  bug(
    'a lock that goes with the owner of an earlier member',
    ['shared/lock/rules/hold.ts', 'hasOurOwner(lease) ?', 'false ?'],
    ['shared/subjects/member/subject.ts', ' || isUsedAsLock(lease)', ''],
  ),
  bug('a dry run that writes', ['shared/kube/resource.ts', /this\.client\.dryRun \?/g, 'false ?']),
  bug('a --rm that takes back the time that another has given', [
    'shared/lease/claims.ts',
    'id.startsWith(GIVEN) && !known.has(id)',
    'false',
  ]),
  bug('a --rm that does not wait for the last one out', [
    'shared/heartbeat/exit.ts',
    'otherLiveClients(lease, this.writer, now).size > 0',
    'false',
  ]),
  bug(
    'a holder that goes by the ttl that it asked for',
    ['shared/lock/take.ts', 'checkIntact(next, lease, this.options.minTtlSeconds);', ''],
    ['shared/lock/rules/schedule.ts', /function scheduleWithin.*/, '$& return schedule;'],
  ),
];

const NAMESPACES = [
  bug('a reaper that deletes a Namespace which is not armed', [
    'shared/subjects/namespace/rules/reaping.ts',
    '!isArmed(namespace)',
    'false',
  ]),
  bug('a copy of a Namespace that counts as armed', [
    'shared/subjects/namespace/rules/mark.ts',
    'labels?.[ARMED_LABEL] === uid',
    'labels?.[ARMED_LABEL] !== undefined',
  ]),
  bug(
    "a reaper that goes by another Namespace's Lease",
    ['shared/subjects/namespace/rules/reaping.ts', 'lease.namespaceUid !== namespace.uid', 'false'],
    // The fresh read compares the two as well.
    [
      'webhook/controllers/reaper/targets.ts',
      'SUBJECT_RULES[kind].uidIn(facts)',
      "kind === 'namespace' ? this.cache.namespaces.get(splitKey(key).namespace)?.uid : $&",
    ],
  ),
  bug("a reaper that deletes the cluster's own Namespaces", [
    'shared/subjects/namespace/rules/reaping.ts',
    'whyProtected(namespace, isServers)',
    'false',
  ]),
  bug(
    'a reaper that deletes its own Namespace',
    [
      'shared/subjects/namespace/rules/reaping.ts',
      'whyProtected(namespace, isServers)',
      'whyProtected(namespace, false)',
    ],
    ['webhook/controllers/reaper/reaper.ts', 'if (fresh.hasServer)', 'if (false)'],
  ),
  bug(
    'a veto that does not protect its Namespace',
    [
      'shared/subjects/namespace/rules/reaping.ts',
      "namespaceConsentIn(namespace.labels) === 'never'",
      'false',
    ],
    ['shared/subjects/namespace/rules/mark.ts', "namespaceConsentIn(labels) === 'never'", 'false'],
    [
      'shared/subjects/rules/consent.ts',
      "consentIn(object.labels) === 'none'",
      "object.labels?.[REAP_LABEL] === 'false'",
    ],
  ),
  bug('a refused arming that leaves its Namespace', [
    'shared/heartbeat/session.ts',
    'await subject.undo?.();',
    '',
  ]),
  bug('a plugin that arms a protected Namespace', [
    'shared/subjects/namespace/survey.ts',
    'if (why) throw refuse(why);',
    '',
  ]),
  bug("a plugin that arms somebody else's Namespace without force", [
    'shared/subjects/namespace/survey.ts',
    '!force && !wasArmed(metadata)',
    'false',
  ]),
  bug(
    'a kept Namespace that is armed again without force',
    ['shared/subjects/namespace/arming.ts', '!terms.force || ', ''],
    ['shared/subjects/namespace/survey.ts', '!force) return false;', 'false) return false;'],
  ),
];

const EVERYDAY = [
  bug('a brake that counts timers', [
    'shared/reaping/cadence.ts',
    "isPresumed ? 'steady'",
    "previous ? 'steady'",
  ]),
  bug('a brake that counts clean exits', [
    'shared/reaping/cadence.ts',
    "=== 'listed') return fresh;",
    "=== 'listed') return pace;",
  ]),
  bug("a forecast that overlooks the cluster's pause", [
    'shared/reaping/forecast.ts',
    '[pause, server?.pause]',
    '[pause]',
  ]),
  bug("a forecast that trusts the leader's clock", [
    'shared/reaping/forecast.ts',
    /return Math\.min\((monotonicAt.*) - skewMs.*/,
    'return $1;',
  ]),
];

const MEDDLING = [
  bug("a return that lifts another tenant's brake", [
    'webhook/controllers/reaper/brake.ts',
    'of left)',
    'of [])',
  ]),
  bug("a resume that lifts another tenant's brake", [
    'shared/reaping/brake.ts',
    'engagement.total ?? 0',
    '0',
  ]),
];

const STALL = [
  bug(
    'a renewal that is sent again every 2 s, and given up after 10 s',
    ['shared/store/pace.ts', /hedgeMs: clamp.*\s+repeatMs,/, 'hedgeMs: 2000, repeatMs: 2000,'],
    ['shared/store/pace.ts', /lateMs: Math.*/, 'lateMs: 0,'],
  ),
];

const PROMISES = {
  'the load drains': /sent again every/,
  'no overlap': /expired slot|its other slots|earlier member|ttl that it asked/,
  'the last one out deletes': /last one out/,
  'a successful --once is not run again': /--once that gc deletes/,
  'a look changes nothing': /a dry run/,
  'what a command has said holds': /another has given/,
  'arming is all or nothing': /a refused arming/,
  'keep wins': /a kept Namespace/,
  'a protected Namespace stays': /cluster's own|its own Namespace|a veto|a protected/,
  'no deletion without silence': /ignores its read/,
  'no deletion while its client could renew': /while it labels/,
  'throttling costs no lock': /Retry-After/,
  'on time': /counts (timers|clean exits)/,
  truthful: /a forecast/,
  apart: /another tenant/,
  'only an armed Namespace goes': /not armed|counts as armed|another Namespace's Lease/,
};

export const PLANTED_BUGS: PlantedBug[] = Object.entries({
  locks: LOCKS,
  churn: CHURN,
  route: ROUTE,
  blackout: BLACKOUT,
  stall: STALL,
  programs: PROGRAMS,
  namespaces: NAMESPACES,
  everyday: EVERYDAY,
  meddling: MEDDLING,
}).flatMap(([workload, bugs]) =>
  bugs.map((one) => {
    const promise = Object.keys(PROMISES).find((key) => PROMISES[key].test(one.name));
    return { ...one, workload, promise };
  }),
);
