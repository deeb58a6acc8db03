// "Running once", in docs/guarantees.md.

import { annotationOf } from '../objects.js';
import type { Process } from '../process.js';
import type { World } from '../world.js';
import type { Change, Checker } from './checker.js';

const NOT_AGAIN = 'a successful --once is not run again';

const recordsIn = (lease): string[] => JSON.parse(annotationOf(lease, 'once') ?? '[]');
/** The lock as the user named it, and the value. */
const taskOf = ({ namespace, args, flags }: Process) => [namespace, args[0], flags.key, flags.once];

/** Workloads use fewer values than the ten that a lock keeps as text. */
export class OnceChecker implements Checker {
  /** The tasks for which a CMD has come to its own end, and exited 0. */
  readonly #done = new Set<string>();
  readonly #workers = new WeakSet<Process>();
  readonly #successes = new WeakSet<Process>();
  /** Those that then freed the lock without a record. They must not exit 0. */
  readonly #unrecorded = new WeakSet<Process>();
  /** What each process's last write to a lock recorded. */
  readonly #lastRecords = new WeakMap<Process, string[]>();

  constructor(private readonly world: World) {}

  onChange({ key, plural, before, after, origin }: Change) {
    if (plural !== 'leases' || key.includes('-ticket-')) return;
    const sender = origin?.sender;
    const records = recordsIn(after);
    const lost = recordsIn(before).find((value) => !records.includes(value));
    const isAsked = sender ? sender.verb === 'delete' || sender.flags.again : origin;
    if (lost && !isAsked) {
      const who = sender?.name ?? 'the garbage collector';
      this.world.fail(NOT_AGAIN, before.metadata.name, `${who} removed the record of ${lost}`);
    }
    if (!sender?.flags.once) return;
    this.#lastRecords.set(sender, records);
    const isFreed = after?.spec.holderIdentity === '' && this.#successes.has(sender);
    if (isFreed && !sender.wasToldToStop && !records.includes(sender.flags.once))
      this.#unrecorded.add(sender);
  }

  onWork(process: Process) {
    const { name, subject, flags } = process;
    this.#workers.add(process);
    if (!flags.again && this.#lastRecords.get(process)?.includes(flags.once))
      this.world.fail(NOT_AGAIN, subject, `${name} runs ${flags.once}, whose success was recorded`);
  }

  onWorkEnd(process: Process, { exitCode, isDone }) {
    if (!process.flags.once || exitCode !== 0 || !isDone) return;
    this.#successes.add(process);
    this.#done.add(String(taskOf(process)));
  }

  onExit(process: Process, exitCode: number) {
    const { world } = this;
    const { name, subject, flags } = process;
    if (!flags.once || exitCode !== 0 || flags['dry-run']) return;
    const wasRefused = world.faults.hasPolicy && process.said.includes('may not be recorded');
    if (this.#unrecorded.has(process) && !wasRefused)
      world.fail(NOT_AGAIN, subject, `${name} freed the lock without recording ${flags.once}`);
    if (this.#workers.has(process)) return;
    world.count('runs skipped');
    if (!this.#done.has(String(taskOf(process))))
      world.fail('--once runs at least once', subject, `${name} skipped ${flags.once}`);
  }
}
