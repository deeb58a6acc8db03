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
import { codeOf } from '../../shared/text/error-text.js';
import { eventLoopPipes } from './descriptors.js';

function listen(path: string, look: () => void): void {
  const options = {
    fd: openSync(path, constants.O_RDONLY | constants.O_NONBLOCK),
    writable: false,
    onread: { buffer: Buffer.alloc(0), callback: () => true },
  };
  new Socket(options).unref().on('error', (error) => {
    if (codeOf(error) !== 'ENOBUFS') return;
    look();
    // By then libuv has emptied the pipe, and has not polled it again.
    setImmediate(listen, path, look);
  });
}

/** Calls `look` whenever a signal has come, before any child is reaped. Only on Linux. */
export function beforeReaping(look: () => void): void {
  try {
    for (const fd of eventLoopPipes()) listen(`/proc/self/fd/${fd}`, look);
  } catch {
    // The /proc of a sandbox may lack what this needs.
  }
}
