// A stand-in for the API server on loopback, which passes each request on with our credentials.
// Any local user can connect to it, so it serves only paths that begin with a secret.

import { randomBytes, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { messageOf } from '../../text/error-text.js';
import { authorityOf, type Connection } from '../config/connection.js';
import type { Exchange } from './channel.js';
import { ApiError } from './errors.js';
import { Pool } from './pool.js';

/** These describe one connection, or a body that may change on the way. */
const NOT_PASSED_ON =
  /^(:.*|host|connection|keep-alive|proxy-.*|te|transfer-encoding|expect|content-length|authorization)$/;

export interface Relayed {
  readonly method: string;
  readonly path: string;
  readonly query: URLSearchParams;
  readonly headers: http.IncomingHttpHeaders;
  readonly contentType: string;
  readonly body: Buffer;
}

export interface Amendment {
  /** Sent in place of the client's. */
  readonly body?: Buffer;
  /** Runs if the request succeeded, before the client is told. It must not reject. */
  readonly onStored?: (isCreated: boolean) => Promise<void>;
  /** The same, if the API server answers 409. */
  readonly onConflict?: () => Promise<void>;
  /** Tried next, if the API server answers 403. */
  readonly ifForbidden?: Amendment;
}

/** If it throws, the request is not sent, and the client gets the error. */
export type Amend = (request: Relayed) => Promise<Amendment>;

export interface Relay {
  /** It holds the secret. */
  readonly url: string;
  close(): void;
}

function passedOn(headers: http.OutgoingHttpHeaders): http.OutgoingHttpHeaders {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !NOT_PASSED_ON.test(name)));
}

function fail(reply: http.ServerResponse, error: unknown, mayRepeat = false): void {
  if (reply.headersSent) return void reply.destroy();
  const code = error instanceof ApiError ? error.status : 502;
  const status = { apiVersion: 'v1', kind: 'Status', status: 'Failure', code };
  // Go's clients repeat a request after a broken connection, but after a 502 only if they are told to.
  if (mayRepeat) reply.setHeader('retry-after', 1);
  reply.writeHead(code, { 'content-type': 'application/json' });
  reply.end(JSON.stringify({ ...status, message: messageOf(error) }));
}

async function forward(
  connection: Connection,
  { method = 'GET', url = '', headers }: Pick<http.IncomingMessage, 'method' | 'url' | 'headers'>,
  { body, onStored, onConflict, ifForbidden }: Amendment & { readonly body: Buffer },
  reply: http.ServerResponse,
): Promise<void> {
  const credentials = await connection.credentials.get();
  if (reply.destroyed) return;
  const login = Object.entries(credentials.headers).map(
    ([name, value]) => [name.toLowerCase(), value] as const,
  );
  const exchange: Exchange = {
    method,
    authority: authorityOf(connection),
    path: connection.server.pathname.replace(/\/+$/, '') + url,
    headers: {
      ...passedOn(headers),
      ...Object.fromEntries(login),
      ...(body.length > 0 && { 'content-length': body.length }),
    },
    body: body.length > 0 ? body : undefined,
    isWatch: /[?&](watch|follow)=/.test(url),
    onError: (cause, sent) => fail(reply, cause, sent && method === 'GET'),
    onRefused: (cause) => fail(reply, cause, true),
    onResponse(status, replied, stream) {
      if (status === 401) connection.credentials.invalidate(credentials);
      if (status === 403 && ifForbidden) {
        stream.resume();
        return () =>
          void forward(connection, { method, url, headers }, { body, ...ifForbidden }, reply).catch(
            (error: unknown) => fail(reply, error),
          );
      }
      reply.writeHead(status, passedOn(replied)).flushHeaders();
      stream.pipe(reply, { end: false });
      const end = async (): Promise<void> => {
        if (status < 300) await onStored?.(status === 201);
        if (status === 409) await onConflict?.();
        reply.end();
      };
      return () => void end();
    },
  };
  const pool = Pool.borrow(connection, credentials);
  reply.on('close', () => {
    if (!reply.writableEnded) exchange.cancel?.();
    pool.giveBack(false);
  });
  pool.send(exchange);
}

async function pass(
  connection: Connection,
  amend: Amend,
  request: http.IncomingMessage,
  reply: http.ServerResponse,
): Promise<void> {
  const { method = 'GET', url = '', headers } = request;
  if (headers.upgrade)
    throw new ApiError(501, 'exec, attach and port-forward do not work under "adopt -- CMD"');
  const { pathname: path, searchParams: query } = new URL(`http://relay${url}`);
  const body = await buffer(request);
  const contentType = headers['content-type']?.split(';')[0] ?? 'application/json';
  const amendment = await amend({ method, path, query, headers, contentType, body });
  await forward(connection, request, { body, ...amendment }, reply);
}

export async function startRelay(connection: Connection, amend: Amend): Promise<Relay> {
  const secret = `/${randomBytes(16).toString('hex')}`;
  const server = http.createServer((request, reply) => {
    const { url = '' } = request;
    const given = Buffer.alloc(secret.length + 1, url);
    if (!timingSafeEqual(given, Buffer.from(`${secret}/`)))
      return fail(reply, new ApiError(403, 'use the server that KUBECONFIG names'));
    request.url = url.slice(secret.length);
    pass(connection, amend, request, reply).catch((error: unknown) => fail(reply, error));
  });
  // Go does not send a write again if we close an idle connection just as it reuses it.
  server.keepAliveTimeout = 0;
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}${secret}`,
    close: () => server.close().closeAllConnections(),
  };
}
