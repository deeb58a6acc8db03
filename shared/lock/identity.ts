import { randomBytes } from 'node:crypto';
import { hostname, userInfo } from 'node:os';

export function localIdentity(): string {
  try {
    return `${userInfo().username}@${hostname()}`;
  } catch {
    // A container may run under a UID that has no name.
    return `${process.getuid?.() ?? 'unknown'}@${hostname()}`;
  }
}

/** No two processes share the result, whatever name they were given. */
export function uniqueHolder(name: string): string {
  return `${name}_${randomBytes(6).toString('hex')}`;
}
