import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import type { Cluster } from '../control-plane/cluster.js';
import { killGroupWhenWeDie } from '../control-plane/lifeline.js';

export interface Job {
  /** Rejects unless the command succeeded, or was killed through `kill`. */
  readonly finished: Promise<void>;
  kill(): void;
}

/** Shows shell commands as a user would type them, and runs them. */
export class Stage {
  constructor(
    readonly cluster: Cluster,
    private readonly say: (line: string) => void,
  ) {}

  comment(text: string): void {
    this.say(`\n# ${text}`);
  }

  run(command: string): Promise<void> {
    this.say(`$ ${command}`);
    return this.#spawn(command).finished;
  }

  start(command: string): Job {
    this.say(`$ ${command} &`);
    return this.#spawn(command);
  }

  #spawn(command: string): Job {
    const child = spawn('/bin/sh', ['-c', `exec ${command}`], {
      env: this.cluster.environment(),
      detached: true,
      stdio: ['ignore', 'pipe', 'pipe'],
    });
    if (child.pid === undefined) throw new Error(`could not start ${command}`);
    const callOff = killGroupWhenWeDie(child.pid);
    for (const input of [child.stdout, child.stderr]) createInterface(input).on('line', this.say);
    const finished = once(child, 'close').then(([code]) => {
      callOff();
      if (code !== 0 && !child.killed) throw new Error(`${command} ended with ${String(code)}`);
    });
    // The scene awaits it later, and hears of a failure then.
    finished.catch(() => undefined);
    return { finished, kill: () => void child.kill('SIGKILL') };
  }
}
