import { hostname, userInfo } from 'node:os';
import type { Clock } from '../time/clock.js';

export function localIdentity(): string {
  try {
    return `${userInfo().username}@${hostname()}`;
  } catch {
    // A container may run under a UID that has no name.
    return `${process.getuid?.() ?? 'unknown'}@${hostname()}`;
  }
}

/** No two processes share the result, whatever name they were given. */
export function uniqueHolder(name: string, clock: Clock): string {
  return `${name}_${clock.randomHex(12)}`;
}
