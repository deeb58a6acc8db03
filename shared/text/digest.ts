import { createHash } from 'node:crypto';

const MAX_KEPT_LENGTH = 256;

/** A short stand-in for text that is only compared. It is FNV-1a, so it resists no attacker. */
export function digest(text: string): string {
  if (text.length <= MAX_KEPT_LENGTH) return text;
  let hash = 0x811c9dc5;
  for (let index = 0; index < text.length; index++)
    hash = Math.imul(hash ^ text.charCodeAt(index), 0x01000193);
  return `${text.length}#${hash >>> 0}`;
}

/** The 64-bit FNV-1a hash of the text's UTF-8. */
export function hash64(text: string): bigint {
  let hash = 0xcbf29ce484222325n;
  for (const byte of new TextEncoder().encode(text))
    hash = BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n);
  return hash;
}

/** The first `length` hex digits of the text's SHA-256. Stored names end in these. */
export function shortSha256(text: string, length: number): string {
  return createHash('sha256').update(text).digest('hex').slice(0, length);
}
