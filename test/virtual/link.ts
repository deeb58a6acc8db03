import { ApiError, NetworkError } from '../../shared/kube/errors.js';
import { ServerClock } from '../../shared/kube/http/server-clock.js';
import { Client } from '../../shared/store/client.js';
import type { Clock } from '../../shared/time/clock.js';
import { ModelApiServer } from './api-server.js';
import { VirtualClock } from './clock.js';
import type { Front } from './front.js';

export const ONE_WAY_MS = 20;
/** How many revisions a replayed watch goes back. */
const REPLAY_REVISIONS = 30;

/** A status to answer with, or what becomes of the request or of its reply. */
export type Fault =
  | number
  | 'refused'
  | 'hang'
  | 'slow-request'
  | 'slow-reply'
  | 'lose-reply'
  /** The write is applied, and yet the answer is 500, as when etcd times out. */
  | 'false-500';

/** A watch that falls silent stays so. One that is replayed sends again what it has sent. */
export type WatchFault = 'silent-watch' | 'slow-watch' | 'cut-watch' | 'replayed-watch';

/** Stands in for the Transport between one client and the model. */
export class Link {
  readonly timeoutMs = 30_000;
  readonly connection = { server: { origin: 'https://model' } };
  readonly serverClock: ServerClock;
  user: string | undefined;
  /** What its requests must queue in. */
  front: Front | undefined;
  /** Each request is added, if there is a list. */
  requests: unknown[] | undefined;
  /** Asked about each request. */
  fault: (request) => Fault | false | undefined = () => undefined;
  /** Asked about each event of a watch. */
  watchFault: () => WatchFault | false | undefined = () => this.watchesAreSilent && 'silent-watch';
  watchesAreSilent = false;
  delayMs = (isSlow: boolean): number => (isSlow ? 1000 : ONE_WAY_MS);
  /** What the next 429 asks for. */
  retryAfterMs = () => 1000;
  /** How far ahead the clock is of the replica that gets the next request. */
  skewMs = () => 0;
  /** How far ahead the Date header is, as when a proxy writes it. */
  proxySkewMs = 0;
  /** Told of each reply that reaches the client, with the true times of its request. */
  onReply:
    | ((request, times: { sentMs: number; servedMs: number }, isSuccess: boolean) => void)
    | undefined;
  /** Told of the events that reach the client, replays aside. */
  onEvents: ((lines: string) => void) | undefined;
  #date = { second: NaN, text: '' };

  constructor(
    /** The client's. */
    readonly clock: Clock,
    private readonly server: ModelApiServer,
    /** True time, which goes on when the client is frozen or dead. */
    private readonly network: Clock = clock,
  ) {
    this.serverClock = new ServerClock(clock);
  }

  close() {}

