// Raw JSON over one pool of connections. The generated API of @kubernetes/client-node opens a
// connection for each request, has no deadline, and drops the fields that it doesn't know.

import { validateHeaderValue, type IncomingHttpHeaders } from 'node:http';
import { PRODUCT, VERSION } from '../../product.js';
import { formatSeconds } from '../../text/duration.js';
import { codeOf } from '../../text/error-text.js';
import { systemClock, type Clock } from '../../time/clock.js';
import { authorityOf, type Connection, type Credentials } from '../config/connection.js';
import { explainTlsError } from '../config/tls.js';
import type { Exchange } from './channel.js';
import {
  apiErrorFrom,
  NetworkError,
  OversizedReply,
  UnsentError,
  type ApiError,
} from './errors.js';
import { Pool } from './pool.js';
import { ServerClock } from './server-clock.js';

const DEFAULT_TIMEOUT_MS = 30_000;
/** A balancer with a dead server, or a server that is shutting down, turned the request away. */
const TURNED_AWAY = /^(ECONNRESET|EPIPE|ETIMEDOUT|ERR_HTTP2_\w+)$/;

/** A server that refuses every stream is broken, and not merely handing over to another. */
const MAX_REFUSALS = 3;

class RefusedStream extends UnsentError {}

export interface Call {
  readonly signal?: AbortSignal | undefined;
  /** For the whole call, retries included. */
  readonly timeoutMs?: number | undefined;
  /** How soon the caller needs a success, however long the server asks it to wait. */
  readonly neededWithinMs?: number | undefined;
  /** Told of each pause before the request is sent again. */
  readonly onBackoff?: (waitMs: number) => void;
  /** The caller sends its own second attempt if this one hangs. */
  readonly isHedged?: boolean;
  /** A request that was sent is not given up at `timeoutMs`, because a late success counts. */
  readonly late?: {
    /** How much longer its reply is awaited. */
    readonly extraMs: number;
    readonly onOverdue: (error: NetworkError) => void;
  };
  /** Send it exactly once, because the decision behind it goes stale. */
  readonly once?: boolean;
  readonly onWarning?: (text: string) => void;
  /** The user to impersonate. It is for a caller who does not impersonate one already. */
  readonly asUser?: string;
}

export interface Request extends Call {
  readonly method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  readonly path: string;
  readonly query?: Readonly<Record<string, string | number | undefined>>;
  readonly body?: unknown;
  readonly accept?: string | undefined;
  readonly contentType?: string;
  /** What an error names, when `timeoutMs` is only what earlier attempts have left. */
  readonly wholeTimeoutMs?: number;
  /** A longer reply, before or after decompression, is dropped with an `OversizedReply`. */
  readonly maxBytes?: number | undefined;
  /** Takes a successful reply piece by piece, in place of the returned value. */
  readonly onChunk?: (text: string) => void;
}

export interface TransportOptions {
  readonly clock?: Clock;
  readonly timeoutMs?: number | undefined;
  /** Gets the API server's warnings, unless the call takes them itself. */
  readonly onWarning?: (text: string) => void;
  readonly trace?: ((line: string) => void) | undefined;
}

interface Reply {
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  readonly body: string;
}

function errorFrom({ status, headers, body }: Reply): ApiError {
  const seconds = Number(headers['retry-after'] ?? (status === 429 ? 1 : 0));
  return Object.assign(apiErrorFrom(status, body), { retryAfterMs: seconds * 1000 });
}

function warningsIn({ headers }: Reply): string[] {
  const quoted = headers.warning?.matchAll(/299 \S+ "((?:[^"\\]|\\.)*)"/g) ?? [];
  return [...quoted].map(([, text = '']) => text.replace(/\\(.)/g, '$1'));
}

export class Transport {
  readonly clock: Clock;
  /** For a call that names none. */
  readonly timeoutMs: number;
  readonly serverClock: ServerClock;
  #pool: Pool | undefined;

