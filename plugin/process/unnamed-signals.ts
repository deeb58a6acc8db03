// Node reports death by a signal that it has no name for, such as a real-time one, as exit code 0.
// Linux shows the true status in /proc, but only until libuv reaps the child.
//
// libuv learns of signals through a pipe, and serves that pipe after every other descriptor that is
// ready. So a second reader of the pipe hears of SIGCHLD first. With an empty buffer it takes nothing
// out of the pipe, and fails with ENOBUFS as soon as there is something to read.
//
// The other ways cost more. A worker thread as CMD's parent takes 40 ms to start. A shell as its
// parent is missing from some images, and dash drops variables with names such as `a.b`.

import { constants, openSync } from 'node:fs';
import { Socket } from 'node:net';
import { getSystemErrorName } from 'node:util';
import { eventLoopPipes } from './descriptors.js';

function listen(path: string, look: () => void): void {
  const options = {
    fd: openSync(path, constants.O_RDONLY | constants.O_NONBLOCK),
    writable: false,
    onread: { buffer: Buffer.alloc(0), callback: () => true },
  };
  const socket = new Socket(options).unref();
  // Node would close the socket for that error. It goes on listening instead.
  socket.destroy = (): Socket => {
    look();
    return socket;
  };
}

/** Calls `look` whenever a signal has come, before any child is reaped. Only on Linux. */
export function beforeReaping(look: () => void): void {
  // Node builds its table of errors at the first one, and the lock's next holder would wait for that.
  getSystemErrorName(-1);
  try {
    for (const fd of eventLoopPipes()) listen(`/proc/self/fd/${fd}`, look);
  } catch {
    // The /proc of a sandbox may lack what this needs.
  }
}
