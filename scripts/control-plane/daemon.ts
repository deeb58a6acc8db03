import { spawn } from 'node:child_process';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { basename } from 'node:path';
import { codeOf } from '../../shared/kube/errors.js';
import { systemClock } from '../../shared/time/clock.js';
import { isolatedEnvironment } from './environment.js';
import { killGroupWhenWeDie } from './lifeline.js';
import { until } from './until.js';

const STOP_GRACE_MS = 20_000;
/** A control plane starts in 5 s on an idle machine, and many times slower on a busy one. */
const START_TIMEOUT_MS = 120_000;

/** A program in the background, with its output in a file. It never outlives this process. */
export class Daemon {
  readonly pid: number;
  /** The exit code, or the name of the signal that ended it. */
  readonly exited: Promise<number | string>;
  #running = true;

  constructor(
    program: string,
    args: readonly string[],
    readonly logFile: string,
    env: NodeJS.ProcessEnv = isolatedEnvironment(),
  ) {
    const log = openSync(logFile, 'a');
    // The shell becomes the program only once the lifeline is in place.
    const child = spawn('/bin/sh', ['-c', 'read -r _ && exec "$@"', 'sh', program, ...args], {
      detached: true,
      stdio: ['pipe', log, log],
      env,
    });
    closeSync(log);
    if (child.pid === undefined) throw new Error(`could not start ${program}`);
    this.pid = child.pid;
    const callOff = killGroupWhenWeDie(this.pid);
    child.stdin?.on('error', () => undefined).end('\n');
    this.exited = new Promise((resolve) => {
      child.on('exit', (code, signal) => {
        this.#running = false;
        callOff();
        resolve(code ?? signal ?? 1);
      });
    });
  }

  get running(): boolean {
    return this.#running;
  }

  log(): string {
    return readFileSync(this.logFile, 'utf8');
  }

  /** The end of the log, for an error message. */
  tail(): string {
    return this.log().trimEnd().split('\n').slice(-15).join('\n');
  }

  signal(signal: NodeJS.Signals): void {
    try {
      if (this.#running) process.kill(-this.pid, signal);
    } catch (error) {
      // It has ended, and we have yet to hear of it. macOS says EPERM for that.
      if (codeOf(error) !== 'ESRCH' && codeOf(error) !== 'EPERM') throw error;
    }
  }

  /** Waits for `condition`, but fails at once, with the end of the log, if the program ends. */
  until(what: string, condition: () => unknown): Promise<unknown> {
    const giveUp = (): void => {
      if (this.#running) return;
      const name = basename(this.logFile, '.log');
      throw new Error(`${name} ended while we waited for ${what}:\n${this.tail()}`);
    };
    return until(condition, { what, giveUp, timeoutMs: START_TIMEOUT_MS, intervalMs: 100 });
  }

  /** Sends SIGTERM, and SIGKILL if that is not enough. */
  async stop(): Promise<number | string> {
    this.signal('SIGTERM');
    this.signal('SIGCONT');
    const cancel = systemClock.after(STOP_GRACE_MS, () => this.signal('SIGKILL'));
    return this.exited.finally(cancel);
  }

  kill(): Promise<number | string> {
    this.signal('SIGKILL');
    return this.exited;
  }
}
