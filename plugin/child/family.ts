// CMD and the processes that it started. A daemon, which has left both CMD's tree and its session,
// is not among them.

import { environmentHas, runningProcesses, type ProcessEntry } from './process-table.js';
import type { Launch } from './protocol.js';

/** Whether there was a process, or a group, to receive it. */
function send(pid: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(pid, signal);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'EPERM';
  }
}

export class Family {
  /** Each member ever seen, by pid and start time: it stays one when its parent ends. */
  readonly #known = new Map<number, string>();
  #rootEnded = false;

  constructor(
    /** Undefined if the watchdog died before it could tell. */
    private readonly rootPid: number | undefined,
    private readonly launch: Pick<Launch, 'terminal' | 'marker'>,
  ) {}

  /** From now on CMD's pid may be another process's. */
  rootHasEnded(): void {
    this.#rootEnded = true;
  }

  /** The members that still run. */
  pids(): number[] {
    const group = this.#ownGroup();
    const isQuiet = this.#rootEnded && this.#known.size === 0;
    if (isQuiet && group !== undefined && !send(-group, 0)) return [];
    return this.#members().map(({ pid }) => pid);
  }

  /** Each member gets it once. */
  signal(signal: NodeJS.Signals): void {
    const group = this.#ownGroup();
    let members: ProcessEntry[] | undefined;
    try {
      // Look first: once a parent is dead, nothing leads to its children.
      members = this.#members();
    } catch {
      // With no table of processes, CMD and its group can still be reached.
      if (group === undefined) this.signalRoot(signal);
    }
    const groupRemains =
      !this.#rootEnded || (members?.some((entry) => entry.group === group) ?? true);
    if (group !== undefined && groupRemains) send(-group, signal);
    for (const entry of members ?? []) if (entry.group !== group) send(entry.pid, signal);
  }

  signalRoot(signal: NodeJS.Signals): void {
    if (this.rootPid !== undefined && !this.#rootEnded) send(this.rootPid, signal);
  }

  #ownGroup(): number | undefined {
    return this.launch.terminal ? undefined : this.rootPid;
  }

  #members(): ProcessEntry[] {
    const table = runningProcesses();
    const ourSession = table.find(({ pid }) => pid === process.pid)?.session;
    const isMarked = ({ pid, session }: ProcessEntry): boolean =>
      (this.rootPid === undefined || (this.launch.terminal && session === ourSession)) &&
      environmentHas(pid, this.launch.marker);
    const members = new Set(
      table.filter(
        (entry) =>
          (entry.pid === this.rootPid && !this.#rootEnded) ||
          entry.session === this.#ownGroup() ||
          this.#known.get(entry.pid) === entry.started ||
          isMarked(entry),
      ),
    );
    // A Set's loop also visits what is added during it.
    for (const member of members) {
      this.#known.set(member.pid, member.started);
      for (const entry of table) if (entry.parent === member.pid) members.add(entry);
    }
    return [...members];
  }
}
