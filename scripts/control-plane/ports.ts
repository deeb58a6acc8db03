import { randomInt } from 'node:crypto';
import { createServer } from 'node:net';

export const LOOPBACK = '127.0.0.1';

export function canBind(host: string, port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const server = createServer().on('error', () => resolve(false));
    server.listen(port, host, () => server.close(() => resolve(true)));
  });
}

const handedOut = new Set<number>();

/**
 * A port below the range that the kernel gives to outgoing connections, so that it is still free
 * when a stopped server comes back.
 */
export async function freePort(): Promise<number> {
  for (let attempt = 0; attempt < 100; attempt++) {
    const port = randomInt(11_000, 32_000);
    if (handedOut.has(port)) continue;
    handedOut.add(port);
    if (await canBind(LOOPBACK, port)) return port;
  }
  throw new Error(`found no free port on ${LOOPBACK}`);
}
