// Reads a kubeconfig, or a file that it names. It may be a pipe or a device, with no size to ask for.

import { closeSync, openSync, readSync } from 'node:fs';
import { messageOf } from '../../text/error-text.js';
import { ConfigError } from './errors.js';

export const MIB = 1024 * 1024;
/** For a token, a key or certificates. A bundle of every public authority is a sixteenth of it. */
const MAX_CREDENTIAL_BYTES = 4 * MIB;
const CHUNK_BYTES = 64 * 1024;

export function readAtMost(path: string, maxBytes: number): Buffer {
  const descriptor = openSync(path, 'r');
  try {
    const chunk = Buffer.allocUnsafe(CHUNK_BYTES);
    const chunks: Buffer[] = [];
    for (let total = 0; total <= maxBytes;) {
      const bytes = readSync(descriptor, chunk);
      if (bytes === 0) return Buffer.concat(chunks);
      chunks.push(Buffer.from(chunk.subarray(0, bytes)));
      total += bytes;
    }
    throw new Error(`it is over the limit of ${maxBytes / MIB} MiB`);
  } finally {
    closeSync(descriptor);
  }
}

export function readCredentialFile(path: string): string {
  try {
    return readAtMost(path, MAX_CREDENTIAL_BYTES).toString();
  } catch (cause) {
    throw new ConfigError(`cannot read ${JSON.stringify(path)}: ${messageOf(cause)}`, { cause });
  }
}

/** A PEM text that a kubeconfig names as a file under `key`, or holds under `key-data`. */
export function fileOrData<Key extends string>(
  entry: Partial<Record<Key | `${Key}-data`, string>>,
  key: Key,
): string | undefined {
  const file = entry[key];
  const data = entry[`${key}-data`];
  if (file && data) throw new ConfigError(`${key} and ${key}-data are both set`);
  return file ? readCredentialFile(file) : data;
}
