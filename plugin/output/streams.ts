import { writeSync } from 'node:fs';
import { isatty } from 'node:tty';
import type { Environment } from '../../shared/kube/connection.js';
import { codeOf, messageOf } from '../../shared/kube/errors.js';
import { exitCodeFor } from '../interruption.js';
import { escapeText } from './escape.js';

export interface Streams {
  /** Whether results may be coloured. */
  readonly colour: boolean;
  /** A result, already safe for a terminal. */
  write(text: string): void;
  /** One line of result. */
  line(text: string): void;
  /** One line on stderr. */
  note(text: string): void;
  warn(text: string): void;
}

/**
 * process.stdout would make a pipe non-blocking, for a child that shares it too, and would lose
 * what it had buffered at exit.
 */
function writeAll(fd: number, text: string): void {
  const bytes = Buffer.from(text);
  for (let done = 0; done < bytes.length;) {
    try {
      done += writeSync(fd, bytes, done);
    } catch (error) {
      if (codeOf(error) !== 'EAGAIN') throw error;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1);
    }
  }
}

function write(text: string): void {
  try {
    writeAll(1, text);
  } catch (error) {
    if (codeOf(error) === 'EPIPE') process.exit(exitCodeFor('SIGPIPE'));
    throw error;
  }
}

function note(text: string): void {
  try {
    writeAll(2, `${escapeText(text)}\n`);
  } catch {
    // A closed stderr must not cost anyone their lock or their heartbeat.
  }
}

export function openStreams(env: Environment): Streams {
  return {
    colour: isatty(1) && !env.NO_COLOR && env.TERM !== 'dumb',
    write,
    line: (text) => write(`${escapeText(text)}\n`),
    note,
    warn: (text) => note(`Warning: ${text}`),
  };
}

/** Returns a function that writes a note, unless it has the same key as the one before. */
export function changesOnly(streams: Streams): (text: string, key?: string) => void {
  let last: string | undefined;
  return (text, key = text) => {
    if (key !== last) streams.note(text);
    last = key;
  };
}

/** Returns a function that tells of a fault that is being ridden out, unless it told of it last. */
export function retryWarnings(streams: Streams): (error: unknown) => void {
  const note = changesOnly(streams);
  return (error) => note(`Warning: ${messageOf(error)}; trying again`);
}
