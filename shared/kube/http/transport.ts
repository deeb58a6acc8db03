// Raw JSON over one pool of connections. The generated API of @kubernetes/client-node opens a
// connection for each request, has no deadline, and drops the fields that it doesn't know.

import type { IncomingHttpHeaders, IncomingMessage } from 'node:http';
import { PRODUCT, VERSION } from '../../product.js';
import { systemClock, type Clock } from '../../time/clock.js';
import type { Connection, Credentials } from '../config/connection.js';
import { apiErrorFrom, codeOf, NetworkError, type ApiError } from '../errors.js';
import { DialLimiter } from './dial-limiter.js';
import { borrowPool, type PoolLoan } from './pool-loans.js';
import type { Pool } from './pool.js';
import { ServerClock } from './server-clock.js';
import { explainTlsError } from './tls.js';

const DEFAULT_TIMEOUT_MS = 30_000;
/** Every transport shares it, because they share the thread. */
const NEW_CONNECTIONS = new DialLimiter(systemClock);

export interface Call {
  readonly signal?: AbortSignal | undefined;
  /** For the whole call, retries included. */
  readonly timeoutMs?: number | undefined;
  /** Send it exactly once, because the decision behind it goes stale. */
  readonly once?: boolean;
  readonly onWarning?: (text: string) => void;
}

export interface Request extends Call {
  readonly method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  readonly path: string;
  readonly query?: Readonly<Record<string, string | number | undefined>>;
  readonly body?: unknown;
  readonly accept?: string | undefined;
  readonly contentType?: string;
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

async function readBody(response: IncomingMessage, onChunk: Request['onChunk']): Promise<string> {
  const chunks: Buffer[] = [];
  await new Promise((resolve, reject) => {
    response.on('end', resolve).on('error', reject);
    if (!onChunk) return void response.on('data', (chunk: Buffer) => chunks.push(chunk));
    response.setEncoding('utf8').on('data', (text: string) => {
      try {
        onChunk(text);
      } catch (error) {
        response.destroy(error as Error);
      }
    });
  });
  const bytes = Buffer.concat(chunks);
  if (response.headers['content-encoding'] !== 'gzip') return bytes.toString();
  const { gunzipSync } = await import('node:zlib');
  return gunzipSync(bytes).toString();
}

export class Transport {
  readonly clock: Clock;
  /** For a call that names none. */
  readonly timeoutMs: number;
  readonly serverClock: ServerClock;
  #loan: PoolLoan | undefined;

  constructor(
    readonly connection: Connection,
    private readonly options: TransportOptions = {},
  ) {
    this.clock = options.clock ?? systemClock;
    this.timeoutMs = options.timeoutMs ?? DEFAULT_TIMEOUT_MS;
    this.serverClock = new ServerClock(this.clock);
  }

  close(): void {
    this.#loan?.end((pool) => pool.close());
    this.#loan = undefined;
  }

