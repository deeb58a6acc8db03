// Reads the bodies of admission requests within fixed memory and time. Anyone in the cluster can
// send one, and parsing it holds up the reaper.

import type { IncomingMessage } from 'node:http';

const MIB = 1024 * 1024;
/**
 * The review of a creation holds one object. etcd stores one of up to 1.5 MiB, and the API server's
 * JSON takes up to six bytes for each of those, as in \u003c for "<".
 */
const MAX_BODY_BYTES = 10 * MIB;
/** A Lease's review nests about 10 deep. */
const MAX_DEPTH = 64;
/** 1.5 MiB of the shortest labels, each with its entry in managedFields. */
const MAX_VALUES = 500_000;
/** For all requests in progress. Two of the largest leave room for hundreds of ordinary ones. */
const SHARED_BYTES = 4 * MIB;
/** More bytes than this can only be text, which is cheap beside the values that MAX_VALUES allows. */
const MAX_SHARE_BYTES = 1.5 * MIB;

export interface Rejection {
  readonly status: number;
  readonly reason: string;
}

const TOO_LARGE = { status: 413, reason: `the body is over ${MAX_BODY_BYTES} bytes` };
const TOO_MANY_VALUES = { status: 413, reason: `the body has over ${MAX_VALUES} values` };
const TOO_DEEP = { status: 400, reason: `the body nests over ${MAX_DEPTH} deep` };
const CUT_OFF = { status: 400, reason: 'the body was cut off' };
const BUSY = { status: 503, reason: 'too many requests are in progress' };

const [QUOTE, BACKSLASH, COMMA, OPEN_LIST, CLOSE_LIST, OPEN_MAP, CLOSE_MAP] =
  Buffer.from('"\\,[]{}');

/** Follows the shape of a JSON text as it arrives, and builds nothing. */
class Shape {
  #depth = 0;
  #values = 0;
  #inString = false;
  #escaped = false;

  add(chunk: Buffer): Rejection | undefined {
    for (const byte of chunk) {
      if (this.#escaped) this.#escaped = false;
      else if (byte === QUOTE) this.#inString = !this.#inString;
      else if (this.#inString) this.#escaped = byte === BACKSLASH;
      else if (byte === COMMA) this.#values++;
      else if (byte === CLOSE_LIST || byte === CLOSE_MAP) this.#depth--;
      else if (byte === OPEN_LIST || byte === OPEN_MAP) {
        this.#values++;
        if (++this.#depth > MAX_DEPTH) return TOO_DEEP;
      }
    }
    return this.#values > MAX_VALUES ? TOO_MANY_VALUES : undefined;
  }
}

export class BodyReader {
  #sharedBytes = 0;

  /**
   * Rejects a body as soon as it is known to be past a limit. The rest is discarded. Abort
   * `answered` once the review is no longer in memory, even if the caller has left before.
   */
  read(request: IncomingMessage, answered: AbortSignal): Promise<string | Rejection> {
    return new Promise((resolve) => {
      if (Number(request.headers['content-length']) > MAX_BODY_BYTES) return resolve(TOO_LARGE);
      const shape = new Shape();
      const chunks: Buffer[] = [];
      let bytes = 0;
      let share = 0;
      const setShare = (next: number): void => {
        this.#sharedBytes += next - share;
        share = next;
      };
      const reject = (rejection: Rejection): void => {
        request.off('data', add).resume();
        chunks.length = 0;
        setShare(0);
        resolve(rejection);
      };
      const add = (chunk: Buffer): void => {
        chunks.push(chunk);
        bytes += chunk.length;
        setShare(Math.min(bytes, MAX_SHARE_BYTES));
        if (bytes > MAX_BODY_BYTES) return reject(TOO_LARGE);
        const rejection = this.#sharedBytes > SHARED_BYTES ? BUSY : shape.add(chunk);
        if (rejection) reject(rejection);
      };
      answered.addEventListener('abort', () => setShare(0));
      request
        .on('data', add)
        .on('end', () => resolve(Buffer.concat(chunks.splice(0)).toString()))
        .on('error', () => reject(CUT_OFF));
    });
  }
}
