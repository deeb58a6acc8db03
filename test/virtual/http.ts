import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { ApiError } from '../../shared/kube/errors.js';
import type { ModelApiServer } from './api-server.js';

/** Serves the model on loopback, in real time, so that a built program can use it. */
export async function serveModel(model: ModelApiServer) {
  const server = createServer(async (incoming, response) => {
    const { pathname: path, searchParams } = new URL(incoming.url!, 'http://model');
    const query = Object.fromEntries(searchParams);
    const body = await text(incoming).catch(() => '');
    const request = { method: incoming.method, path, query, body: JSON.parse(body || '{}') };
    if (query.watch) {
      response.flushHeaders();
      const unwatch = model.watch(request, (line) => response.write(line));
      const timer = setTimeout(() => (unwatch(), response.end()), 1000 * +query.timeoutSeconds);
      return void response.on('close', () => (unwatch(), clearTimeout(timer)));
    }
    try {
      response.end(JSON.stringify(model.handle(request)));
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      const { status, message, kind } = error;
      response.writeHead(status).end(JSON.stringify({ message, details: { kind } }));
    }
  });
  server.keepAliveTimeout = 0;
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { server, url: `http://127.0.0.1:${(server.address() as { port: number }).port}` };
}
