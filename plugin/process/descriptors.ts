// The descriptors above stderr that the caller left open, which CMD must get too. Node marks them
// close-on-exec as it starts, like its own, so they can be told apart only by what they lead to.
//
// We keep our copies, so a pipe ends only when the plugin exits. Node changes a few more things that
// CMD inherits: a closed stdin, stdout or stderr becomes /dev/null, a non-blocking one blocks, the soft
// limit on open files is raised to the hard one, and a terminal's settings are put back on exit.

import type { StdioOptions } from 'node:child_process';
import { constants, readdirSync, readFileSync, readlinkSync } from 'node:fs';

const FIRST_EXTRA = 3;
const EVENT_LOOP = /^anon_inode:\[(eventpoll|eventfd|io_uring)\]$/;

/** Linux has O_ACCMODE for it, which Node leaves out. */
const ACCESS_MODE = 0o3;

/** A path, or a name such as `pipe:[4711]`. Undefined if it is closed, or there is no /proc. */
export function targetOf(fd: number, pid: number | 'self' = 'self'): string | undefined {
  try {
    return readlinkSync(`/proc/${pid}/fd/${fd}`);
  } catch {
    return undefined;
  }
}

/** The flags of `open`, or 0 if /proc does not tell. */
function flagsOf(fd: number): number {
  try {
    const info = readFileSync(`/proc/self/fdinfo/${fd}`, 'utf8');
    return parseInt(/^flags:\s*(\d+)/m.exec(info)?.[1] ?? '0', 8);
  } catch {
    return 0;
  }
}

export function isWriteOnly(fd: number): boolean {
  return (flagsOf(fd) & ACCESS_MODE) === constants.O_WRONLY;
}

/** The target of each descriptor of a process. */
function targetsOf(pid: number | 'self'): Map<number, string> {
  const targets = new Map<number, string>();
  try {
    for (const fd of readdirSync(`/proc/${pid}/fd`).map(Number)) {
      const target = targetOf(fd, pid);
      if (target !== undefined) targets.set(fd, target);
    }
  } catch {
    // There is no /proc, or the process is another user's.
  }
  return targets;
}

/** Node holds both ends of its own pipes. We hold both of make's jobserver too, but so does make. */
function nodesPipes(ours: ReadonlyMap<number, string>): number[] {
  const parents = new Set(targetsOf(process.ppid).values());
  const pipes = [...ours]
    .filter(([, target]) => target.startsWith('pipe:') && !parents.has(target))
    .map(([fd, target]) => ({ fd, target, writes: isWriteOnly(fd) }));
  return pipes
    .filter((end) =>
      pipes.some(({ target, writes }) => target === end.target && writes !== end.writes),
    )
    .map(({ fd }) => fd);
}

/** Call it before this process opens anything. It finds none where there is no /proc. */
export function inheritedDescriptors(): number[] {
  const ours = targetsOf('self');
  const pipes = nodesPipes(ours);
  return [...ours]
    .filter(([fd, target]) => fd >= FIRST_EXTRA && !EVENT_LOOP.test(target) && !pipes.includes(fd))
    .map(([fd]) => fd);
}

/** The reading ends of the pipes that wake Node's event loops. Its other pipe, a lock, blocks. */
export function eventLoopPipes(): number[] {
  const { O_RDONLY, O_NONBLOCK } = constants;
  return nodesPipes(targetsOf('self')).filter(
    (fd) => (flagsOf(fd) & (ACCESS_MODE | O_NONBLOCK)) === (O_RDONLY | O_NONBLOCK),
  );
}

/** Gives a child stdin, stdout, stderr and `inherited` under the same numbers. */
export function stdioWith(inherited: readonly number[], channel?: 'ipc'): StdioOptions {
  const length = Math.max(FIRST_EXTRA - 1, ...inherited) + 2;
  const stdio = Array.from({ length }, (_, fd): number | 'ignore' | 'ipc' =>
    fd < FIRST_EXTRA || inherited.includes(fd) ? fd : 'ignore',
  );
  if (channel) stdio[stdio.indexOf('ignore')] = channel;
  return stdio;
}
