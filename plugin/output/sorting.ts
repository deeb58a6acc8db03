// `--sort-by`, in the order of kubectl 1.34, except that a quantity such as 1Gi counts as text.

import type { Environment } from '../../shared/kube/config/connection.js';
import { quote } from '../../shared/text/input-error.js';
import { selectFields } from './templates.js';

const DECIMAL = /^[-+]?\d+(\.\d+)?$/;

function compare(a: string | undefined, b: string | undefined): number {
  if (a === undefined || b === undefined) return Number(a !== undefined) - Number(b !== undefined);
  if (DECIMAL.test(a) && DECIMAL.test(b)) return Number(a) - Number(b);
  return Number(a > b) - Number(a < b);
}

/** Items whose object lacks the field come first. */
export async function sortedBy<T>(
  path: string,
  items: readonly T[],
  objectOf: (item: T) => object,
  env: Environment,
): Promise<T[]> {
  const keys = (await selectFields([path], items.map(objectOf), env)).map(([values]) => {
    const value = values?.[0] ?? undefined;
    if (typeof value === 'object')
      throw new Error(`cannot sort by ${quote(path)}, which is neither text nor a number`);
    return typeof value === 'string' || value === undefined ? value : JSON.stringify(value);
  });
  if (keys.length > 0 && keys.every((key) => key === undefined))
    throw new Error(`cannot sort by ${quote(path)}: no object has that field`);
  return items
    .map((item, index) => ({ item, key: keys[index] }))
    .sort((a, b) => compare(a.key, b.key))
    .map(({ item }) => item);
}
