import { constants } from 'node:os';
import { systemClock } from '../../shared/time/clock.js';

const ENDING: readonly NodeJS.Signals[] = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT'];
/** Only ever passed on. Left alone, SIGUSR1 would open Node's debugger. */
const PASSED: readonly NodeJS.Signals[] = ['SIGUSR1', 'SIGUSR2'];
export const HANDLED = [...ENDING, ...PASSED];
/** How long output may keep a process that was told to end, and has cleaned up. */
const LAST_OUTPUT_MS = 1000;

/** Aborts with the first ending signal that an Interruption caught, or passed on. */
const caught = new AbortController();

let ignoresHangups = false;

/** As `nohup` asks. Call it before any other function here. */
export function ignoreHangups(): void {
  ignoresHangups = true;
  process.on('SIGHUP', () => undefined);
}

/** Whether this process, and so CMD, must outlive its terminal. */
export function outlivesTerminal(): boolean {
  return ignoresHangups;
}

function endingSignals(): NodeJS.Signals[] {
  return ENDING.filter((name) => name !== 'SIGHUP' || !ignoresHangups);
}

export function exitCodeFor(signal: NodeJS.Signals | number): number {
  return 128 + (typeof signal === 'number' ? signal : constants.signals[signal]);
}

/** Unlike process.exit, a signal does not wait for a write that is stuck. */
function dieOf(signal: NodeJS.Signals): never {
  process.removeAllListeners(signal).kill(process.pid, signal);
  return process.exit(exitCodeFor(signal));
}

/** The kernel discards a signal to PID 1 that has no handler, as in a container without an init. */
export function obeySignalsAsInit(): void {
  if (process.pid !== 1) return;
  for (const name of endingSignals()) {
    process.on(name, () => {
      const hasInterruption = process.listenerCount(name) > 1;
      if (!hasInterruption) process.exit(exitCodeFor(name));
    });
  }
}

/** Waits for the last output, but not for long after a signal. */
export async function dieIfInterrupted(output: Promise<void>): Promise<void> {
  const timeLimit = async (): Promise<'passed'> => {
    await systemClock.sleep(Infinity, caught.signal);
    await systemClock.sleep(LAST_OUTPUT_MS);
    return 'passed';
  };
  if (await Promise.race([output, timeLimit()])) dieOf(caught.signal.reason as NodeJS.Signals);
}

/** Turns signals into an abort, so that a command can clean up, and passes them to any child. */
export class Interruption {
  readonly #controller = new AbortController();
  #forward: ((signal: NodeJS.Signals) => void) | undefined;
  #received: NodeJS.Signals | undefined;

  constructor() {
    for (const name of endingSignals()) process.on(name, () => this.#end(name));
    for (const name of PASSED) process.on(name, () => this.#forward?.(name));
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  /** What a shell would report, had the signal ended us. */
  get exitCode(): number {
    return exitCodeFor(this.#received ?? 'SIGINT');
  }

  forwardTo(forward: ((signal: NodeJS.Signals) => void) | undefined): void {
    this.#forward = forward;
  }

  #end(name: NodeJS.Signals): void {
    caught.abort(name);
    this.#controller.abort();
    if (this.#forward) return this.#forward(name);
    // A second Ctrl-C gives up on cleaning up.
    if (this.#received === 'SIGINT' && name === 'SIGINT') dieOf(name);
    this.#received ??= name;
  }
}
