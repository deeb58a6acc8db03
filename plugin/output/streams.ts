import { isatty, WriteStream } from 'node:tty';
import type { Environment } from '../../shared/kube/config/connection.js';
import { ApiError, messageOf, NetworkError } from '../../shared/kube/errors.js';
import { logWriter, replaceStream, STDERR, STDOUT, writeInOrder } from '../../shared/output.js';
import { systemClock } from '../../shared/time/clock.js';
import { escapeText } from '../../shared/text/escape.js';

/** Longer than an attempt and the pause after it. A fault that returns later is a new one. */
const FAULT_GAP_MS = 60_000;

/** What the caller gave us to write to. No method blocks, whatever the reader does. */
export interface Streams {
  /** Whether results may be coloured. */
  readonly colour: boolean;
  /** Whether results go to a terminal. */
  readonly isTerminal: boolean;
  /** The terminal's width, or else Infinity. It reopens stdout, so no CMD may inherit that later. */
  width(): number;
  /** The descriptors above stderr that the caller left open. */
  readonly inherited: readonly number[];
  /** A result, already safe for a terminal. */
  write(text: string): void;
  /** One line of result. */
  line(text: string): void;
  /** One line on stderr. It is dropped if too many are waiting, or if stderr is closed. */
  note(text: string): void;
  warn(text: string): void;
  /**
   * Waits until the results so far are written, or `signal` aborts. It throws an OutputError if one
   * could not be. A command that prints without end must call it, since results are never dropped.
   */
  flush(signal?: AbortSignal): Promise<void>;
}

export class OutputError extends Error {
  constructor(cause: unknown) {
    super(`cannot write to stdout: ${messageOf(cause)}`, { cause });
  }
}

/** It takes the place of process.stdout and process.stderr. */
export function openStreams(env: Environment, inherited: readonly number[]): Streams {
  let written = Promise.resolve();
  let failure: OutputError | undefined;
  const write = (text: string | Uint8Array): void => {
    if (failure || text.length === 0) return;
    written = writeInOrder(STDOUT, text).catch((cause: unknown) => {
      failure ??= new OutputError(cause);
    });
  };
  const log = logWriter(STDERR, (count) =>
    note(`Warning: ${count} messages were dropped, because stderr was not being read`),
  );
  const note = (text: string): void => log(`${escapeText(text)}\n`);
  replaceStream('stdout', write);
  replaceStream('stderr', log);
  return {
    colour: isatty(STDOUT) && !env.NO_COLOR && env.TERM !== 'dumb',
    isTerminal: isatty(STDOUT),
    width: () => (isatty(STDOUT) && new WriteStream(STDOUT).columns) || Infinity,
    inherited,
    write,
    line: (text) => write(`${escapeText(text)}\n`),
    note,
    warn: (text) => note(`Warning: ${text}`),
    async flush(signal): Promise<void> {
      await (signal ? Promise.race([written, systemClock.sleep(Infinity, signal)]) : written);
      if (failure) throw failure;
    },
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

/** One fault fails many requests, each in its own words. This is what their errors have in common. */
export function faultOf(error: unknown): string {
  if (error instanceof ApiError) return String(error.status);
  return error instanceof NetworkError ? error.name : messageOf(error);
}

/** Returns a function that warns of an error that will be retried, once for as long as its fault lasts. */
export function retryWarnings(streams: Streams): (error: unknown) => void {
  const lastSeenMs = new Map<string, number>();
  return (error) => {
    const fault = faultOf(error);
    const nowMs = systemClock.monotonicMs();
    if (nowMs - (lastSeenMs.get(fault) ?? -Infinity) > FAULT_GAP_MS)
      streams.warn(`${messageOf(error)}; trying again`);
    lastSeenMs.set(fault, nowMs);
  };
}
