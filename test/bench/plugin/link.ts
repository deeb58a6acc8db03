import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';
import { afterTest, sleep } from '../../support/index.js';

/** A TCP relay to a loopback URL that behaves like a network with this round trip. */
export async function startLink(target: string, roundTripMs: number) {
  const url = new URL(target);
  const port = Number(url.port);
  const sockets = new Set<Socket>();
  let dials = 0;
  let stalled = Promise.resolve();

  function forward(from: Socket, to: Socket, notBeforeMs = 0) {
    let last = Promise.resolve();
    const later = (action: () => unknown) => {
      const dueMs = Math.max(performance.now(), notBeforeMs) + roundTripMs / 2;
      last = last.then(async () => {
        await stalled;
        const waitMs = Math.round(dueMs - performance.now());
        if (waitMs > 0) await sleep(waitMs);
        action();
      });
    };
    from.on('data', (chunk) => later(() => to.write(chunk)));
    from.on('error', () => undefined).on('close', () => later(() => to.end()));
  }

  const server = createServer({ noDelay: true }, (client) => {
    dials++;
    sockets.add(client.on('close', () => sockets.delete(client)));
    const upstream = connect({ port, host: '127.0.0.1', noDelay: true });
    // The kernel has answered at once, so the first bytes pay for TCP's own handshake.
    forward(client, upstream, performance.now() + roundTripMs);
    forward(upstream, client);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  url.port = String((server.address() as AddressInfo).port);
  return {
    url: url.origin,
    dials: () => dials,
    open: () => sockets.size,
    /** Accepts connections and passes nothing on, as a stopped server does. */
    stall: (ms: number) => (stalled = sleep(ms)),
  };
}