  send(request) {
    const { clock, network, server } = this;
    const { signal, timeoutMs = this.timeoutMs, late } = request;
    return new Promise<string>((resolve, reject) => {
      signal?.throwIfAborted();
      const sentMs = clock.monotonicMs();
      const origin = {
        sender: clock,
        user: this.user,
        sentMs: network.monotonicMs(),
        skewMs: this.skewMs(),
      };
      const fault = this.fault(request);
      this.requests?.push({ ...request, sentMs });
      const call = { isOpen: true, close: () => undefined };
      const end = (outcome: unknown, settle: (outcome) => void = reject) => {
        call.isOpen = false;
        call.close();
        cancelTimeout();
        signal?.removeEventListener('abort', abort);
        settle(outcome);
      };
      const abort = () => end(signal.reason);
      let cancelTimeout = clock.after(timeoutMs, () => {
        const error = new NetworkError('no answer', true);
        if (!late || late.extraMs <= 0) return end(error);
        cancelTimeout = clock.after(late.extraMs, () => end(error));
        late.onOverdue(error);
      });
      signal?.addEventListener('abort', abort);
      if (fault === 'hang') return;
      if (fault === 'refused')
        return void clock.after(1, () => end(new NetworkError('refused', false)));
      if (typeof fault === 'number') return void clock.after(1, () => end(this.#injected(fault)));
      // A request that is on its way arrives, even if its sender has given up.
      const serve = () => {
        if (request.onChunk) {
          if (call.isOpen && fault !== 'lose-reply')
            call.close = this.#stream(request, end, () => end('', resolve));
          return;
        }
        const servedMs = network.monotonicMs();
        const date = this.#dateHeader(origin.skewMs);
        let reply: string | ApiError;
        try {
          reply = JSON.stringify(server.handle(request, origin));
        } catch (error) {
          if (!(error instanceof ApiError)) throw error;
          reply = error;
        }
        if (fault === 'lose-reply') return;
        clock.after(this.delayMs(fault === 'slow-reply'), () => {
          if (!call.isOpen) return;
          if (fault === 'false-500') return end(this.#injected(500));
          this.serverClock.observeHeader(date, sentMs);
          this.onReply?.(request, { sentMs: origin.sentMs, servedMs }, typeof reply === 'string');
          end(reply, typeof reply === 'string' ? resolve : reject);
        });
      };
      network.after(this.delayMs(fault === 'slow-request'), () =>
        this.front ? this.front.enter(serve) : serve(),
      );
    });
  }

  #injected(status: number) {
    const error = new ApiError(status, `injected ${status}`);
    if (status === 429) error.retryAfterMs = this.retryAfterMs();
    return error;
  }

  #dateHeader(skewMs: number) {
    const second = Math.floor((this.network.wallMs() + (this.proxySkewMs || skewMs)) / 1000);
    if (second !== this.#date.second)
      this.#date = { second, text: new Date(second * 1000).toUTCString() };
    return this.#date.text;
  }

  /** Events keep their order. Returns a function that closes the watch. */
  #stream(request, fail: (error: Error) => void, finish: () => void) {
    const { clock, server } = this;
    let [waiting, news, isSilent] = ['', '', false];
    let [cancelFlush, cancelEnd, unwatch] = Array(3).fill(() => undefined);
    const flush = () => {
      const text = waiting;
      this.onEvents?.(news);
      waiting = news = '';
      request.onChunk(text);
    };
    const send = (line: string) => {
      if (isSilent) return;
      const fault = this.watchFault();
      if (fault === 'silent-watch' || fault === 'cut-watch') {
        isSilent = true;
        cancelEnd();
        if (fault === 'cut-watch') clock.after(1, () => fail(new NetworkError('reset', true)));
        return;
      }
      if (!waiting) cancelFlush = clock.after(this.delayMs(fault === 'slow-watch'), flush);
      waiting += line;
      news += line;
      if (fault !== 'replayed-watch') return;
      const resourceVersion = Math.max(1, server.revision - REPLAY_REVISIONS);
      const replay = { path: request.path, query: { ...request.query, resourceVersion } };
      // Only what the client has been sent: a real watch never skips ahead.
      const revisionIn = (text: string) => Number(/"resourceVersion":"(\d+)"/.exec(text)?.[1]);
      server.watch(replay, (old) => revisionIn(old) < revisionIn(line) && (waiting += old))();
    };
    cancelEnd = clock.after(request.query.timeoutSeconds * 1000, finish);
    unwatch = server.watch(request, send);
    return () => void [cancelFlush(), cancelEnd(), unwatch()];
  }
}

/** A clock, a model with the namespace `ns` and the server's, and a way to connect clients to it. */
export function virtualCluster(seed?: number) {
  const clock = new VirtualClock(seed);
  const server = new ModelApiServer(clock);
  for (const name of ['ns', 'kubectl-lease'])
    server.handle({ method: 'POST', path: '/api/v1/namespaces', body: { metadata: { name } } });
  const connect = () => {
    const link = new Link(clock, server);
    link.requests = [];
    return { link, client: new Client(link as never) };
  };
  return { clock, server, connect };
}
