import { createHash } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';

export function sha256Of(path: string): string {
  return createHash('sha256').update(readFileSync(path)).digest('hex');
}

/** In the form that `sha256sum --check` reads. */
export function writeChecksums(directory: string, files: readonly string[]): string {
  const path = join(directory, 'SHA256SUMS');
  writeFileSync(path, files.map((file) => `${sha256Of(file)}  ${basename(file)}\n`).join(''));
  return path;
}
