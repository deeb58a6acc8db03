// CMD and the processes that it started. A daemon, which has left both CMD's tree and its session,
// is among them only once the lock is lost: after a clean end it may stay.

import { hasTitle, runningProcesses, withEnvironment, type ProcessEntry } from './process-table.js';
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

/** Start times are coarse. Within one tick, the later process has the higher pid. */
function isYounger(entry: ProcessEntry, than: ProcessEntry): boolean {
  return entry.started === than.started ? entry.pid > than.pid : entry.started > than.started;
}

export class ProcessTree {
  /** Each member as it was last seen: it stays one when its parent ends. */
  readonly #known = new Map<number, ProcessEntry>();
  #includesDaemons = false;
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

  /** From now on every process that carries CMD's marker is a member, wherever it has gone. */
  includeDaemons(): void {
    this.#includesDaemons = true;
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

  /** Finds what has no parent among the members, and is not in a session of CMD's own. */
  #strays(table: readonly ProcessEntry[]): ProcessEntry[] {
    const { terminal, marker, pluginPid } = this.launch;
    const anywhere = this.#includesDaemons || this.rootPid === undefined;
    const self = table.find(({ pid }) => pid === process.pid);
    if (!self || !(terminal || anywhere)) return [];
    const session = new Set(
      table.filter((entry) => entry.session === self.session).map(({ pid }) => pid),
    );
    const candidates = table.filter(
      ({ pid, started }) => session.has(pid) || (anywhere && started >= self.started),
    );
    // A group that the plugin leads has nobody else's orphans in it, so there no mark is needed.
    const isOurOrphan = (entry: ProcessEntry): boolean =>
      terminal &&
      entry.group === pluginPid &&
      isYounger(entry, self) &&
      (entry.parent === 1 || !session.has(entry.parent));
    return [...candidates.filter(isOurOrphan), ...withEnvironment(candidates, marker)];
  }

  /** A member that was seen just before it left its session has become a daemon all the same. */
  #isKnown({ pid, started, session }: ProcessEntry): boolean {
    const seen = this.#known.get(pid);
    return seen?.started === started && (this.#includesDaemons || seen.session === session);
  }

  #members(): ProcessEntry[] {
    const table = runningProcesses();
    const members = new Set([
      ...table.filter(
        (entry) =>
          (entry.pid === this.rootPid && !this.#rootEnded) ||
          entry.session === this.#ownGroup() ||
          this.#isKnown(entry),
      ),
      ...this.#strays(table),
    ]);
    // A Set's loop also visits what is added during it.
    for (const member of members) {
      this.#known.set(member.pid, member);
      for (const entry of table) if (entry.parent === member.pid) members.add(entry);
    }
    return [...members];
  }
}
