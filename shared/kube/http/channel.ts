import http from 'node:http';
import http2 from 'node:http2';
import type { Socket } from 'node:net';
import type { Readable } from 'node:stream';
import type { TLSSocket } from 'node:tls';
import { clamp } from '../../math/clamp.js';
import { backgroundClock, systemClock } from '../../time/clock.js';
import { afterSilence } from '../../time/silence.js';
import type { Connection } from '../config/connection.js';
import { isSocks, proxyLogin } from './dial.js';

const { NGHTTP2_CANCEL, NGHTTP2_REFUSED_STREAM } = http2.constants;
/** Go's windows. With the protocol's 64 KiB, a large list takes a round trip for each of those. */
const STREAM_WINDOW = 4 << 20;
const SESSION_WINDOW = 1 << 30;
/** The rest of a connection's streams are kept for other requests. */
const WATCH_SHARE = 0.8;
/** Just less than the time that a heartbeat or a lock waits before it sends a second attempt. */
const SILENCE_MS = 400;
/** A connection is dead once it has left a ping unanswered this long, and 3 round trips more. */
const DEAD_MS = 2000;

/** One request, and where its reply goes. */
export interface Exchange {
  readonly method: string;
  readonly authority: string;
  readonly path: string;
  readonly headers: http.OutgoingHttpHeaders;
  readonly body: Buffer | undefined;
  readonly isWatch: boolean;
  /** Returns what to call once the whole body has come. */
  onResponse(status: number, headers: http.IncomingHttpHeaders, body: Readable): () => void;
  onError(cause: unknown, sent: boolean): void;
  /** The server has said that it did not act on the request, and never will. */
  onRefused(cause: unknown): void;
  isSent?: boolean;
  /** Set by whoever has the exchange at the moment. */
  cancel?: () => void;
  /** Set once it is sent. Its reply is still wanted, but its channel may be tried again. */
  excuse?: () => void;
}

export interface ChannelOwner {
  readonly connection: Connection;
  /** The shortest time that a handshake or a reply has taken. */
  roundTripMs: number;
  /** A channel may have room again, or has closed. */
  dispatch(): void;
  /** A request that was sent then has had no reply. */
  onSilence(sinceMs: number): void;
}

/**
 * One open connection, which carries many exchanges in HTTP/2, or one at a time in HTTP/1.1. It
 * takes no more while it has an overdue request or an unanswered ping. Any reply clears both.
 */
export class Channel {
  readonly session: http2.ClientHttp2Session | undefined;
  readonly exchanges = new Set<Exchange>();
  heardAtMs = systemClock.monotonicMs();
  /** It takes no more exchanges, and its owner closes it after the last. */
  isRetired = false;
  readonly #overdue = new Set<Exchange>();
  /** Each cancels its timer, while that is set. */
  #silence: (() => void) | undefined;
  #ping: (() => void) | undefined;
  #capacity = 1;
  /** After a GOAWAY, the last stream that the server may have acted on. */
  #lastStreamId = Infinity;
  #watches = 0;
  /** An HTTP/1.1 connection that has served a request stays warm for the next one. */
  #isForRequests = false;

  constructor(
    private readonly socket: Socket,
    private readonly owner: ChannelOwner,
  ) {
    const retire = (): void => {
      this.isRetired = true;
      owner.dispatch();
    };
    socket.on('close', retire);
    if ((socket as TLSSocket).alpnProtocol !== 'h2') return;
    const settings = { enablePush: false, initialWindowSize: STREAM_WINDOW };
    const { origin } = owner.connection.server;
    this.session = http2.connect(origin, { createConnection: () => socket, settings });
    this.session.setLocalWindowSize(SESSION_WINDOW);
    // Node queues in silence what exceeds the limit, and assumes this one until it is told.
    this.#capacity = 100;
    this.session.on('remoteSettings', ({ maxConcurrentStreams = 100 }: http2.Settings) => {
      this.#capacity = maxConcurrentStreams;
    });
    this.session.on('error', retire).on('goaway', (_: number, lastStreamId: number) => {
      this.#lastStreamId = lastStreamId;
      retire();
    });
  }

