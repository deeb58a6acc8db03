// CMD and the processes that it started. A daemon, which has left both CMD's tree and its session,
// is not among them.

import { environmentHas, hasTitle, runningProcesses, type ProcessEntry } from './process-table.js';
import { KILL_NOW_SIGNAL, WATCHDOG_TITLE, type Launch } from './protocol.js';

function send(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(pid, signal);
  } catch {
    // It has just ended, or has become another user's.
  }
}

/** The watchdog of a nested `run` is never killed: only it can find its own CMD's orphans. */
function sendToMember(pid: number, signal: NodeJS.Signals): void {
  if (signal !== 'SIGKILL' || !hasTitle(pid, WATCHDOG_TITLE)) return send(pid, signal);
  send(pid, KILL_NOW_SIGNAL);
  send(pid, 'SIGCONT');
}

export class ProcessTree {
  /** Each member ever seen, by pid and start time: it stays one when its parent ends. */
  readonly #known = new Map<number, number>();
  #rootEnded = false;

  constructor(
    /** Undefined if the watchdog died before it could tell. */
    private readonly rootPid: number | undefined,
    private readonly launch: Pick<Launch, 'terminal' | 'marker' | 'pluginPid'>,
  ) {}

  /** From now on CMD's pid may be another process's. */
  rootHasEnded(): void {
    this.#rootEnded = true;
  }

  /** The members that still run. */
  pids(): number[] {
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
    for (const entry of members ?? []) if (entry.group !== group) sendToMember(entry.pid, signal);
  }

  signalRoot(signal: NodeJS.Signals): void {
    if (this.rootPid !== undefined && !this.#rootEnded) send(this.rootPid, signal);
  }

  #ownGroup(): number | undefined {
    return this.launch.terminal ? undefined : this.rootPid;
  }

  /** Recognises CMD's orphans when CMD has no session of its own. */
  #strayTest(table: readonly ProcessEntry[]): (entry: ProcessEntry) => boolean {
    const { terminal, marker, pluginPid } = this.launch;
    const self = table.find(({ pid }) => pid === process.pid);
    if (this.rootPid === undefined) return ({ pid }) => environmentHas(pid, marker);
    if (!terminal || !self) return () => false;
    const session = new Set(
      table.filter((entry) => entry.session === self.session).map(({ pid }) => pid),
    );
    // A group that the plugin leads has nobody else's orphans in it, so there no mark is needed.
    const isOurOrphan = ({ group, parent, started }: ProcessEntry): boolean =>
      group === pluginPid && started > self.started && (parent === 1 || !session.has(parent));
    return (entry) =>
      session.has(entry.pid) && (isOurOrphan(entry) || environmentHas(entry.pid, marker));
  }

  #members(): ProcessEntry[] {
    const table = runningProcesses();
    const isStray = this.#strayTest(table);
    const members = new Set(
      table.filter(
        (entry) =>
          (entry.pid === this.rootPid && !this.#rootEnded) ||
          entry.session === this.#ownGroup() ||
          this.#known.get(entry.pid) === entry.started ||
          isStray(entry),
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
