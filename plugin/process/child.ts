// CMD, as the plugin sees it. The watchdog starts it and keeps its deadline. The plugin stands in
// if the watchdog is killed or stopped, so it takes two faults for CMD to outlive its lock.

import { spawn, type ChildProcess } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { closeSync, openSync } from 'node:fs';
import { isSea } from 'node:sea';
import type { Environment } from '../../shared/kube/config/connection.js';
import { outputSettled } from '../../shared/output.js';
import { quote } from '../../shared/text/input-error.js';
import { systemClock } from '../../shared/time/clock.js';
import { EXIT, Failure } from '../cli/exit.js';
import type { Streams } from '../output/streams.js';
import { stdioWith } from './descriptors.js';
import { checkVariables } from './encoding.js';
import { Enforcer } from './enforcer.js';
import { outlivesTerminal, type Interruption } from './interruption.js';
import { checkProcessTable } from './process-table.js';
import { ProcessTree } from './process-tree.js';
import {
  MARKER_VARIABLE,
  WATCHDOG_ARGUMENT,
  type Deadline,
  type Launch,
  type Order,
  type ProcessEnd,
  type Report,
} from './protocol.js';

/** From SIGTERM to SIGKILL, where no lock sets a deadline. */
export const DEFAULT_GRACE_MS = 10_000;
const POLL_MS = 10;
/** How long CMD waits for our notes, so that they come before its own output. */
const NOTES_MS = 100;
/** How long the watchdog has to confirm the end, once CMD should be dead. */
const WATCHDOG_SLACK_MS = 50;

export interface Job {
  readonly argv: readonly string[];
  readonly env: Environment;
  readonly graceMs: number;
  readonly deadline?: Deadline;
  /** Its signals are passed on to CMD. */
  readonly interruption: Interruption;
  /** When it aborts, CMD gets SIGTERM, and SIGKILL after the grace period or at the deadline. */
  readonly lost: AbortSignal;
}

export interface Outcome {
  readonly exitCode: number;
  /** The deadline came before CMD's end. */
  readonly overdue: boolean;
}

function hasTerminal(): boolean {
  try {
    closeSync(openSync('/dev/tty', 'r'));
    return true;
  } catch {
    return false;
  }
}

function failureToStart(program: string, code: string): Failure {
  if (code === 'ENOENT') return new Failure(EXIT.notFound, `${quote(program)}: command not found`);
  const why = code === 'EACCES' ? 'permission denied' : code;
  return new Failure(EXIT.notExecutable, `${quote(program)} cannot be run: ${why}`);
}

export class Child {
  /** Node cannot start CMD with SIGHUP ignored, so under `nohup` it gets a session of its own. */
  readonly #terminal = !outlivesTerminal() && hasTerminal();
  readonly #watchdog: ChildProcess;
  /** Undefined if the watchdog went without saying how CMD ended. */
  readonly #ending: Promise<ProcessEnd | undefined>;
  #launch: Launch | undefined;
  #deadline: Deadline | undefined;
  #pid: number | undefined;
  #stopping = false;
  #ended = false;
  #cancelTakeover = (): void => undefined;