  /** Sends a request once, and again only if new credentials may turn a 401 into an answer. */
  async send(request: Request): Promise<string> {
    const timeoutMs = request.timeoutMs ?? this.timeoutMs;
    let deadlineMs: number | undefined;
    for (let mayRepeat = !request.once; ; mayRepeat = false) {
      const credentials = await this.#logIn(request);
      // Logging in may wait for a person, so the default deadline starts after it.
      if (!deadlineMs || request.timeoutMs === undefined)
        deadlineMs = this.clock.monotonicMs() + timeoutMs;
      const reply = await this.#exchange(request, credentials, deadlineMs, timeoutMs);
      if (reply.status >= 200 && reply.status < 300) {
        for (const text of warningsIn(reply)) (request.onWarning ?? this.options.onWarning)?.(text);
        return reply.body;
      }
      if (reply.status === 401) this.connection.credentials.invalidate(credentials);
      if (reply.status !== 401 || !mayRepeat) throw errorFrom(reply);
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
      const cancel = this.clock.after(this.#loan ? timeoutMs / 2 : Infinity, () => {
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

  #poolFor(credentials: Credentials): Promise<Pool> {
    if (!this.#loan?.fits(credentials)) {
      // Requests that are under way with the old certificate may finish.
      this.#loan?.end((pool) => pool.dropIdle());
      this.#loan = borrowPool(this.connection, credentials);
    }
    return this.#loan.pool;
  }

  #target({ path, query = {} }: Request): string {
    const pairs = Object.entries(query).filter(([, value]) => value !== undefined && value !== '');
    const search = pairs.map(([key, value]) => `${key}=${encodeURIComponent(value ?? '')}`);
    const prefix = this.connection.server.pathname.replace(/\/+$/, '');
    return prefix + path + (search.length > 0 ? `?${search.join('&')}` : '');
  }

  #headers(request: Request, credentials: Credentials, body?: Buffer): Credentials['headers'] {
    return {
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

  async #exchange(
    request: Request,
    credentials: Credentials,
    deadlineMs: number,
    timeoutMs: number,
  ): Promise<Reply> {
    const { method, signal } = request;
    const { origin } = this.connection.server;
    const { proxy } = this.connection;
    const pool = await this.#poolFor(credentials);
    const isStream = request.onChunk !== undefined;
    const mayGo =
      pool.hasIdle(isStream) ||
      (await NEW_CONNECTIONS.pass(deadlineMs - this.clock.monotonicMs(), signal));
    signal?.throwIfAborted();
    if (!mayGo) throw new NetworkError(`too busy to connect to ${origin} in time`, false);
    const path = this.#target(request);
    const body = request.body === undefined ? undefined : Buffer.from(JSON.stringify(request.body));
    const sentMs = this.clock.monotonicMs();
    const outgoing = pool.request(
      { method, path, headers: this.#headers(request, credentials, body) },
      isStream,
    );
    let interrupt: (reason: Error) => void = () => undefined;
    const abort = (): void => interrupt(signal?.reason as Error);
    const cancelTimer = this.clock.after(deadlineMs - sentMs, () => {
      pool.dropIdle();
      interrupt(new NetworkError(`${origin} did not answer within ${timeoutMs / 1000}s`, true));
    });
    signal?.addEventListener('abort', abort);
    try {
      return await new Promise<Reply>((resolve, reject) => {
        let answered = false;
        interrupt = (reason) => {
          reject(reason);
          outgoing.destroy();
        };
        const fail = (cause: unknown): void => {
          const stale = !answered && outgoing.reusedSocket;
          const sent =
            stale || answered || /^(ECONNRESET|EPIPE|ETIMEDOUT)$/.test(codeOf(cause) ?? '');
          const why = explainTlsError(cause) || codeOf(cause);
          const where = proxy ? `${origin} through the proxy ${proxy.host}` : origin;
          reject(
            new NetworkError(`unable to connect to the server ${where}: ${why}`, sent, { cause }),
          );
        };
        // The agent would pass the proxy's refusal off as the API server's.
        outgoing.on('proxyConnect', ({ statusCode = 200 }: { statusCode?: number }) => {
          if (statusCode !== 200) fail(new Error(`the proxy answered ${statusCode}`));
        });
        outgoing.on('error', fail).on('response', (response) => {
          const { statusCode: status = 0, headers } = response;
          answered = true;
          this.serverClock.observeHeader(headers.date, sentMs);
          this.options.trace?.(
            `${method} ${origin}${path} ${status} in ${Math.round(this.clock.monotonicMs() - sentMs)} ms`,
          );
          readBody(response, status === 200 ? request.onChunk : undefined).then(
            (text) => resolve({ status, headers, body: text }),
            fail,
          );
        });
        outgoing.end(body);
      });
    } finally {
      cancelTimer();
      signal?.removeEventListener('abort', abort);
    }
  }
}
