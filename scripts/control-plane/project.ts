import { fileURLToPath } from 'node:url';

/** The absolute path of a file in this checkout. */
export function projectPath(relative = '.'): string {
  return fileURLToPath(new URL(`../../${relative}`, import.meta.url));
}
