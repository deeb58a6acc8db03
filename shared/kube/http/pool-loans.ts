// Transports that would open the very same connections share them. After an outage, a process with
// hundreds of locks and heartbeats then needs a few handshakes to renew them all, not one for each.

import type { Connection, Credentials } from '../config/connection.js';
import { openPool, type Pool } from './pool.js';

export interface PoolLoan {
  readonly pool: Promise<Pool>;
  /** Whether the pool presents this client certificate. Tokens go with each request. */
  fits(credentials: Credentials): boolean;
  /** Call it once. `ifLast` gets the pool if nobody else has it. */
  end(ifLast: (pool: Pool) => void): void;
}

const lent = new Map<string, { readonly pool: Promise<Pool>; borrowers: number }>();

export function borrowPool(connection: Connection, credentials: Credentials): PoolLoan {
  const { server, proxy, ca, insecure, serverName } = connection;
  const { cert, key } = credentials;
  // All that `openPool` reads: nobody gets a connection that was trusted on other terms.
  const terms = JSON.stringify([server.origin, proxy?.href, ca, insecure, serverName, cert, key]);
  const entry = lent.get(terms) ?? { pool: openPool(connection, credentials), borrowers: 0 };
  lent.set(terms, entry);
  entry.borrowers++;
  return {
    pool: entry.pool,
    fits: (other) => other.cert === cert && other.key === key,
    end(ifLast) {
      if (--entry.borrowers > 0) return;
      lent.delete(terms);
      // The requests that waited for a pool that would not open have reported that.
      entry.pool.then(ifLast, () => undefined);
    },
  };
}
