// Opens one socket to the API server, directly or through a proxy.

import { once } from 'node:events';
import http from 'node:http';
import net from 'node:net';
import tls from 'node:tls';
import { hostOf, portOf, type Connection } from '../config/connection.js';
import { tlsOptions } from '../config/tls.js';

/** Node gives each of a host's addresses 250 ms, which a distant cluster never meets. */
const TCP = { noDelay: true, autoSelectFamilyAttemptTimeout: 2000 };

export const isSocks = (proxy: URL): boolean => proxy.protocol.startsWith('socks');

export function proxyLogin({ username, password }: URL): http.OutgoingHttpHeaders {
  const login = Buffer.from(decodeURIComponent(`${username}:${password}`)).toString('base64');
  return username || password ? { 'proxy-authorization': `Basic ${login}` } : {};
}

async function tunnel(socket: net.Socket, proxy: URL, server: URL): Promise<void> {
  if (isSocks(proxy)) {
    const { SocksClient } = await import('socks');
    const [userId, password] = [proxy.username, proxy.password].map(decodeURIComponent);
    await SocksClient.createConnection({
      command: 'connect',
      existing_socket: socket,
      proxy: { type: 5, host: hostOf(proxy), port: socket.remotePort ?? 0, userId, password },
      // Like Go, let the proxy resolve the name.
      destination: { host: hostOf(server), port: Number(portOf(server)) },
    });
  } else if (server.protocol === 'https:') {
    const path = `${server.hostname}:${portOf(server)}`;
    const headers = { host: path, connection: 'keep-alive', ...proxyLogin(proxy) };
    const asking = http.request({
      method: 'CONNECT',
      path,
      headers,
      createConnection: () => socket,
    });
    const [{ statusCode }] = (await once(asking.end(), 'connect')) as [http.IncomingMessage];
    if (statusCode !== 200) throw new Error(`the proxy answered ${statusCode}`);
  }
}

/** The socket keeps no process alive. Abort `signal` to close it, after a failure too. */
export async function dial(
  connection: Connection,
  trust: tls.ConnectionOptions | undefined,
  signal: AbortSignal,
): Promise<net.Socket> {
  const { server, proxy } = connection;
  const first = proxy ?? server;
  const port = Number(isSocks(first) ? first.port || 1080 : portOf(first));
  const ready = async (socket: net.Socket, event: string): Promise<net.Socket> => {
    // A later error reaches whichever request is using the socket.
    await once(socket.on('error', () => undefined).unref(), event, { signal });
    return socket;
  };
  let socket = await ready(net.connect({ ...TCP, host: hostOf(first), port, signal }), 'connect');
  const secure = (options: tls.ConnectionOptions): Promise<net.Socket> =>
    ready(tls.connect({ ...options, socket }), 'secureConnect');
  // Like Go, trust an https:// proxy on the same terms as the server.
  if (proxy?.protocol === 'https:')
    socket = await secure(tlsOptions({ ...connection, serverName: hostOf(proxy) }, {}));
  if (proxy) await tunnel(socket, proxy, server);
  const ALPNProtocols = connection.disableHttp2 ? ['http/1.1'] : ['h2', 'http/1.1'];
  return trust ? secure({ ...trust, ALPNProtocols }) : socket;
}
