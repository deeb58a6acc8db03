// Exit codes, and the one place where an error becomes a message.

import { codeOf, ConfigError, messageOf, NetworkError } from '../../shared/kube/errors.js';
import { LeaseError } from '../../shared/store/errors.js';
import { InputError } from '../../shared/text/input-error.js';
import { OutputError, type Streams } from '../output/streams.js';

export const EXIT = {
  ok: 0,
  error: 1,
  usage: 2,
  /** EX_TEMPFAIL: held by another, or timed out. */
  busy: 75,
  lost: 76,
  notExecutable: 126,
  notFound: 127,
  /** As if killed by SIGPIPE. */
  brokenPipe: 141,
} as const;

/** A command's way to end with a message and a particular code. */
export class Failure extends Error {
  constructor(
    readonly exitCode: number,
    message: string,
  ) {
    super(message);
  }
}

function exitCodeOf(error: unknown): number {
  if (error instanceof Failure) return error.exitCode;
  if (error instanceof LeaseError) return error.code === 'BUSY' ? EXIT.busy : EXIT.lost;
  return error instanceof InputError ? EXIT.usage : EXIT.error;
}

export function report(error: unknown, streams: Streams, verbose = false): number {
  // The reader has closed the pipe, as `head` does. Other programs die silently of SIGPIPE.
  if (error instanceof OutputError && codeOf(error.cause) === 'EPIPE') return EXIT.brokenPipe;
  streams.note(`error: ${messageOf(error)}`);
  for (let cause = error; verbose && cause instanceof Error; cause = cause.cause) {
    for (const line of cause.stack?.split('\n') ?? []) streams.note(line);
  }
  return exitCodeOf(error);
}

/** Like kubectl, goes on to the next item after one fails. Returns the first failure's code. */
export async function forEachReporting<T>(
  items: readonly T[],
  streams: Streams,
  action: (item: T) => Promise<void>,
): Promise<number> {
  let exitCode: number = EXIT.ok;
  for (const item of items) {
    try {
      await action(item);
    } catch (error) {
      if (error instanceof NetworkError || error instanceof ConfigError) throw error;
      const code = report(error, streams);
      exitCode ||= code;
    }
  }
  return exitCode;
}