  /**
   * Starts the watchdog, which then gets ready while the lock is being taken. It throws where a
   * command could not be watched, so make it before changing anything.
   */
  constructor(
    private readonly streams: Streams,
    env: Environment,
  ) {
    if (process.platform === 'win32') throw new Error('running a command needs Linux or macOS');
    checkProcessTable();
    checkVariables(env);
    const script = isSea() ? [] : process.argv.slice(1, 2);
    // None of the user's Node settings: CMD's environment goes by message.
    this.#watchdog = spawn(process.execPath, [...script, WATCHDOG_ARGUMENT], {
      env: { PATH: env.PATH, LD_LIBRARY_PATH: env.LD_LIBRARY_PATH },
      stdio: stdioWith(streams.inherited, 'ipc'),
      detached: !this.#terminal,
    });
    this.#ending = new Promise((resolve) => {
      this.#watchdog
        .on('error', () => resolve(undefined))
        .on('disconnect', () => resolve(undefined));
      this.#watchdog.on('message', (report: Report) => this.#hear(report, resolve));
    });
  }

  /** Resolves once CMD and its processes have ended. When it throws, none of them runs either. */
  async run(job: Job): Promise<Outcome> {
    const { argv, env, graceMs, interruption, lost } = job;
    await this.streams.flush(AbortSignal.any([lost, interruption.signal]));
    await Promise.race([outputSettled(), systemClock.sleep(NOTES_MS)]);
    // Renewals went on meanwhile.
    const deadline = this.#deadline ?? job.deadline;
    if (interruption.signal.aborted) return { exitCode: interruption.exitCode, overdue: false };
    lost.throwIfAborted();
    const marker = randomBytes(8).toString('hex');
    const markers = [env[MARKER_VARIABLE], marker].filter(Boolean).join(' ');
    const launch = {
      argv,
      env: { ...env, [MARKER_VARIABLE]: markers },
      inherited: this.streams.inherited,
      marker,
      pluginPid: process.pid,
      graceMs,
      deadline,
      terminal: this.#terminal,
    };
    this.#launch = launch;
    this.#send({ kind: 'start', launch });
    if (deadline) this.#keep(deadline);
    const stop = (): void => this.#stop();
    lost.addEventListener('abort', stop);
    interruption.forwardTo((signal) => this.#send({ kind: 'signal', signal }));
    const ending = await this.#ending;
    this.#ended = true;
    interruption.forwardTo(undefined);
    lost.removeEventListener('abort', stop);
    this.#cancelTakeover();
    if (ending?.kind === 'not-started') throw failureToStart(argv[0] ?? '', ending.code);
    if (ending) return ending;
    await this.#takeOver(launch);
    if (this.#stopping) return { exitCode: EXIT.lost, overdue: true };
    throw new Failure(EXIT.error, 'the watchdog process was killed, so the command was stopped');
  }

  extend(deadline: Deadline): void {
    if (this.#stopping || this.#ended) return;
    this.#send({ kind: 'extend', deadline });
    this.#keep(deadline);
  }

  #keep(deadline: Deadline): void {
    this.#deadline = deadline;
    this.#takeOverAt(deadline.killAtMs);
  }

  #stop(): void {
    if (this.#stopping) return;
    this.#stopping = true;
    this.#send({ kind: 'stop' });
    const graceEndMs = systemClock.monotonicMs() + (this.#launch?.graceMs ?? 0);
    this.#takeOverAt(Math.min(graceEndMs, this.#deadline?.killAtMs ?? Infinity));
  }

  #send(order: Order): void {
    if (this.#watchdog.connected) this.#watchdog.send(order, () => undefined);
  }

  #hear(report: Report, end: (ending: ProcessEnd) => void): void {
    if (report.kind === 'started') this.#pid = report.pid;
    else if (report.kind === 'lingering') {
      const pids = report.pids.slice(0, 10).join(', ');
      this.streams.note(
        `The command has ended. Waiting for processes that it left running: ${pids}`,
      );
    } else end(report);
  }

  /** A watchdog that is silent past its time is stuck. Killing it hands the job to us. */
  #takeOverAt(killAtMs: number): void {
    this.#cancelTakeover();
    this.#cancelTakeover = systemClock.after(
      killAtMs + WATCHDOG_SLACK_MS - systemClock.monotonicMs(),
      () => {
        this.#stopping = true;
        this.#watchdog.kill('SIGKILL');
      },
    );
  }

  async #takeOver(launch: Launch): Promise<void> {
    const tree = new ProcessTree(this.#pid, launch);
    const enforcer = new Enforcer(tree, this.#stopping ? 0 : launch.graceMs);
    enforcer.setDeadline(this.#deadline);
    enforcer.stop();
    try {
      while (tree.pids().length > 0) await systemClock.sleep(POLL_MS);
    } catch (error) {
      // We cannot see when they end, so they get no time.
      enforcer.killNow();
      throw error;
    } finally {
      enforcer.finish();
    }
  }
}
