// Node puts U+FFFD in place of each byte of an argument or a variable that is not UTF-8, and cannot
// hand such bytes to a child. We refuse them, rather than store or pass on something else.

import { isUtf8 } from 'node:buffer';
import { readFileSync } from 'node:fs';
import type { Environment } from '../../shared/kube/config/connection.js';
import { InputError, quote } from '../../shared/text/input-error.js';

const REPLACEMENT = '\ufffd';

/** Only Linux shows the bytes. Elsewhere a real U+FFFD cannot be told from a replaced byte. */
function mangled(file: 'cmdline' | 'environ', decoded: () => readonly string[]): string[] {
  const path = `/proc/self/${file}`;
  try {
    if (!readFileSync(path, 'utf8').includes(REPLACEMENT)) return [];
    const entries = readFileSync(path, 'latin1').split('\0');
    const raw = entries.map((entry) => Buffer.from(entry, 'latin1'));
    return raw.filter((bytes) => !isUtf8(bytes)).map(String);
  } catch {
    return decoded().filter((entry) => entry.includes(REPLACEMENT));
  }
}

export function checkArguments(args: readonly string[]): void {
  const word = mangled('cmdline', () => args).find((entry) => args.includes(entry));
  if (word !== undefined)
    throw new InputError(`${quote(word)} is not UTF-8, and cannot be passed on unchanged`);
}

/** Checks those whose names begin with `prefix`. The message leaves out the value, which may be secret. */
export function checkVariables(env: Environment, prefix = ''): void {
  const entries = (): string[] => Object.entries(env).map((pair) => pair.join('='));
  const entry = mangled('environ', entries).find((text) => text.startsWith(prefix));
  if (entry === undefined) return;
  throw new InputError(
    `the variable ${quote(entry.replace(/=.*/s, ''))} is not UTF-8, and cannot be passed on unchanged: convert it or unset it`,
  );
}
