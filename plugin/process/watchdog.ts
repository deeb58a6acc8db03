// The process that is CMD's parent. It keeps the lock's deadline when the plugin is killed or
// stopped. It does no I/O that could block: no network, and nothing on stdout or stderr.

import { spawn } from 'node:child_process';
import { systemClock } from '../../shared/time/clock.js';
import { stdioWith } from './descriptors.js';
import { Enforcer } from './enforcer.js';
import { exitCodeFor, HANDLED } from './interruption.js';
import { fatalSignalOf } from './process-table.js';
import { ProcessTree } from './process-tree.js';
import {
  KILL_NOW_SIGNAL,
  WATCHDOG_TITLE,
  type Launch,
  type Order,
  type ProcessEnd,
  type Report,
} from './protocol.js';
import { beforeReaping } from './unnamed-signals.js';

/** In a terminal these reach the whole group. Even Ctrl-Z must leave the watchdog awake. */
const SURVIVED: readonly NodeJS.Signals[] = [...HANDLED, 'SIGTSTP', 'SIGTTIN', 'SIGTTOU'];
/** How far apart our own copy of a signal and the plugin's message about it may come. */
const ECHO_MS = 1000;
const ECHO_WAIT_MS = 20;
const MAX_POLL_MS = 100;
const LINGER_NOTICE_MS = 1000;

function tell(report: Report, then: () => void = () => undefined): void {
  if (process.connected) process.send?.(report, then);
  else then();
}

function end(ending: ProcessEnd): void {
  tell(ending, () => process.exit(0));
}

class Run {
  readonly enforcer: Enforcer;
  readonly #tree: ProcessTree;
  /** When each signal last reached us directly, and so, in a terminal, CMD too. */
  readonly #heardMs = new Map<NodeJS.Signals, number>();
  #interrupted = false;
  #lingering = false;
  #fatalSignal = 0;

  constructor(
    private readonly pid: number,
    private readonly launch: Launch,
  ) {
    this.#tree = new ProcessTree(pid, launch);
    this.enforcer = new Enforcer(this.#tree, launch.graceMs);
    this.enforcer.setDeadline(launch.deadline);
  }

  heard(signal: NodeJS.Signals): void {
    this.#heardMs.set(signal, systemClock.monotonicMs());
    this.#interrupted ||= signal === 'SIGINT';
  }

  async pass(signal: NodeJS.Signals): Promise<void> {
    const isEnding = !signal.startsWith('SIGUSR');
    this.#interrupted ||= signal === 'SIGINT';
    // CMD has ended, so this signal asks us to stop the processes that it left.
    if (this.#lingering && isEnding) return this.enforcer.stopLeftovers();
    if (this.launch.terminal && (await this.#isEcho(signal))) return;
    if (isEnding) this.#tree.signal(signal);
    else this.#tree.signalRoot(signal);
  }

  noteFatalSignal(): void {
    this.#fatalSignal = fatalSignalOf(this.pid);
  }

  /** Reports the end once CMD's other processes have ended too. */
  async finish(code: number | null, signal: NodeJS.Signals | null): Promise<void> {
    const fatal = signal ?? this.#fatalSignal;
    const exitCode = fatal ? exitCodeFor(fatal) : (code ?? 1);
    const endedMs = systemClock.monotonicMs();
    this.#tree.rootHasEnded();
    if (this.enforcer.overdue) this.enforcer.stop();
    for (let pollMs = 1, pids; (pids = this.#tree.pids()).length > 0; pollMs *= 2) {
      await systemClock.sleep(Math.min(pollMs, MAX_POLL_MS));
      if (this.#lingering || systemClock.monotonicMs() - endedMs < LINGER_NOTICE_MS) continue;
      this.#lingering = true;
      // A shell starts its background jobs with SIGINT ignored.
      if (this.#interrupted) this.#tree.signal('SIGTERM');
      tell({ kind: 'lingering', pids });
    }
    end({ kind: 'ended', exitCode, overdue: this.enforcer.overdue });
  }

  /** Ctrl-C reaches CMD from the terminal. Many programs take a second one as "abort now". */
  async #isEcho(signal: NodeJS.Signals): Promise<boolean> {
    await systemClock.sleep(ECHO_WAIT_MS);
    return systemClock.monotonicMs() - (this.#heardMs.get(signal) ?? -Infinity) < ECHO_MS;
  }
}

function start(launch: Launch): Run | undefined {
  const { argv, env, terminal, deadline } = launch;
  if (deadline && systemClock.monotonicMs() >= deadline.stopAtMs) {
    end({ kind: 'ended', exitCode: 0, overdue: true });
    return undefined;
  }
  const fail = ({ code = 'EINVAL' }: NodeJS.ErrnoException): void =>
    end({ kind: 'not-started', code });
  try {
    const child = spawn(argv[0] ?? '', argv.slice(1), {
      env,
      stdio: stdioWith(launch.inherited),
      detached: !terminal,
    });
    child.on('error', fail);
    if (child.pid === undefined) return undefined;
    const run = new Run(child.pid, launch);
    // If the processes cannot be listed, the plugin takes over, and says why.
    child.on('exit', (code, signal) => void run.finish(code, signal).catch(() => process.exit(1)));
    tell({ kind: 'started', pid: child.pid });
    return run;
  } catch (error) {
    fail(error as NodeJS.ErrnoException);
    return undefined;
  }
}

export function runWatchdog(): void {
  let run: Run | undefined;
  // Under another name, so that killing every kubectl-lease spares the one that cleans up.
  process.title = WATCHDOG_TITLE;
  process.on(KILL_NOW_SIGNAL, () => (run ? run.enforcer.killNow() : process.exit(0)));
  for (const signal of SURVIVED) process.on(signal, () => run?.heard(signal));
  beforeReaping(() => run?.noteFatalSignal());
  process.on('disconnect', () => (run ? run.enforcer.stop() : process.exit(0)));
  process.on('message', (order: Order) => {
    if (order.kind === 'start') run = start(order.launch);
    else if (order.kind === 'extend') run?.enforcer.setDeadline(order.deadline);
    else if (order.kind === 'signal') void run?.pass(order.signal);
    else run?.enforcer.stop();
  });
}
