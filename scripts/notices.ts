import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Metafile } from 'esbuild';

interface PackageJson {
  readonly name: string;
  readonly version: string;
  readonly license?: string;
}

/** The licences of the packages that the bundles contain, which must travel with them. */
export function noticesFor(root: string, metafiles: readonly Metafile[]): string {
  const folders = metafiles
    .flatMap((metafile) => Object.keys(metafile.inputs))
    .flatMap((path) => /^[^:]*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []);
  const notices = [...new Set(folders)].map((folder) => {
    const read = (file: string): string => readFileSync(join(root, folder, file), 'utf8');
    const {
      name,
      version,
      license = 'see below',
    } = JSON.parse(read('package.json')) as PackageJson;
    const files = readdirSync(join(root, folder)).filter((file) =>
      /^(licen[cs]e|notice)/i.test(file),
    );
    return [`${name} ${version} (${license})`, ...files.map(read)].join('\n\n');
  });
  return [...new Set(notices)].sort().join(`\n${'-'.repeat(80)}\n`);
}
