// The waiters of one process share a thread. If a crowd of them read the queue at once, their tickets
// would be renewed late and look expired, which makes everyone read it again. So they take turns.

import type { Leases } from '../store/client.js';
import type { Clock } from '../time/clock.js';

const AT_ONCE = 8;

/** By lock: for each caller that is inside or waits, in order, what lets it in. */
type Lines = Map<string, Set<() => void>>;

/** By clock, since a simulation runs many processes in one, each with a clock of its own. */
const LINES = new WeakMap<Clock, Lines>();

/** Runs `action` once few enough earlier callers for this lock are still running theirs. */
export async function throughTurnstile<T>(
  { client, namespace }: Leases,
  lock: string,
  signal: AbortSignal,
  action: () => Promise<T>,
): Promise<T> {
  const lines: Lines = LINES.get(client.clock) ?? new Map<string, Set<() => void>>();
  const key = `${client.transport.connection.server.origin}/${namespace}/${lock}`;
  const line = lines.get(key) ?? new Set();
  LINES.set(client.clock, lines.set(key, line));
  let enter = (): void => undefined;
  const entered = new Promise<void>((resolve) => (enter = resolve));
  line.add(enter);
  signal.addEventListener('abort', enter);
  try {
    if (line.size > AT_ONCE && !signal.aborted) await entered;
    signal.throwIfAborted();
    return await action();
  } finally {
    signal.removeEventListener('abort', enter);
    line.delete(enter);
    if (line.size === 0) lines.delete(key);
    [...line][AT_ONCE - 1]?.();
  }
}
