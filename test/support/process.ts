import { execFileSync, spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { constants } from 'node:os';
import { isolatedEnvironment } from '../../scripts/control-plane/environment.js';
import { killGroupWhenWeDie } from '../../scripts/control-plane/lifeline.js';
import { until } from '../../scripts/control-plane/until.js';
import { afterTest } from './cleanup.js';

export interface ProcessOptions {
  /** The whole environment. */
  env?: NodeJS.ProcessEnv;
  cwd?: string;
  /** Written to stdin, which is then closed. With `null`, stdin stays open for `write`. */
  input?: string | null;
}

export interface Result {
  /** As a shell reports it: 128 plus the number of a fatal signal. */
  code: number;
  signal: NodeJS.Signals | null;
  stdout: string;
  stderr: string;
}

/** A program in a session of its own. Its process group is killed after the test. */
export class Background {
  readonly pid: number;
  /** The output so far. */
  stdout = '';
  stderr = '';
  running = true;
  /** Settles when the program has ended, even if a child of it still holds its output open. */
  readonly ended: Promise<void>;
  /** Settles when it has ended and all of its output has been read. */
  readonly exited: Promise<Result>;
  readonly #child;

  constructor(program: string, args: readonly string[], options: ProcessOptions = {}) {
    const { env = isolatedEnvironment(), cwd, input = '' } = options;
    const child = (this.#child = spawn(program, args, { env, cwd, detached: true }));
    child.on('error', () => undefined);
    if (child.pid === undefined) throw new Error(`could not start ${program}`);
    this.pid = child.pid;
    const callOff = killGroupWhenWeDie(this.pid);
    child.stdout.setEncoding('utf8').on('data', (text) => (this.stdout += text));
    child.stderr.setEncoding('utf8').on('data', (text) => (this.stderr += text));
    child.stdin.on('error', () => undefined);
    if (input !== null) child.stdin.end(input);
    this.ended = new Promise((resolve) => {
      child.on('exit', () => resolve(void (this.running = false)));
    });
    let closed = false;
    this.exited = new Promise((resolve) => {
      child.on('close', (code, signal) => {
        closed = true;
        callOff();
        const { stdout, stderr } = this;
        resolve({ code: code ?? 128 + constants.signals[signal!], signal, stdout, stderr });
      });
    });
    afterTest(() => {
      if (!closed) this.killGroup('SIGKILL');
      return this.ended;
    });
  }

  write(text: string) {
    this.#child.stdin.write(text);
  }

  kill(signal: NodeJS.Signals = 'SIGTERM') {
    this.#child.kill(signal);
  }

  /** Signals the whole group, as a terminal does for Ctrl-C. */
  killGroup(signal: NodeJS.Signals = 'SIGTERM') {
    try {
      process.kill(-this.pid, signal);
    } catch {
      // The group is already empty.
    }
  }

  /** Waits until stdout or stderr matches, and returns the match. */
  async waitFor(pattern: RegExp | string, timeoutMs?: number) {
    const find = (text: string) =>
      typeof pattern === 'string' ? text.includes(pattern) && [pattern] : text.match(pattern);
    const search = () => find(this.stdout) || find(this.stderr);
    let closed = false;
    void this.exited.then(() => (closed = true));
    await until(() => search() || closed, { timeoutMs, intervalMs: 10 }).catch(() => undefined);
    const match = search();
    if (match) return match;
    const fate = closed ? 'ended' : 'timed out';
    throw new Error(`${fate} without printing ${pattern}:\n${this.stdout}${this.stderr}`);
  }
}

export function start(program: string, args: readonly string[], options?: ProcessOptions) {
  return new Background(program, args, options);
}

export function run(program: string, args: readonly string[], options?: ProcessOptions) {
  return start(program, args, options).exited;
}

/** Returns stdout, and throws unless the program succeeded. */
export async function succeed(pending: Promise<Result>) {
  const { code, stdout, stderr } = await pending;
  if (code !== 0) throw new Error(`exited with ${code}:\n${stdout}${stderr}`);
  return stdout;
}

function treeOf(root: number): number[] {
  const table = execFileSync('ps', ['-A', '-o', 'pid=,ppid='], { encoding: 'utf8' });
  const rows = table
    .trim()
    .split('\n')
    .map((row) => row.trim().split(/ +/).map(Number));
  const tree = [root];
  for (const parent of tree)
    tree.push(...rows.filter((row) => row[1] === parent).map(([pid]) => pid));
  return tree;
}

/** Ends a process and all its descendants at once, as the death of their machine would. */
export function killTree(root: number) {
  const tree = treeOf(root);
  for (const signal of ['SIGSTOP', 'SIGKILL'])
    for (const pid of tree) if (isAlive(pid)) process.kill(pid, signal);
}

/** A zombie counts as dead: in a container, nothing may ever reap it. */
export function isAlive(pid: number) {
  try {
    process.kill(pid, 0);
    return process.platform !== 'linux' || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}
