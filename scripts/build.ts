// Bundles the programs: `tsx scripts/build.ts [plugin|webhook|library]...`, by default all.

import { mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build, type BuildOptions, type Metafile } from 'esbuild';
import ts from 'typescript';
import { lazyImports } from './lazy-imports.js';
import { noticesFor } from './notices.js';

const ROOT = fileURLToPath(new URL('..', import.meta.url));
const DIST = join(ROOT, 'dist');
const PUBLIC_MODULES = ['index', 'types', 'lock', 'heartbeat'];
const SHEBANG = '#!/usr/bin/env node\n';

/** A program that is running, or starting, never sees half a file. */
function replaceFile(name: string, contents: string, mode: number): void {
  const draft = join(DIST, `${name}.${process.pid}`);
  writeFileSync(draft, contents, { mode });
  renameSync(draft, join(DIST, name));
}

async function bundle(
  entry: string,
  name: string,
  options: BuildOptions & { readonly shebang?: boolean },
): Promise<Metafile> {
  const { shebang, ...rest } = options;
  const { outputFiles, metafile } = await build({
    absWorkingDir: ROOT,
    entryPoints: [entry],
    bundle: true,
    platform: 'node',
    target: 'node20.19',
    format: 'cjs',
    legalComments: 'none',
    logLevel: 'warning',
    // yargs asks where it is, to find translations that we don't use.
    define: { 'import.meta.url': '"file:///kubectl-lease.cjs"' },
    // An import() of a built-in module does not work inside a single executable.
    supported: { 'dynamic-import': false },
    ...rest,
    write: false,
    metafile: true,
  });
  const code = outputFiles.map((file) => file.text).join('');
  replaceFile(name, shebang ? SHEBANG + code : code, shebang ? 0o755 : 0o644);
  return metafile;
}

/** The library's own declarations, which refer to nothing outside their folder. */
function emitTypes(): void {
  const folder = join(ROOT, 'shared/library');
  mkdirSync(join(DIST, 'types'), { recursive: true });
  for (const name of PUBLIC_MODULES) {
    const source = readFileSync(join(folder, `${name}.ts`), 'utf8');
    const { outputText } = ts.transpileDeclaration(source, { fileName: `${name}.ts` });
    replaceFile(`types/${name}.d.ts`, outputText, 0o644);
  }
  // The bundle is CommonJS, and its types must say the same.
  replaceFile('types/package.json', '{ "type": "commonjs" }\n', 0o644);
}

const TARGETS: Readonly<Record<string, () => Promise<Metafile>>> = {
  plugin: () =>
    bundle('plugin/main.ts', 'kubectl-lease.cjs', {
      shebang: true,
      minifyWhitespace: true,
      minifySyntax: true,
      plugins: [lazyImports(['cliui', 'string-width'])],
    }),
  webhook: () => bundle('webhook/main.ts', 'webhook.cjs', { shebang: true }),
  library: () => {
    emitTypes();
    return bundle('shared/library/index.ts', 'library.cjs', {});
  },
};

const chosen = process.argv.slice(2);
mkdirSync(DIST, { recursive: true });
const metafiles = await Promise.all(
  (chosen.length > 0 ? chosen : Object.keys(TARGETS)).map((name) => {
    const target = TARGETS[name];
    if (!target)
      throw new Error(`no target is named ${name}: try ${Object.keys(TARGETS).join(', ')}`);
    return target();
  }),
);
if (chosen.length === 0) replaceFile('THIRD-PARTY-NOTICES.txt', noticesFor(ROOT, metafiles), 0o644);
