// `-o custom-columns`, as kubectl prints them.

import type { Environment } from '../../shared/kube/config/connection.js';
import { InputError, quote } from '../../shared/text/input-error.js';
import { fieldPath, selectFields } from './templates.js';

export interface Column {
  readonly header: string;
  readonly path: string;
}

/** `HEADER:PATH,HEADER:PATH` */
export function parseColumns(text: string): Column[] {
  return text.split(',').map((part) => {
    const colon = part.indexOf(':');
    if (colon < 0) throw new InputError(`invalid column ${quote(part)}: write it as HEADER:PATH`);
    return { header: part.slice(0, colon), path: fieldPath(part.slice(colon + 1)) };
  });
}

/** A line of headers, and a line of paths. */
export function parseColumnsFile(text: string): Column[] {
  const [headers = [], paths = []] = text.split('\n').map((line) => line.match(/\S+/g) ?? []);
  if (headers.length === 0 || headers.length !== paths.length)
    throw new InputError('a file of columns needs a line of headers, then a path for each');
  return headers.map((header, index) => ({ header, path: fieldPath(paths[index] ?? '') }));
}

/** As Go prints a value. */
function cellText(value: unknown): string {
  if (typeof value === 'string') return value;
  if (value === null) return '<nil>';
  if (Array.isArray(value)) return `[${value.map(cellText).join(' ')}]`;
  if (typeof value !== 'object') return JSON.stringify(value);
  const entries = Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1));
  return `map[${entries.map(([key, item]) => `${key}:${cellText(item)}`).join(' ')}]`;
}

export async function columnRows(
  columns: readonly Column[],
  objects: readonly object[],
  env: Environment,
): Promise<string[][]> {
  const paths = columns.map(({ path }) => path);
  return (await selectFields(paths, objects, env)).map((row) =>
    row.map((values) => (values.length > 0 ? values.map(cellText).join(',') : '<none>')),
  );
}
