import { readCommandLine } from '../../plugin/cli/command-line.js';
import { report } from '../../plugin/cli/exit.js';
import { COMMANDS } from '../../plugin/commands/index.js';
import { virtualCluster } from '../virtual/link.js';
import { Faults } from './faults.js';
import { Process, type Work } from './process.js';

export type Tally = Record<string, number>;

export interface Launch {
  namespace?: string;
  work?: Work;
  env?: Record<string, string>;
  onExit?: (exitCode: number, process: Process) => void;
}

/** The subject of a line of the trace that bears on every lock and pod. */
export const ALL = '';

/** yargs is slow, so each command line is parsed once, with NAME in place of its subject. */
const parsed = new Map();

/** One run: a cluster, the processes that use it, and what has happened. The seed decides it all. */
export class World {
  readonly clock;
  readonly server;
  readonly faults: Faults;
  /** Those that are alive. */
  readonly processes = new Set<Process>();
  /** Each is told of every change in the cluster. */
  readonly observers: ((change) => void)[] = [];
  /** FNV-1a, of each write, fault and exit, and its time. */
  digest = 0x811c9dc5;
  violation: { promise: string; subject: string; detail: string } | undefined;
  #count = 0;

  constructor(
    seed: number,
    readonly tally: { faults: Tally; events: Tally },
    /** Kept only when a failure is run again. */
    readonly trace?: { atMs: number; subject: string; text: string }[],
  ) {
    ({ clock: this.clock, server: this.server } = virtualCluster(seed));
    this.faults = new Faults(this);
    this.server.onCommit = (change) => {
      this.record(change.key);
      change.origin?.sender?.onWrite?.(change);
      for (const observer of this.observers) observer(change);
    };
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
  note(subject: string, text: string) {
    if (!this.violation) this.trace?.push({ atMs: this.nowMs, subject, text });
  }

  /** The first broken promise ends the run. */
  fail(promise: string, subject: string, detail: string) {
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
    kind: string,
    subject: string,
    namespace: string | undefined,
    main: (process: Process) => Promise<unknown>,
  ) {
    const process = new Process(this, `${kind}-${++this.#count}`, namespace);
    this.processes.add(process);
    this.faults.afflict(process, subject);
    process.after(0, () => void main(process).then(() => process.end()));
    return process;
  }

  /** Runs `kubectl lease` with these words. */
  type(subject: string, words: string, { namespace = 'ns', work, env, onExit }: Launch = {}) {
    const text = subject ? words.replaceAll(subject, 'NAME') : words;
    if (!parsed.has(text)) parsed.set(text, readCommandLine(COMMANDS, text.split(' ')));
    const { command, flags, argv } = parsed.get(text);
    const args = parsed.get(text).args.map((arg: string) => arg.replace('NAME', subject));
    return this.spawn(command.name, subject, namespace, async (process) => {
      this.note(subject, `${process.name} starts: kubectl lease ${words}`);
      process.work = work;
      const [ignore, note] = [() => undefined, (line: string) => (process.said = line)];
      const streams = { write: ignore, line: ignore, note, warn: note, flush: async () => {} };
      let exitCode: number;
      try {
        const variables = { KUBECTL_LEASE_HOLDER: process.name, ...env };
        exitCode = await command.run({ args, flags, command: argv, streams, env: variables });
      } catch (error) {
        if (error instanceof TypeError || error instanceof RangeError) throw error;
        exitCode = report(error, streams as never);
      }
      this.record(`${process.name} ${exitCode}`);
      this.note(subject, `${process.name} exits ${exitCode}${exitCode ? `: ${process.said}` : ''}`);
      onExit?.(exitCode, process);
    });
  }

  /** A write by somebody with kubectl, which meets no fault. */
  kubectl(method: string, path: string, body = {}) {
    return this.server.handle({ method, path, body, query: { fieldManager: 'kubectl' } });
  }
}
