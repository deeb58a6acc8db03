// The descriptors above stderr that the caller left open, which CMD must get too. Node marks them
// close-on-exec as it starts, like its own, so they can be told apart only by what they lead to.
//
// We keep our copies, so a pipe ends only when the plugin exits. Node changes a few more things that
// CMD inherits: a closed stdin, stdout or stderr becomes /dev/null, a non-blocking one blocks, the soft
// limit on open files is raised to the hard one, and a terminal's settings are put back on exit.

import type { StdioOptions } from 'node:child_process';
import { constants, lstatSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';

const FIRST_EXTRA = 3;
const EVENT_LOOP = /^anon_inode:\[(eventpoll|eventfd|io_uring)\]$/;

interface Descriptor {
  readonly fd: number;
  /** A path, or a name such as `pipe:[4711]`. */
  readonly target: string;
  readonly readable: boolean;
  readonly writable: boolean;
}

function describe(pid: number | 'self', fd: number): Descriptor | undefined {
  try {
    const link = `/proc/${pid}/fd/${fd}`;
    const { mode } = lstatSync(link);
    const readable = (mode & constants.S_IRUSR) !== 0;
    const writable = (mode & constants.S_IWUSR) !== 0;
    return { fd, target: readlinkSync(link), readable, writable };
  } catch {
    // It has been closed, as a listing's own has, or there is no /proc.
    return undefined;
  }
}

export function describeOwn(fd: number): Descriptor | undefined {
  return describe('self', fd);
}

function descriptorsOf(pid: number | 'self'): Descriptor[] {
  try {
    return readdirSync(`/proc/${pid}/fd`).flatMap((name) => describe(pid, Number(name)) ?? []);
  } catch {
    // There is no /proc, or the process is another user's.
    return [];
  }
}

function sortOwn(): Record<'nodes' | 'others', Descriptor[]> {
  const ours = descriptorsOf('self');
  const parents = new Set(descriptorsOf(process.ppid).map(({ target }) => target));
  // Node holds both ends of its own pipes. We hold both of make's jobserver too, but so does make.
  const isNodes = ({ target, writable }: Descriptor): boolean =>
    EVENT_LOOP.test(target) ||
    (target.startsWith('pipe:') &&
      !parents.has(target) &&
      ours.some((other) => other.target === target && other.writable !== writable));
  const extra = ours.filter(({ fd }) => fd >= FIRST_EXTRA);
  return { nodes: extra.filter(isNodes), others: extra.filter((entry) => !isNodes(entry)) };
}

/** Call it before this process opens anything. It finds none where there is no /proc. */
export function inheritedDescriptors(): number[] {
  return sortOwn().others.map(({ fd }) => fd);
}

function isNonBlocking(fd: number): boolean {
  const flags = /^flags:\s*(\d+)/m.exec(readFileSync(`/proc/self/fdinfo/${fd}`, 'latin1'))?.[1];
  return (parseInt(flags ?? '0', 8) & constants.O_NONBLOCK) !== 0;
}

/** The reading ends of the pipes that wake Node's event loops. Its other pipe, a lock, blocks. */
export function eventLoopPipes(): number[] {
  return sortOwn()
    .nodes.filter(({ target, readable }) => readable && target.startsWith('pipe:'))
    .map(({ fd }) => fd)
    .filter(isNonBlocking);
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
