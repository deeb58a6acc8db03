// What `reaper status` and `describe` tell a caller is what then happens, if nothing else changes.

import { MAX_SKEW_MS, seconds } from '../faults.js';
import { deletes, NAMESPACE_LEASE, ttlMsOf } from '../objects.js';
import type { Process } from '../process.js';
import type { World } from '../world.js';
import type { Change, Checker } from './checker.js';
import type { History } from './history.js';
import { pausesOf, targetsIn } from './targets.js';

const PROMISE = 'truthful';
/** The API servers' clocks may differ, and tell only whole seconds. */
const EARLY_MS = MAX_SKEW_MS + 2000;
/** The same, and the requests that a deletion takes. */
const LATE_MS = EARLY_MS + 4000;
const UNIT_MS = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000 };

/** It was said that this goes between these times. */
interface Statement {
  key: string;
  leaseKey: string;
  asker: Process;
  notBeforeMs: number;
  byMs: number;
  words: string;
}

export class TruthfulChecker implements Checker {
  #statements: Statement[] = [];
  #isOn = false;

  constructor(
    private readonly world: World,
    private readonly history: History,
  ) {}

  /** For a workload in which no server meets a fault. */
  start() {
    this.#isOn = true;
  }

  onExit(asker: Process, exitCode: number) {
    if (!this.#isOn || exitCode !== 0 || asker.flags.output !== 'json') return;
    if (asker.verb === 'reaper status') this.#hearStatus(asker, JSON.parse(asker.printed));
    if (asker.verb === 'describe') this.#hearDescription(asker, JSON.parse(asker.printed));
  }

  onChange(change: Change) {
    if (!deletes(change) || !change.origin?.sender?.isServer) return;
    const about = this.#statements.filter(({ key }) => key === change.key);
    this.#statements = this.#statements.filter(({ key }) => key !== change.key);
    for (const statement of about)
      if (this.world.nowMs < statement.notBeforeMs) this.#refute(statement, 'is deleted');
  }

  #hearStatus(asker: Process, { state, items }) {
    const { world } = this;
    const isEverywhere = asker.flags['all-namespaces'];
    const pausedMs = world.checkers.onTime.pausedUntilMs(isEverywhere ? '' : asker.namespace!);
    const isPaused =
      pausedMs > world.nowMs + EARLY_MS && !this.#hasChanged(asker, asker.namespace!);
    if (state === 'absent' || state === 'dry run' || (isPaused && !/paused|unknown/.test(state)))
      world.fail(PROMISE, '', `${asker.name} was told that the reaper is ${state}`);
    const listed = new Set<string>();
    for (const { kind, name, namespace, inSeconds, certain, why } of items) {
      const keys = keysOf(kind.toLowerCase(), name, namespace);
      listed.add(keys.key);
      const inMs = inSeconds === null ? Infinity : inSeconds * 1000;
      if (inSeconds === null && !certain) continue;
      this.#note(
        { ...keys, asker, words: `${inSeconds}s, ${why}` },
        inMs,
        certain ? inMs : Infinity,
      );
    }
    for (const { key, leaseKey, lease } of targetsIn(world)) {
      if (listed.has(key) || !(isEverywhere || lease.metadata.namespace === asker.namespace))
        continue;
      this.#note({ key, leaseKey, asker, words: 'no row' }, Infinity, Infinity);
    }
  }

  #hearDescription(asker: Process, { name, namespace, summary, labels }) {
    const isOwner = labels?.['kubectl-lease.io/owns-objects'];
    const kind = name === NAMESPACE_LEASE ? 'namespace' : isOwner ? 'lease' : 'pod';
    const about = { ...keysOf(kind, kind === 'namespace' ? namespace : name, namespace), asker };
    const note = (fromMs: number, toMs: number) =>
      this.#note({ ...about, words: summary }, fromMs, toMs);
    if (/will not be (reaped|deleted)/.test(summary)) return note(Infinity, Infinity);
    if (/due to be (reaped|deleted|evicted)/.test(summary)) return note(0, 0);
    const [, mood, time] = /(will|may) be (?:reaped|deleted|evicted) in (\w+)/.exec(summary) ?? [];
    if (!time) return;
    const parts = [...time.matchAll(/(\d+)([dhms])/g)].map(([, count, unit]) => [
      +count,
      UNIT_MS[unit],
    ]);
    const inMs = parts.reduce((total, [count, unitMs]) => total + count * unitMs, 0);
    // It is rounded to its last unit.
    const unitMs = parts.at(-1)![1];
    note(inMs - unitMs, mood === 'will' ? inMs + unitMs : Infinity);
  }

  #note(about: Omit<Statement, 'notBeforeMs' | 'byMs'>, fromMs: number, toMs: number) {
    const { world } = this;
    // Of a pod with no Lease, it gives only the earliest time.
    if (!world.server.objects.has(about.leaseKey)) toMs = Infinity;
    world.count('forecasts');
    // The brake lets go sooner if the clients return, and may not engage at all.
    const earliestMs = /brake/.test(about.words) ? 0 : fromMs;
    const notBeforeMs = about.asker.startMs + earliestMs * 0.98 - EARLY_MS;
    const statement = { ...about, notBeforeMs, byMs: world.nowMs + toMs * 1.02 + LATE_MS };
    this.#statements.push(statement);
    // A wait for the brake shows only once the leader has found the thing due.
    const isAhead = toMs > 0 || this.#dueMs(about.leaseKey) > about.asker.startMs - EARLY_MS;
    world.clock.after(statement.byMs - world.nowMs, () => {
      const object = world.server.objects.get(about.key);
      const isThere = object && !object.metadata.deletionTimestamp;
      // Nobody can tell that a client has died until it misses a renewal.
      const mayBrake =
        world.faults.silencedMs > about.asker.startMs - 45_000 && world.faults.silenced > 1;
      if (isThere && !(mayBrake && (isAhead || world.faults.silencedMs > about.asker.startMs)))
        this.#refute(statement, 'is still there');
    });
  }

  #dueMs(leaseKey: string) {
    const { world, history } = this;
    const pausedMs = world.checkers.onTime.pausedUntilMs(leaseKey.split('/')[1]);
    const lease = world.server.objects.get(leaseKey);
    return Math.max(history.lastRenewalMs(leaseKey), pausedMs) + (lease ? ttlMsOf(lease) : 0);
  }

  #refute({ key, leaseKey, asker, words }: Statement, fate: string) {
    const namespace = leaseKey.split('/')[1];
    if (this.#hasChanged(asker, namespace, key, leaseKey)) return;
    const told = `${asker.name} was told at ${seconds(asker.startMs)}: ${words}`;
    this.world.fail(PROMISE, key.split('/')[2], `${key} ${fate}, but ${told}`);
  }

  /** Whether anyone but the server has written these, the Namespace or a pause since the question. */
  #hasChanged({ startMs }: Process, namespace: string, ...keys: string[]) {
    const pauses = pausesOf(namespace).map(([home, name]) => `leases/${home}/${name}`);
    return [...keys, ...pauses, `namespaces//${namespace}`].some((key) =>
      this.history
        .since(key, startMs)
        .slice(1)
        .some(({ writer, object }) => !writer?.isServer && (object || writer)),
    );
  }
}

function keysOf(kind: string, name: string, namespace: string) {
  if (kind === 'namespace')
    return { key: `namespaces//${name}`, leaseKey: `leases/${name}/${NAMESPACE_LEASE}` };
  return { key: `${kind}s/${namespace}/${name}`, leaseKey: `leases/${namespace}/${name}` };
}
