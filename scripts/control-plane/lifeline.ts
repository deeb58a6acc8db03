// Cleaning up after a process that had no chance to. Each lifeline is a shell, outside our
// session, that reads a pipe from us: the pipe closes however we die, SIGKILL included.

import { spawn } from 'node:child_process';
import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import type { Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** Runs `script`, with `argument` as $1, when this process ends. Returns a way to call it off. */
export function whenWeDie(script: string, argument: string): () => void {
  const shell = spawn('/bin/sh', ['-c', `read -r _ || { ${script}; }`, 'lifeline', argument], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  shell.unref();
  (shell.stdin as Socket).unref().on('error', () => undefined);
  return () => void shell.stdin.end('\n');
}

export function killGroupWhenWeDie(pid: number): () => void {
  return whenWeDie('kill -s KILL -- "-$1"', String(pid));
}

export interface Scratch {
  readonly path: string;
  readonly remove: () => void;
}

/** A private temporary directory that does not outlive this process. */
export function scratchDirectory(label: string, parent = tmpdir()): Scratch {
  const path = realpathSync(mkdtempSync(join(parent, `kubectl-lease-${label}-`)));
  // The pause lets the other lifelines first kill whatever still writes here.
  const callOff = whenWeDie('sleep 0.5; rm -rf "$1"', path);
  const remove = (): void => {
    rmSync(path, { recursive: true, force: true, maxRetries: 5 });
    callOff();
  };
  return { path, remove };
}
