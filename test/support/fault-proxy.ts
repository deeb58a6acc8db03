// An HTTPS proxy in front of the real API server. It records requests and injects faults.

import { once } from 'node:events';
import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from 'node:http';
import { Agent, createServer, request as httpsRequest } from 'node:https';
import type { AddressInfo, Socket } from 'node:net';
import { buffer } from 'node:stream/consumers';
import type { Cluster, KubeconfigOptions } from '../../scripts/control-plane/cluster.js';
import { afterTest } from './cleanup.js';
import { sandbox } from './sandbox.js';

export interface Seen {
  method: string;
  /** Without the query. */
  path: string;
  query: URLSearchParams;
  headers: IncomingHttpHeaders;
  body: string;
  watch: boolean;
  write: boolean;
  /** By `performance.now()`. */
  atMs: number;
  /** Set once the API server, or a rule, has answered. */
  status?: number;
}

export type Match = (request: Seen) => unknown;

type Fault =
  | { kind: 'hold' | 'hold-reply' | 'stall' | 'drop-reply' | 'cut' }
  | { kind: 'answer'; status: number; headers: Record<string, string>; body: string };

export interface Answer {
  headers?: Record<string, string>;
  /** The default is a Status object. */
  body?: string | object;
}

/** A fault that applies to matching requests until it is released. */
export class Rule {
  /** The requests that it has caught. */
  readonly caught: Seen[] = [];
  readonly released: Promise<void>;
  #release = () => {};
  #left = Infinity;

