import { setMaxListeners } from 'node:events';
import { ApiError, NetworkError } from '../../shared/kube/errors.js';
import { ServerClock } from '../../shared/kube/http/server-clock.js';
import { Client } from '../../shared/store/client.js';
import type { Clock } from '../../shared/time/clock.js';
import { childController } from '../../shared/time/signals.js';
import { ModelApiServer } from './api-server.js';
import { VirtualClock } from './clock.js';

export const ONE_WAY_MS = 20;

/** A status to answer with, or the way in which the request or its reply is lost. */
export type Fault = number | 'refused' | 'hang' | 'lose-reply' | 'slow-reply';

/** Stands in for the Transport between one client and the model. */
export class Link {
  readonly timeoutMs = 30_000;
  readonly connection = { server: new URL('https://model') };
  readonly serverClock: ServerClock;
  readonly requests = [];
  /** Asked about each request. */
  fault: (request) => Fault | false | undefined = () => undefined;
  watchesAreSilent = false;

  constructor(
    readonly clock: Clock,
    private readonly server: ModelApiServer,
  ) {
    this.serverClock = new ServerClock(clock);
  }

  send(request) {
    const { clock, server } = this;
    const { signal, onChunk, timeoutMs = this.timeoutMs } = request;
    const sentMs = clock.monotonicMs();
    const fault = this.fault(request);
    this.requests.push({ ...request, sentMs });
    const open = childController(signal);
    setMaxListeners(0, open.signal);
    const later = (delayMs: number, action: () => void) =>
      open.signal.addEventListener('abort', clock.after(delayMs, action));
    return new Promise<string>((resolve, reject) => {
      open.signal.throwIfAborted();
      open.signal.addEventListener('abort', () => reject(open.signal.reason));
      later(timeoutMs, () => reject(new NetworkError('no answer', true)));
      if (fault === 'refused') return later(1, () => reject(new NetworkError('refused', false)));
      if (typeof fault === 'number')
        return later(1, () => reject(new ApiError(fault, `injected ${fault}`)));
      if (fault === 'hang') return;
      if (onChunk) {
        const send = (event) =>
          this.watchesAreSilent || later(ONE_WAY_MS, () => onChunk(`${JSON.stringify(event)}\n`));
        later(ONE_WAY_MS, () => open.signal.addEventListener('abort', server.watch(request, send)));
        return later(request.query.timeoutSeconds * 1000, () => resolve(''));
      }
      // A request that is on its way arrives, even if its sender has given up.
      clock.after(ONE_WAY_MS, () => {
        const reply = (async () => JSON.stringify(server.handle(request)))();
        reply.catch(() => undefined);
        if (fault === 'lose-reply') return;
        later(fault === 'slow-reply' ? 1000 : ONE_WAY_MS, () => {
          this.serverClock.observeHeader(new Date(clock.wallMs()).toUTCString(), sentMs);
          resolve(reply);
        });
      });
    }).finally(() => open.abort('done'));
  }
}

/** A clock, a model with the namespace `ns`, and a way to connect clients to it. */
export function virtualCluster(seed?: number) {
  const clock = new VirtualClock(seed);
  const server = new ModelApiServer(clock);
  server.handle({ method: 'POST', path: '/api/v1/namespaces', body: { metadata: { name: 'ns' } } });
  const connect = () => {
    const link = new Link(clock, server);
    return { link, client: new Client(link as never) };
  };
  return { clock, server, connect };
}
