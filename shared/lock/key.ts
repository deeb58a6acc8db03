import { keyOf } from '../kube/objects.js';
import { KEY_OF_LABEL } from '../lease/labels.js';
import type { Lease } from '../lease/lease.js';
import { Refusal } from '../store/errors.js';
import { shortSha256 } from '../text/digest.js';
import { MAX_LABEL_LENGTH } from '../text/names.js';
import { keyTextOf } from './rules/hold.js';

const DIGEST_LENGTH = 16;
const KEYED_NAME = new RegExp(`^(.+)-[0-9a-f]{${DIGEST_LENGTH}}$`);

/** What a key's Lease was named after. */
export interface KeyOrigin {
  readonly parent: string;
  readonly key: string;
}

export function digestOf(...parts: readonly (string | undefined)[]): string {
  return shortSha256(JSON.stringify(parts), DIGEST_LENGTH);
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

/**
 * Undefined unless this is the Lease of a key. The digest proves a guess. A Lease that does not exist
 * yet, or that an earlier version wrote, has no label, so the guesses also come from its name.
 */
export function keyOriginOf(lease: Lease): KeyOrigin | undefined {
  const { name, labels } = lease.metadata;
  const readable = name.length <= MAX_LABEL_LENGTH && KEYED_NAME.exec(name)?.[1];
  if (!readable) return undefined;
  const stored = keyTextOf(lease);
  const words = readable.split('-');
  const guesses = words.map((_, index) => ({
    parent: words.slice(0, index + 1).join('-'),
    key: stored ?? words.slice(index + 1).join('-'),
  }));
  const labelled = { parent: labels?.[KEY_OF_LABEL] ?? '', key: stored ?? '' };
  const origin = [labelled, ...guesses].find(({ parent, key }) => keyedName(parent, key) === name);
  if (origin || stored === undefined) return origin;
  throw new Refusal(
    `lease ${keyOf(lease)} is one key of another lock, which may be frozen: name that lock, and give the key`,
  );
}
