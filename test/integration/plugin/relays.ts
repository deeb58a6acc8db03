// What can stand between a client and the API server. Each listens on loopback, and sends all that
// it gets to the test's own API server, whatever host was asked for.

import { once } from 'node:events';
import * as http from 'node:http';
import * as https from 'node:https';
import { connect, createServer, type AddressInfo, type Server, type Socket } from 'node:net';
import { afterTest, cluster } from '../../support/index.js';

export async function listen(server: Server) {
  const sockets = new Set<Socket>();
  server.on('connection', (socket) => sockets.add(socket.on('error', () => undefined)));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return { address: `127.0.0.1:${(server.address() as AddressInfo).port}`, sockets };
}

const upstreams = new WeakMap<Socket, Socket>();

function splice(client: Socket, port = Number(new URL(cluster().server).port)) {
  const upstream = connect(port, '127.0.0.1');
  upstreams.set(client.setNoDelay(), upstream.setNoDelay());
  upstream.on('error', () => client.destroy());
  client.on('error', () => undefined).on('close', () => upstream.destroy());
  client.pipe(upstream).pipe(client);
}

/** Passes TCP connections on, and counts them. */
export const startTcpRelay = () => listen(createServer(splice));

/**
 * A TCP relay whose connections can hang, as those to a stopped server do. `hangs` picks, by their
 * number from 0, the ones that hang from the start.
 */
export async function startBalancer(hangs: (index: number) => boolean = () => false) {
  let count = 0;
  const relay = await listen(
    createServer((socket) => (hangs(count++) ? socket.resume() : splice(socket))),
  );
  const hangOpen = () => {
    for (const socket of relay.sockets) {
      upstreams.get(socket)?.unpipe();
      socket.unpipe().resume();
    }
  };
  return { ...relay, hangOpen };
}

/** An HTTP CONNECT proxy. With `login`, as user:password, it refuses everyone else. `port` is of a front. */
export async function startTunnel({
  login = '',
  tls = false,
  port,
}: { login?: string; tls?: boolean; port?: number } = {}) {
  const asked: string[] = [];
  const identity = { cert: cluster().read('serving.crt'), key: cluster().read('serving.key') };
  const server: http.Server = tls ? https.createServer(identity) : http.createServer();
  server.on('connect', ({ url = '', headers }, socket: Socket) => {
    if (login && headers['proxy-authorization'] !== `Basic ${btoa(login)}`) {
      return void socket.end('HTTP/1.1 407 Proxy Authentication Required\r\n\r\n');
    }
    asked.push(url);
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    splice(socket, port);
  });
  return { ...(await listen(server)), asked };
}

/** A SOCKS5 proxy for clients that send a host name. */
export async function startSocks() {
  const asked: string[] = [];
  const server = createServer((socket) => {
    socket.once('data', () => {
      socket.write(Buffer.from([5, 0]));
      socket.once('data', (request: Buffer) => {
        asked.push(`${request.subarray(5, -2)}:${request.readUInt16BE(request.length - 2)}`);
        socket.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
        splice(socket);
      });
    });
  });
  return { ...(await listen(server)), asked };
}

/** Plain HTTP that logs in as bob, like `kubectl proxy`, and serves the API under `prefix`. */
export async function startGateway(prefix = '') {
  const seen: http.IncomingHttpHeaders[] = [];
  const server = http.createServer((incoming, response) => {
    seen.push(incoming.headers);
    const { pathname, search } = new URL(incoming.url ?? '', cluster().server);
    if (!pathname.startsWith(`${prefix}/`)) return void response.writeHead(404).end();
    const headers = {
      accept: incoming.headers.accept,
      authorization: `Bearer ${cluster().tokens.bob}`,
    };
    const url = cluster().server + pathname.slice(prefix.length) + search;
    https
      .get(url, { headers, ca: cluster().read('ca.crt'), agent: false }, (reply) => {
        reply.pipe(response.writeHead(reply.statusCode!, reply.headers));
      })
      .on('error', () => response.destroy());
  });
  return { ...(await listen(server)), seen };
}
