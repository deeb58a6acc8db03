import { once } from 'node:events';
import { createSecureServer, type Http2ServerRequest, type Http2ServerResponse } from 'node:http2';
import { Agent, request } from 'node:https';
import type { AddressInfo, Socket } from 'node:net';
import { buffer } from 'node:stream/consumers';
import type { Cluster } from '../../../scripts/control-plane/cluster.js';
import { afterTest, namespace } from '../../support/index.js';

/**
 * An HTTP/2 proxy that passes each request on when `admit` says, even if its sender has given up.
 * It counts the requests, and the renewals that the API server stores.
 */
export async function startGate(cluster: Cluster, admit: (pass: () => void) => void) {
  const agent = new Agent({ keepAlive: true, ca: cluster.read('ca.crt') });
  const counts = { requests: 0, renewals: 0 };

  async function serve(incoming: Http2ServerRequest, response: Http2ServerResponse) {
    const { method, url } = incoming;
    const headers = Object.fromEntries(
      Object.entries(incoming.headers).filter(([name]) => !name.startsWith(':')),
    );
    const body = await buffer(incoming);
    counts.requests++;
    await new Promise<void>(admit);
    const onward = request(cluster.server + url, { method, headers, agent }).end(body);
    const [reply] = await once(onward, 'response');
    reply.on('error', () => response.destroy());
    if (method === 'PUT' && reply.statusCode === 200) counts.renewals++;
    if (response.stream.destroyed) return void reply.destroy();
    for (const name of ['connection', 'keep-alive', 'transfer-encoding'])
      delete reply.headers[name];
    reply.pipe(response.writeHead(reply.statusCode, reply.headers));
  }

  const identity = { cert: cluster.read('serving.crt'), key: cluster.read('serving.key') };
  const server = createSecureServer(identity, (incoming, response) => {
    serve(incoming, response).catch(() => response.destroy());
  });
  const sockets: Socket[] = [];
  server.on('connection', (socket: Socket) => sockets.push(socket));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
    agent.destroy();
  });
  const url = `https://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const kubeconfig = cluster.writeKubeconfig({
    user: 'alice',
    namespace: namespace(),
    server: url,
  });
  return { kubeconfig, counts };
}