  hasRoom(isWatch: boolean): boolean {
    if (this.isRetired || !this.socket.writable || this.#ping || this.#overdue.size) return false;
    if (isWatch && (this.#isForRequests || this.#watches >= this.#capacity * WATCH_SHARE))
      return false;
    return this.exchanges.size < this.#capacity;
  }

  send(exchange: Exchange): void {
    const sentMs = systemClock.monotonicMs();
    const release = (): void => {
      if (!this.exchanges.delete(exchange)) return;
      this.#overdue.delete(exchange);
      this.#watches -= Number(exchange.isWatch);
      this.owner.dispatch();
    };
    const respond: Exchange['onResponse'] = (status, headers, body) => {
      this.owner.roundTripMs = Math.min(this.owner.roundTripMs, systemClock.monotonicMs() - sentMs);
      this.#heard();
      return exchange.onResponse(status, headers, body.on('data', this.#heard));
    };
    const request = this.session
      ? sendHttp2(this.session, exchange, respond, () => this.#lastStreamId)
      : sendHttp1(this.socket, this.owner.connection, exchange, respond);
    request.on('close', release);
    exchange.cancel = () => {
      if (!(request instanceof http.ClientRequest)) request.close(NGHTTP2_CANCEL);
      else if (this.exchanges.has(exchange)) this.socket.destroy();
      release();
    };
    exchange.excuse = () => {
      if (this.#overdue.delete(exchange)) this.owner.dispatch();
    };
    exchange.isSent = true;
    this.exchanges.add(exchange);
    this.#watches += Number(exchange.isWatch);
    this.#isForRequests ||= !this.session && !exchange.isWatch;
    const silenceMs = clamp(1.5 * this.owner.roundTripMs, SILENCE_MS, DEAD_MS);
    this.#silence ??= backgroundClock.after(silenceMs, () => {
      this.#silence = undefined;
      // A proxy that buffers may hold back even the headers of a healthy watch.
      for (const each of this.exchanges) if (!each.isWatch) this.#overdue.add(each);
      if (this.#overdue.size > 0) this.owner.onSilence(sentMs);
      else if (this.session) this.probe();
    });
  }

  /** Finds out whether the other end is still there. HTTP/1.1 cannot ask, so it assumes not. */
  probe(): void {
    if (!this.session || this.session.destroyed) this.isRetired ||= this.exchanges.size === 0;
    else if (!this.#ping) {
      const deadMs = DEAD_MS + 3 * this.owner.roundTripMs;
      this.#ping = afterSilence(backgroundClock, deadMs, () => this.#giveUp());
      // A server that answers pings may still be stuck, so its overdue requests stay overdue.
      if (!this.session.closed) this.session.ping((error) => error ?? this.#isAlive());
    }
  }

  close(): void {
    for (const each of this.exchanges) each.onError(new Error('the connection was closed'), true);
    this.session?.destroy();
    this.socket.destroy();
  }

  /** Watches end, so that they reopen elsewhere. A request may yet be answered by its deadline. */
  #giveUp(): void {
    this.isRetired = true;
    for (const each of this.exchanges) {
      if (each.isWatch) each.onError(new Error('the connection has gone silent'), true);
    }
    this.owner.dispatch();
  }

  #isAlive(): void {
    this.#ping?.();
    this.#ping = undefined;
    this.owner.dispatch();
  }

  readonly #heard = (): void => {
    this.heardAtMs = systemClock.monotonicMs();
    this.#silence?.();
    this.#silence = undefined;
    if (!this.#ping && this.#overdue.size === 0) return;
    this.#overdue.clear();
    this.#isAlive();
  };
}

function sendHttp2(
  session: http2.ClientHttp2Session,
  exchange: Exchange,
  respond: Exchange['onResponse'],
  lastStreamId: () => number,
): http2.ClientHttp2Stream {
  const { method, authority, path, headers, body } = exchange;
  const head = { ...headers, ':method': method, ':authority': authority, ':path': path };
  const stream = session.request(head, { endStream: !body });
  const fail = (cause: unknown = new Error('the connection was closed')): void => {
    const isLeftOut = (stream.id ?? Infinity) > lastStreamId();
    if (isLeftOut || stream.rstCode === NGHTTP2_REFUSED_STREAM) exchange.onRefused(cause);
    else exchange.onError(cause, true);
  };
  stream.on('error', fail).on('close', fail);
  stream.on('response', (reply) => {
    const finish = respond(reply[':status'] ?? 0, reply, stream);
    // Node ends a stream that was cut short as it ends a whole one.
    stream.on('end', () => {
      if (stream.rstCode) return fail();
      stream.off('close', fail);
      finish();
    });
  });
  return body ? stream.end(body) : stream;
}

function sendHttp1(
  socket: Socket,
  { server, proxy }: Connection,
  exchange: Exchange,
  respond: Exchange['onResponse'],
): http.ClientRequest {
  const isForwarded = proxy && !isSocks(proxy) && server.protocol === 'http:';
  const path = (isForwarded ? server.origin : '') + exchange.path;
  const login = isForwarded ? proxyLogin(proxy) : {};
  const host = exchange.authority;
  const headers = { ...exchange.headers, ...login, host, connection: 'keep-alive' };
  const fail = (cause: unknown): void => exchange.onError(cause, true);
  return http
    .request({ method: exchange.method, path, headers, createConnection: () => socket })
    .on('error', fail)
    .on('response', (reply) => {
      reply.on('error', fail).on('end', respond(reply.statusCode ?? 0, reply.headers, reply));
    })
    .end(exchange.body);
}
