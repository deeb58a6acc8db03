import type { Front } from '../virtual/front.js';
import { virtualCluster } from '../virtual/link.js';
import type { Checker } from './checkers/checker.js';
import { checkersFor } from './checkers/index.js';
import { Faults } from './faults.js';
import { Process, type Work } from './process.js';
import { execute, parse } from './typing.js';

export type Tally = Record<string, number>;

export interface Launch {
  namespace?: string;
  /** By default an admin. */
  user?: string;
  work?: Work;
  env?: Record<string, string | undefined>;
  onExit?: (exitCode: number, process: Process) => void;
}

/** The subject of a line of the trace that bears on every lock and pod. */
export const ALL = '';

/** One run: a cluster, the processes that use it, and what has happened. The seed decides it all. */
export class World {
  /** If set, no other promise counts. */
  static onlyPromise: string | undefined;

  readonly clock;
  readonly server;
  readonly faults: Faults;
  /** Those that are alive. */
  readonly processes = new Set<Process>();
  readonly checkers: ReturnType<typeof checkersFor>;
  /** FNV-1a, of each write, fault and exit, and its time. */
  digest = 0x811c9dc5;
  violation: { promise: string; subject: string; detail: string } | undefined;
  /** Limits the API server's capacity for the clients that start from now on. */
  front: Front | undefined;
  readonly #listeners: Checker[];
  #count = 0;

  constructor(
    readonly seed: number,
    readonly tally: { faults: Tally; events: Tally },
    /** Kept only when a failure is run again. */
    readonly trace?: { atMs: number; subject: string; text: string; about?: Process }[],
  ) {
    ({ clock: this.clock, server: this.server } = virtualCluster(seed));
    this.faults = new Faults(this);
    this.checkers = checkersFor(this);
    this.#listeners = Object.values(this.checkers);
    this.server.onCommit = (change) => {
      this.record(change.key);
      if (change.origin?.sender) change.origin.sender.hasWritten = true;
      this.tell('onChange', change);
    };
  }

  tell<Event extends keyof Checker>(event: Event, ...args: Parameters<Checker[Event]>) {
    for (const listener of this.#listeners) listener[event]?.(...(args as [never, never]));
  }

  get nowMs(): number {
    return this.clock.monotonicMs();
  }

  chance(probability: number) {
    return this.clock.random() < probability;
  }

  between(low: number, high: number) {
    return low + this.clock.random() * (high - low);
  }

  /** As likely to be near `low` as near `high`, on a logarithmic scale. */
  spread(low: number, high: number) {
    return low * (high / low) ** this.clock.random();
  }

  pick<T>(choices: readonly T[]) {
    return choices[Math.floor(this.clock.random() * choices.length)];
  }

  /** Each of them with that probability, and one at least. */
  some<T>(choices: readonly T[], probability = 0.5) {
    const chosen = choices.filter(() => this.chance(probability));
    return chosen.length > 0 ? chosen : [this.pick(choices)];
  }

  record(text: string) {
    let digest = Math.imul(this.digest ^ this.nowMs, 0x01000193);
    for (let index = 0; index < text.length; index++)
      digest = Math.imul(digest ^ text.charCodeAt(index), 0x01000193);
    this.digest = digest;
  }

  count(what: string, group: 'faults' | 'events' = 'events') {
    this.tally[group][what] = (this.tally[group][what] ?? 0) + 1;
    this.record(what);
  }

  /** `subject` is the name of a lock or a pod. */
  note(subject: string, text: string, about?: Process) {
    if (!this.violation) this.trace?.push({ atMs: this.nowMs, subject, text, about });
  }

  /** The first broken promise ends the run. */
  fail(promise: string, subject: string, detail: string) {
    if (promise !== (World.onlyPromise ?? promise)) return;
    this.note(subject, `BROKEN: ${detail}`);
    this.violation ??= { promise, subject, detail };
  }

  advance(ms: number, isDone = () => false): Promise<void> {
    return this.clock.advance(ms, () => Boolean(this.violation) || isDone());
  }

  /** Calls `action` again and again, about `everyMs` apart, until the faults stop. */
  repeat(everyMs: number, action: () => void) {
    this.clock.after(this.between(0, 2 * everyMs), () => {
      if (this.faults.haveStopped) return;
      action();
      this.repeat(everyMs, action);
    });
  }

  /** A process with no namespace is a server. Its subject is the lock or pod that it is about. */
  spawn(
    verb: string,
    subject: string,
    namespace: string | undefined,
    main: (process: Process) => Promise<unknown>,
  ) {
    const process = new Process(this, verb, ++this.#count, subject, namespace);
    this.processes.add(process);
    this.faults.afflict(process);
    process.after(0, () => void main(process).then(() => process.end()));
    return process;
  }

  /** Runs `kubectl lease` with these words. */
  type(subject: string, words: string, { namespace = 'ns', user, work, env, onExit }: Launch = {}) {
    const line = parse(words);
    const process = this.spawn(line.command.name, subject, namespace, async () => {
      const exitCode = await execute(process, line);
      this.record(`${process.name} ${exitCode}`);
      const last = process.said && `, having said: ${process.said}`;
      this.note(subject, `${process.name} exits ${exitCode}${last}`, process);
      this.tell('onExit', process, exitCode);
      onExit?.(exitCode, process);
    });
    process.link.user = user;
    const variables = { KUBECTL_LEASE_HOLDER: process.name, ...env };
    Object.assign(process, { args: line.args, flags: line.flags, env: variables, work });
    if (this.trace) {
      const shown = Object.entries(env ?? {})
        .filter(([key, value]) => value && /HOLD|HEARTBEAT/.test(key))
        .map(([key, value]) => `${key.replace('KUBECTL_LEASE_', '')}=${value} `);
      const home = namespace === 'ns' ? '' : ` in ${namespace}`;
      this.note(subject, `${process.name} starts${home}: ${shown.join('')}${words}`, process);
    }
    return process;
  }

  /** A write by somebody with kubectl, which meets no fault. */
  kubectl(method: string, path: string, body = {}) {
    return this.server.handle({ method, path, body, query: { fieldManager: 'kubectl' } });
  }
}
