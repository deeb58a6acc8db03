import http from 'node:http';
import https from 'node:https';
import type { Socket } from 'node:net';
import { systemClock } from '../../time/clock.js';
import { hostOf, portOf, type Connection, type Credentials } from '../config/connection.js';
import { proxyTlsOptions, tlsOptions } from './tls.js';

/** Node gives each of a host's addresses 250 ms, which a distant cluster never meets. */
const ADDRESS_TIMEOUT_MS = 2000;
/** Shorter than the time that a heartbeat or a lock waits before it tries again. */
const DOUBT_MS = 800;

/** Kept-alive connections to one server, under one client certificate. */
export interface Pool {
  /** A stream has connections of its own, so that it never takes the warm one from a write. */
  request(options: http.RequestOptions, isStream: boolean): http.ClientRequest;
  /** Whether such a request would find a connection open. */
  hasIdle(isStream: boolean): boolean;
  /** When one connection has gone dead, its idle siblings usually have too. */
  dropIdle(): void;
  close(): void;
}

async function agentFor(connection: Connection): Promise<http.Agent> {
  const { server, proxy } = connection;
  const options = {
    keepAlive: true,
    noDelay: true,
    autoSelectFamilyAttemptTimeout: ADDRESS_TIMEOUT_MS,
  };
  if (!proxy)
    return server.protocol === 'https:' ? new https.Agent(options) : new http.Agent(options);
  if (proxy.protocol.startsWith('socks')) {
    const { SocksProxyAgent } = await import('socks-proxy-agent');
    // Like Go, let the proxy resolve the name.
    return new SocksProxyAgent(proxy.href.replace(/^socks5:/, 'socks5h:'), options);
  }
  const trusting = { ...options, ...proxyTlsOptions(connection) };
  if (server.protocol === 'http:') {
    const { HttpProxyAgent } = await import('http-proxy-agent');
    return new HttpProxyAgent(proxy, trusting);
  }
  const { HttpsProxyAgent } = await import('https-proxy-agent');
  return new HttpsProxyAgent(proxy, trusting);
}

function idleIn(agent: http.Agent): Socket[] {
  const sockets = Object.values(agent.freeSockets).flatMap((list) => list ?? []);
  return sockets.filter((socket) => !socket.destroyed);
}

/**
 * A connection can die without a sign, and its siblings with it. Once a request has gone unanswered
 * for a while, those that were idle all that time are closed, so that a retry opens a new one.
 */
function doubtingIdle(agent: http.Agent): (request: http.ClientRequest) => void {
  const idleSinceMs = new WeakMap<Socket, number>();
  agent.on('free', (socket: Socket) => idleSinceMs.set(socket, systemClock.monotonicMs()));
  return (request) => {
    const sentMs = systemClock.monotonicMs();
    const cancel = systemClock.after(DOUBT_MS, () => {
      for (const socket of idleIn(agent)) {
        if ((idleSinceMs.get(socket) ?? 0) <= sentMs) socket.destroy();
      }
    });
    request.once('response', cancel).once('close', cancel);
  };
}

export async function openPool(connection: Connection, credentials: Credentials): Promise<Pool> {
  const { server } = connection;
  const secure = server.protocol === 'https:';
  const [calls, streams] = [await agentFor(connection), await agentFor(connection)];
  const agents = [calls, streams];
  const expectAnswer = doubtingIdle(calls);
  const base = {
    host: hostOf(server),
    port: portOf(server),
    ...(secure && tlsOptions(connection, credentials)),
  };
  return {
    request(options, isStream) {
      const agent = isStream ? streams : calls;
      const request = (secure ? https : http).request({ ...base, ...options, agent });
      if (!isStream) expectAnswer(request);
      return request;
    },
    hasIdle: (isStream) => idleIn(isStream ? streams : calls).length > 0,
    dropIdle: () => agents.flatMap(idleIn).forEach((socket) => socket.destroy()),
    close: () => agents.forEach((agent) => agent.destroy()),
  };
}
