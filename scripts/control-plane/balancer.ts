import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { LOOPBACK } from './ports.js';

/**
 * A TCP balancer that gives each new connection to the next server in turn, and passes over one
 * that refuses it. It has no health checks, as a real one has none that are instant: a server that
 * hangs, or is still starting, gets its share.
 */
export class Balancer {
  /** While set, every new connection goes to the server of this index. */
  only: number | undefined;
  readonly #clients = new Set<Socket>();
  readonly #server = createServer({ noDelay: true }, (client) => this.#accept(client));
  #turn = 0;

  constructor(private readonly ports: readonly number[]) {}

  async listen(port: number): Promise<void> {
    await once(this.#server.listen(port, LOOPBACK), 'listening');
  }

  close(): void {
    this.#server.close();
    for (const client of this.#clients) client.destroy();
  }

  #accept(client: Socket): void {
    this.#clients.add(client);
    client.on('error', () => undefined).on('close', () => this.#clients.delete(client));
    const first = this.only ?? this.#turn++ % this.ports.length;
    this.#forward(client, [...this.ports.slice(first), ...this.ports.slice(0, first)]);
  }

  #forward(client: Socket, [port, ...others]: readonly number[]): void {
    if (port === undefined || client.destroyed) return void client.destroy();
    const server = connect({ port, host: LOOPBACK, noDelay: true });
    let onError = (): void => this.#forward(client, others);
    server.on('error', () => onError());
    client.on('close', () => server.destroy());
    server.on('connect', () => {
      onError = () => void client.destroy();
      client.pipe(server).pipe(client);
    });
  }
}