  constructor(
    readonly fault: Fault,
    readonly match: Match,
  ) {
    this.released = new Promise((resolve) => (this.#release = resolve));
  }

  /** Catch only the next `count` requests. */
  times(count: number) {
    this.#left = count;
    return this;
  }

  catches(request: Seen) {
    if (this.#left <= 0 || !this.match(request)) return false;
    this.#left--;
    this.caught.push(request);
    return true;
  }

  /** Ends the fault, and lets go of what it holds. */
  release() {
    this.#left = 0;
    this.#release();
  }
}

interface OpenWatch {
  request: Seen;
  response: ServerResponse;
  /** What the API server sends is thrown away, and the stream never ends. */
  silent: boolean;
}

const everything = () => true;

export class FaultProxy {
  readonly requests: Seen[] = [];
  url = '';
  /** Added to each of the API server's replies. */
  replyHeaders: Record<string, string> = {};
  /** If set, the proxy writes its own Date header, as nginx does, from a clock this far ahead. */
  clockAheadMs: number | undefined;
  #rules: Rule[] = [];
  readonly #watches = new Set<OpenWatch>();
  readonly #sockets = new Set<Socket>();
  readonly #agent;
  readonly #server;

  private constructor(readonly cluster: Cluster) {
    this.#agent = new Agent({ keepAlive: true, noDelay: true, ca: cluster.read('ca.crt') });
    const identity = { cert: cluster.read('serving.crt'), key: cluster.read('serving.key') };
    this.#server = createServer({ ...identity, keepAliveTimeout: 0 }, (incoming, response) => {
      this.#serve(incoming, response).catch(() => response.destroy());
    });
    this.#server.on('connection', (socket: Socket) => {
      this.#sockets.add(socket.on('close', () => this.#sockets.delete(socket)));
    });
  }

  static async start(cluster: Cluster) {
    const proxy = new FaultProxy(cluster);
    await once(proxy.#server.listen(0, '127.0.0.1'), 'listening');
    proxy.url = `https://127.0.0.1:${(proxy.#server.address() as AddressInfo).port}`;
    return proxy;
  }

  /** Writes a kubeconfig that goes through this proxy. */
  writeKubeconfig(options?: KubeconfigOptions) {
    return this.cluster.writeKubeconfig({ ...options, server: this.url });
  }

  /** Keeps requests from the API server until released, and then sends them, however late. */
  hold(match: Match = everything) {
    return this.#add({ kind: 'hold' }, match);
  }

  /** Lets requests be applied, and keeps their replies until released. */
  holdReply(match: Match = everything) {
    return this.#add({ kind: 'hold-reply' }, match);
  }

  /** Lets requests be applied, and then cuts the connection in place of a reply. */
  dropReply(match: Match = everything) {
    return this.#add({ kind: 'drop-reply' }, match);
  }

  /** A dead link: requests vanish and open watches fall silent. Release cuts those connections. */
  stall(match: Match = everything) {
    const rule = this.#add({ kind: 'stall' }, match);
    for (const watch of this.#watching(match)) {
      watch.silent = true;
      void rule.released.then(() => watch.response.destroy());
    }
    return rule;
  }

  /** Open watches stay open and say nothing more, ever. New ones work. Returns how many. */
  silenceOpenWatches(match: Match = everything) {
    return this.#watching(match).map((watch) => (watch.silent = true)).length;
  }

  stallWatches(match: Match = everything) {
    return this.stall((request) => request.watch && match(request));
  }

  /** Answers in place of the API server. */
  answer(match: Match, status: number, { headers = {}, body }: Answer = {}) {
    const failure = { apiVersion: 'v1', kind: 'Status', status: 'Failure', code: status };
    const reply = body ?? { ...failure, message: `injected ${status}` };
    const text = typeof reply === 'string' ? reply : JSON.stringify(reply);
    return this.#add({ kind: 'answer', status, headers, body: text }, match);
  }

  refuseWrites(status = 503) {
    return this.answer((request) => request.write, status);
  }

  /** Cuts the connection of each matching request before the API server sees it. */
  cut(match: Match = everything) {
    return this.#add({ kind: 'cut' }, match);
  }

  /** Cuts every connection that is open now. */
  cutConnections() {
    for (const socket of this.#sockets) socket.destroy();
  }

  openWatches(match: Match = everything) {
    return this.#watching(match).map((watch) => watch.request);
  }

  /** Writes an event into the open watches. Returns how many. */
  injectWatchEvent(event: object, match: Match = everything) {
    const line = `${JSON.stringify(event)}\n`;
    return this.#watching(match).map((watch) => watch.response.write(line)).length;
  }

  /** Releases every rule. */
  heal() {
    for (const rule of this.#rules.splice(0)) rule.release();
  }

  close() {
    this.#server.close();
    this.cutConnections();
    this.#agent.destroy();
  }

  #watching(match: Match) {
    return [...this.#watches].filter((watch) => match(watch.request));
  }

  #add(fault: Fault, match: Match) {
    const rule = new Rule(fault, match);
    this.#rules.push(rule);
    return rule;
  }

  async #serve(incoming: IncomingMessage, response: ServerResponse) {
    const { method = 'GET', url = '/', headers } = incoming;
    const { pathname: path, searchParams: query } = new URL(url, this.url);
    const bytes = await buffer(incoming);
    const watch = ['true', '1'].includes(query.get('watch') ?? '');
    const [body, write, atMs] = [
      bytes.toString(),
      method !== 'GET' && !path.endsWith('/selfsubjectreviews'),
      performance.now(),
    ];
    const request: Seen = { method, path, query, headers, body, watch, write, atMs };
    this.requests.push(request);

    const rule = this.#rules.find((candidate) => candidate.catches(request));
    const fault = rule?.fault;
    if (fault?.kind === 'hold' || fault?.kind === 'stall') await rule?.released;
    if (fault?.kind === 'cut' || fault?.kind === 'stall') return void response.destroy();
    if (fault?.kind === 'answer') {
      request.status = fault.status;
      const own = { 'content-type': 'application/json', ...this.#ownDate() };
      response.writeHead(fault.status, { ...own, ...fault.headers });
      return void response.end(fault.body);
    }

    const reply = await new Promise<IncomingMessage>((resolve, reject) => {
      const options = { method, headers, agent: this.#agent };
      httpsRequest(this.cluster.server + url, options, resolve)
        .on('error', reject)
        .end(bytes);
    });
    request.status = reply.statusCode;
    Object.assign(reply.headers, this.replyHeaders, this.#ownDate());
    reply.on('error', () => undefined);
    const content = watch && reply.statusCode === 200 ? undefined : await buffer(reply);
    if (fault?.kind === 'hold-reply') await rule?.released;
    if (fault?.kind === 'drop-reply') response.destroy();
    if (!content) return this.#relay(request, reply, response);
    response.writeHead(reply.statusCode!, reply.headers).end(content);
  }

  #ownDate() {
    if (this.clockAheadMs === undefined) return {};
    return { date: new Date(Date.now() + this.clockAheadMs).toUTCString() };
  }

  /** Passes on whole lines, so that an injected event never lands inside another. */
  async #relay(request: Seen, reply: IncomingMessage, response: ServerResponse) {
    if (response.destroyed) return void reply.destroy();
    const watch = { request, response, silent: false };
    this.#watches.add(watch);
    response.on('close', () => {
      this.#watches.delete(watch);
      reply.destroy();
    });
    response.writeHead(200, reply.headers).flushHeaders();
    let partial = '';
    try {
      for await (const text of reply.setEncoding('utf8')) {
        const whole = partial + text;
        const end = whole.lastIndexOf('\n') + 1;
        partial = whole.slice(end);
        if (!watch.silent) response.write(whole.slice(0, end));
      }
      if (watch.silent) return;
      this.#watches.delete(watch);
      response.end();
    } catch {
      if (!watch.silent) response.destroy();
    }
  }
}

/** A proxy that closes after the test, with alice's kubeconfig for the test's namespace. */
export async function startProxy(options?: KubeconfigOptions) {
  const { cluster, namespace } = sandbox();
  const proxy = await FaultProxy.start(cluster);
  afterTest(() => proxy.close());
  return Object.assign(proxy, {
    kubeconfig: proxy.writeKubeconfig({ user: 'alice', namespace, ...options }),
  });
}
