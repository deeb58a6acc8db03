// What the single executable carries for plugin/packaged.ts to load.

import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { bundle, bundlePlugin } from './bundle.js';
import { projectPath } from './control-plane/project.js';

/** These, which few runs need, stay out of the code cache that every run reads. */
const RARE = ['cliui', 'string-width', 'socks', '@kubernetes/client-node/dist/oidc_auth.js'];

/** Compiles every function at once, and puts the flag back, since a cache records V8's flags. */
const MAKE_CACHE = `
  v8.setFlagsFromString('--no-lazy');
  const script = new vm.Script(fs.readFileSync(process.argv[1], 'utf8'));
  v8.setFlagsFromString('--lazy');
  fs.writeFileSync(process.argv[2], script.createCachedData());`;

async function bundleRare(): Promise<string> {
  const loaders = RARE.map((name) => `'${name}': () => require('${name}')`);
  const stdin = {
    contents: `module.exports = { ${loaders.join(', ')} };`,
    resolveDir: projectPath(),
  };
  return (await bundle('', { entryPoints: [], stdin })).code;
}

/** Only the Node that made a code cache can read it. */
export async function writeAssets(
  folder: string,
  nodePath: string,
): Promise<Record<string, string>> {
  const assets = {
    plugin: join(folder, 'plugin'),
    rare: join(folder, 'rare'),
    cache: join(folder, 'cache'),
  };
  const wrapped = (code: string): string => `(function (require, module) {${code}})`;
  writeFileSync(assets.plugin, wrapped((await bundlePlugin({ external: RARE })).code));
  writeFileSync(assets.rare, wrapped(await bundleRare()));
  execFileSync(nodePath, ['-e', MAKE_CACHE, assets.plugin, assets.cache], {
    env: { ...process.env, NODE_OPTIONS: '' },
  });
  return assets;
}
