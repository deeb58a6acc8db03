// What the bundles contain of other people's packages.

import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Metafile } from 'esbuild';
import { PRODUCT, VERSION } from '../shared/product.js';

interface PackageJson {
  readonly name: string;
  readonly version: string;
  readonly license?: string;
}

interface Bundled extends PackageJson {
  readonly folder: string;
}

export function bundledPackages(root: string, metafiles: readonly Metafile[]): Bundled[] {
  const folders = metafiles
    .flatMap((metafile) => Object.keys(metafile.inputs))
    .flatMap((path) => /^[^:]*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []);
  return [...new Set(folders)].map((folder) => ({
    ...(JSON.parse(readFileSync(join(root, folder, 'package.json'), 'utf8')) as PackageJson),
    folder: join(root, folder),
  }));
}

/** Their licences, which must travel with the bundles. */
export function noticesFor(packages: readonly Bundled[]): string {
  const notices = packages.map(({ name, version, license = 'see below', folder }) => {
    const texts = readdirSync(folder)
      .filter((file) => /^(licen[cs]e|notice)/i.test(file))
      .map((file) => readFileSync(join(folder, file), 'utf8'));
    return [`${name} ${version} (${license})`, ...texts].join('\n\n');
  });
  return [...new Set(notices)].sort().join(`\n${'-'.repeat(80)}\n`);
}

/** A CycloneDX bill of materials. An image scanner cannot tell which packages are in a bundle. */
export function sbomFor(packages: readonly Bundled[]): string {
  const byUrl = new Map(
    packages.map(({ name, version }) => {
      const purl = `pkg:npm/${name.replace('@', '%40')}@${version}`;
      return [purl, { type: 'library', name, version, purl }];
    }),
  );
  const bill = {
    bomFormat: 'CycloneDX',
    specVersion: '1.5',
    version: 1,
    metadata: { component: { type: 'application', name: PRODUCT, version: VERSION } },
    components: [...byUrl.keys()].sort().map((purl) => byUrl.get(purl)),
  };
  return `${JSON.stringify(bill, undefined, 2)}\n`;
}
