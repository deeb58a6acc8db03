import { createHash } from 'node:crypto';
import { MAX_LABEL_LENGTH } from '../text/names.js';

const DIGEST_LENGTH = 16;

export function digestOf(...parts: readonly (string | undefined)[]): string {
  return createHash('sha256').update(JSON.stringify(parts)).digest('hex').slice(0, DIGEST_LENGTH);
}

/** The Lease of lock `name` for one key. Its start is for people, and its digest tells keys apart. */
export function keyedName(name: string, key: string | undefined): string {
  if (key === undefined) return name;
  const readable = `${name}-${key}`
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '-')
    .slice(0, MAX_LABEL_LENGTH - DIGEST_LENGTH - 1)
    .replace(/-$/, '');
  return `${readable}-${digestOf(name, key)}`;
}
