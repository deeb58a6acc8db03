// Writes to stdout and stderr that never stop the event loop, and so never hold up a renewal.
//
// Node's own streams will not do. They block on a stopped terminal or a full pipe, and they set
// O_NONBLOCK on a pipe, which makes the writes of every other process that shares it fail. These
// writes run on the thread pool. A process cannot exit while one is stuck, but a signal can kill it.

import { fstatSync, write } from 'node:fs';
import { Writable } from 'node:stream';
import { promisify } from 'node:util';
import { systemClock } from './time/clock.js';

export const STDOUT = 1;
export const STDERR = 2;
/** How much of a log may wait for its reader. */
const MAX_BACKLOG_BYTES = 1024 * 1024;
const FULL_PIPE_RETRY_MS = 5;

type Text = string | Uint8Array;

async function writeAll(fd: number, bytes: Buffer): Promise<void> {
  for (let done = 0; done < bytes.length;) {
    try {
      done += (await promisify(write)(fd, bytes, done)).bytesWritten;
    } catch (error) {
      // Another process has made the pipe non-blocking.
      if ((error as NodeJS.ErrnoException).code !== 'EAGAIN') throw error;
      await systemClock.sleep(FULL_PIPE_RETRY_MS);
    }
  }
}

interface Batch {
  readonly fd: number;
  readonly chunks: Buffer[];
  readonly written: Promise<void>;
}

/** The writes to one file, in order. Only one is under way at a time. */
class WriteQueue {
  /** Resolves when every write so far has succeeded or failed. */
  settled: Promise<void> = Promise.resolve();
  /** The last batch, until its write begins. */
  #open: Batch | undefined;

  add(fd: number, text: Text): Promise<void> {
    if (this.#open?.fd !== fd) {
      const chunks: Buffer[] = [];
      const written = this.settled.then(() => {
        if (this.#open?.chunks === chunks) this.#open = undefined;
        return writeAll(fd, Buffer.concat(chunks));
      });
      this.settled = written.catch(() => undefined);
      this.#open = { fd, chunks, written };
    }
    this.#open.chunks.push(Buffer.from(text));
    return this.#open.written;
  }
}

/** By file, so that stdout and stderr keep their order when both lead to the same one. */
const queues = new Map<string, WriteQueue>();

/** Never drops the text. A caller that goes on writing must wait for the promise now and then. */
export function writeInOrder(fd: number, text: Text): Promise<void> {
  const { dev, ino } = fstatSync(fd);
  const file = `${dev}:${ino}`;
  const queue = queues.get(file) ?? new WriteQueue();
  queues.set(file, queue);
  return queue.add(fd, text);
}

/** Resolves when nothing is left to write. */
export async function outputSettled(): Promise<void> {
  const latest = (): Promise<void>[] => [...queues.values()].map(({ settled }) => settled);
  for (let awaited: Promise<void>[] = []; latest().some((next) => !awaited.includes(next));) {
    await Promise.all((awaited = latest()));
  }
}

/**
 * Returns a function that writes messages which nothing may wait for. It ignores write errors, and
 * drops what exceeds the backlog. `onDropped` is told how many, once the backlog has been written.
 */
export function logWriter(fd: number, onDropped: (count: number) => void): (text: Text) => void {
  let backlogBytes = 0;
  let dropped = 0;
  return (text) => {
    if (dropped > 0 || backlogBytes >= MAX_BACKLOG_BYTES) return void dropped++;
    const bytes = Buffer.byteLength(text);
    const settle = (): void => {
      backlogBytes -= bytes;
      if (backlogBytes > 0 || dropped === 0) return;
      const count = dropped;
      dropped = 0;
      onDropped(count);
    };
    backlogBytes += bytes;
    writeInOrder(fd, text).then(settle, settle);
  };
}

/**
 * Node opens its own stream at the first mention of it, and mentions process.stderr whenever a
 * socket closes. This puts `sink` in its place, which then also gets Node's warnings.
 */
export function replaceStream(name: 'stdout' | 'stderr', sink: (text: Text) => void): void {
  const value = new Writable({
    write(chunk: Buffer, _encoding, done): void {
      sink(chunk);
      done();
    },
  });
  Object.defineProperty(process, name, { value, configurable: true, enumerable: true });
}
