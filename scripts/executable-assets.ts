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

async function bundleText(contents: string): Promise<string> {
  const stdin = { contents, resolveDir: projectPath() };
  return (await bundle('', { entryPoints: [], stdin })).code;
}

/** Only the Node that made a code cache can read it. */
export async function writeAssets(
  folder: string,
  nodePath: string,
): Promise<Record<string, string>> {
  const loaders = RARE.map((name) => `'${name}': () => require('${name}')`);
  const sources = {
    plugin: (await bundlePlugin({ external: RARE })).code,
    // On its own it starts sooner, and has less memory to copy when it starts CMD.
    watchdog: await bundleText("require('./plugin/process/watchdog.js').runWatchdog();"),
    rare: await bundleText(`module.exports = { ${loaders.join(', ')} };`),
  };
  const assets: Record<string, string> = {};
  const assetPath = (name: string): string => (assets[name] = join(folder, name));
  for (const [name, code] of Object.entries(sources)) {
    writeFileSync(assetPath(name), `(function (require, module) {${code}})`);
  }
  for (const name of ['plugin', 'watchdog']) {
    execFileSync(nodePath, ['-e', MAKE_CACHE, assetPath(name), assetPath(`${name}.cache`)], {
      env: { ...process.env, NODE_OPTIONS: '' },
    });
  }
  return assets;
}
