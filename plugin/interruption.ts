import { constants } from 'node:os';

const ENDING: readonly NodeJS.Signals[] = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT'];
/** Only ever passed on. Left alone, SIGUSR1 would open Node's debugger. */
const PASSED: readonly NodeJS.Signals[] = ['SIGUSR1', 'SIGUSR2'];

export function exitCodeFor(signal: NodeJS.Signals): number {
  return 128 + constants.signals[signal];
}

/** Turns signals into an abort, so that a command can clean up, or passes them to its child. */
export class Interruption {
  readonly #controller = new AbortController();
  #forward: ((signal: NodeJS.Signals) => void) | undefined;
  #received: NodeJS.Signals | undefined;

  constructor() {
    for (const name of ENDING) process.on(name, () => this.#end(name));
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
    if (this.#forward) return this.#forward(name);
    // A second Ctrl-C gives up on cleaning up.
    if (this.#received === 'SIGINT' && name === 'SIGINT') process.exit(exitCodeFor(name));
    this.#received ??= name;
    this.#controller.abort();
  }
}