  constructor(
    readonly connection: Connection,
    private readonly options: TransportOptions = {},
  ) {
    this.clock = options.clock ?? systemClock;
    this.timeoutMs = options.timeoutMs ?? DEFAULT_TIMEOUT_MS;
    this.serverClock = new ServerClock(this.clock);
  }

  close(): void {
    this.#pool?.giveBack(true);
    this.#pool = undefined;
  }

  /**
   * Sends a request once. It is sent again only if new credentials may turn a 401 into an answer, or,
   * as Go does, if the server did not take its stream.
   */
  async send(request: Request): Promise<string> {
    const timeoutMs = request.timeoutMs ?? this.timeoutMs;
    const namedMs = request.wholeTimeoutMs ?? timeoutMs;
    let deadlineMs: number | undefined;
    for (let mayRepeat = !request.once, refusals = 0; ;) {
      const credentials = await this.#logIn(request);
      // Logging in may wait for a person, so the default deadline starts after it.
      if (!deadlineMs || request.timeoutMs === undefined)
        deadlineMs = this.clock.monotonicMs() + timeoutMs;
      const reply = await this.#exchange(request, credentials, deadlineMs, namedMs).catch(
        (error: unknown) => {
          if (!(error instanceof RefusedStream) || ++refusals > MAX_REFUSALS) throw error;
        },
      );
      if (!reply) continue;
      if (reply.status >= 200 && reply.status < 300) {
        for (const text of warningsIn(reply)) (request.onWarning ?? this.options.onWarning)?.(text);
        return reply.body;
      }
      if (reply.status === 401) this.connection.credentials.invalidate(credentials);
      if (reply.status !== 401 || !mayRepeat) throw errorFrom(reply);
      mayRepeat = false;
    }
  }

  /** After the first login, a call with a deadline of its own reports a slow one in good time. */
  #logIn({ signal, timeoutMs = Infinity }: Call): Promise<Credentials> {
    const { credentials: source } = this.connection;
    signal?.throwIfAborted();
    let cleanUp = (): void => undefined;
    return new Promise<Credentials>((resolve, reject) => {
      const abort = (): void => reject(signal?.reason as Error);
      // Even without a limit, the timer keeps the process alive for a refresh in the background.
      const cancel = this.clock.after(this.#pool ? timeoutMs / 2 : Infinity, () => {
        reject(new NetworkError(`still waiting for ${source.name ?? 'the login'}`, false));
      });
      signal?.addEventListener('abort', abort);
      cleanUp = () => {
        cancel();
        signal?.removeEventListener('abort', abort);
      };
      source.get().then(resolve, reject);
    }).finally(cleanUp);
  }

  /** Tokens go with each request, but a client certificate belongs to the connection. */
  #poolFor(credentials: Credentials): Pool {
    const old = this.#pool;
    if (old && old.credentials.cert === credentials.cert && old.credentials.key === credentials.key)
      return old;
    this.#pool = Pool.borrow(this.connection, credentials);
    old?.giveBack(false);
    return this.#pool;
  }

  #target({ path, query = {} }: Request): string {
    const pairs = Object.entries(query).filter(([, value]) => value !== undefined && value !== '');
    const search = pairs.map(([key, value]) => `${key}=${encodeURIComponent(value ?? '')}`);
    const prefix = this.connection.server.pathname.replace(/\/+$/, '');
    return prefix + path + (search.length > 0 ? `?${search.join('&')}` : '');
  }

  #headers(request: Request, credentials: Credentials, body?: Buffer): Credentials['headers'] {
    return {
      ...(request.asUser && { 'Impersonate-User': request.asUser }),
      ...credentials.headers,
      'User-Agent': `${PRODUCT}/${VERSION}`,
      Accept: request.accept ?? 'application/json',
      ...(this.connection.compress && !request.onChunk && { 'Accept-Encoding': 'gzip' }),
      ...(body && {
        'Content-Type': request.contentType ?? 'application/json',
        'Content-Length': String(body.length),
      }),
    };
  }

  #unreachable(cause: unknown, sent: boolean): NetworkError {
    const { server, proxy } = this.connection;
    const where = proxy ? `${server.origin} through the proxy ${proxy.host}` : server.origin;
    const why = explainTlsError(cause) || codeOf(cause);
    const Failure = !sent && TURNED_AWAY.test(codeOf(cause) ?? '') ? UnsentError : NetworkError;
    return new Failure(`unable to connect to the server ${where}: ${why}`, sent, { cause });
  }

  async #exchange(
    request: Request,
    credentials: Credentials,
    deadlineMs: number,
    timeoutMs: number,
  ): Promise<Reply> {
    const { method, signal, onChunk, maxBytes, late } = request;
    const { origin } = this.connection.server;
    signal?.throwIfAborted();
    const pool = this.#poolFor(credentials);
    const path = this.#target(request);
    const body = request.body === undefined ? undefined : Buffer.from(JSON.stringify(request.body));
    const headers = this.#headers(request, credentials, body);
    // HTTP/2 would leave out a malformed header, such as the user to impersonate, in silence.
    for (const [name, value] of Object.entries(headers)) validateHeaderValue(name, String(value));
    const startMs = this.clock.monotonicMs();
    const chunks: Buffer[] = [];
    let room = maxBytes ?? Infinity;
    let cleanUp = (): void => undefined;
    const head = await new Promise<Omit<Reply, 'body'>>((resolve, reject) => {
      const interrupt = (reason: Error): void => {
        reject(reason);
        exchange.cancel?.();
      };
      const exchange: Exchange = {
        ...{ method, path, headers, body, isWatch: onChunk !== undefined },
        authority: authorityOf(this.connection),
        onError: (cause, sent) => interrupt(this.#unreachable(cause, sent)),
        onRefused: (cause) =>
          interrupt(new RefusedStream(`${origin} refused the request`, false, { cause })),
        onResponse: (status, headers, stream) => {
          const tookMs = Math.round(this.clock.monotonicMs() - startMs);
          this.serverClock.observeHeader(headers.date, startMs);
          this.options.trace?.(`${method} ${origin}${path} ${status} in ${tookMs} ms`);
          if (!onChunk || status !== 200)
            stream.on('data', (chunk: Buffer) =>
              (room -= chunk.length) < 0 ? interrupt(new OversizedReply()) : chunks.push(chunk),
            );
          else
            stream.setEncoding('utf8').on('data', (text: string) => {
              try {
                if (!signal?.aborted) onChunk(text);
              } catch (error) {
                exchange.onError(error, true);
              }
            });
          return () => resolve({ status, headers });
        },
      };
      const abort = (): void => interrupt(signal?.reason as Error);
      let cancelTimer = this.clock.after(deadlineMs - startMs, () => {
        const message = `${origin} did not answer within ${formatSeconds(timeoutMs / 1000)}`;
        if (!exchange.isSent) return interrupt(new UnsentError(message, false));
        const error = new NetworkError(message, true);
        if (!late || late.extraMs <= 0) return interrupt(error);
        cancelTimer = this.clock.after(late.extraMs, () => interrupt(error));
        exchange.excuse?.();
        late.onOverdue(error);
      });
      signal?.addEventListener('abort', abort);
      cleanUp = () => {
        cancelTimer();
        signal?.removeEventListener('abort', abort);
      };
      pool.send(exchange);
    }).finally(cleanUp);
    return { ...head, body: await this.#decode(Buffer.concat(chunks), head.headers, maxBytes) };
  }

  async #decode(bytes: Buffer, headers: IncomingHttpHeaders, maxBytes?: number): Promise<string> {
    if (headers['content-encoding'] !== 'gzip') return bytes.toString();
    const { gunzipSync } = await import('node:zlib');
    try {
      return gunzipSync(bytes, { maxOutputLength: maxBytes }).toString();
    } catch (cause) {
      if (codeOf(cause) === 'ERR_BUFFER_TOO_LARGE' && maxBytes) throw new OversizedReply();
      throw this.#unreachable(cause, true);
    }
  }
}
