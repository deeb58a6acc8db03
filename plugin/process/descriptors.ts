// The descriptors above stderr that the caller left open, which CMD must get too. Node marks them
// close-on-exec as it starts, like its own, so they can be told apart only by what they lead to.

import type { StdioOptions } from 'node:child_process';
import { constants, lstatSync, readdirSync, readlinkSync } from 'node:fs';

const FIRST_EXTRA = 3;
const EVENT_LOOP = /^anon_inode:\[(eventpoll|eventfd|io_uring)\]$/;

interface Descriptor {
  readonly fd: number;
  /** A path, or a name such as `pipe:[4711]`. */
  readonly target: string;
  readonly writable: boolean;
}

function descriptorsOf(pid: number | 'self'): Descriptor[] {
  const folder = `/proc/${pid}/fd`;
  const describe = (name: string): Descriptor[] => {
    try {
      const link = `${folder}/${name}`;
      const writable = (lstatSync(link).mode & constants.S_IWUSR) !== 0;
      return [{ fd: Number(name), target: readlinkSync(link), writable }];
    } catch {
      // It has been closed, as the listing's own has.
      return [];
    }
  };
  try {
    return readdirSync(folder).flatMap(describe);
  } catch {
    // There is no /proc, or the process is another user's.
    return [];
  }
}

/** Call it before this process opens anything. It finds none where there is no /proc. */
export function inheritedDescriptors(): number[] {
  const ours = descriptorsOf('self');
  const parents = new Set(descriptorsOf(process.ppid).map(({ target }) => target));
  // Node holds both ends of its own pipes. We hold both of make's jobserver too, but so does make.
  const isNodes = ({ target, writable }: Descriptor): boolean =>
    EVENT_LOOP.test(target) ||
    (target.startsWith('pipe:') &&
      !parents.has(target) &&
      ours.some((other) => other.target === target && other.writable !== writable));
  return ours.filter((entry) => entry.fd >= FIRST_EXTRA && !isNodes(entry)).map(({ fd }) => fd);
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
