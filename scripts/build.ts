// Bundles the programs: `tsx scripts/build.ts [plugin|webhook|library]...`, by default all.

import { mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Metafile } from 'esbuild';
import ts from 'typescript';
import { bundle, bundlePlugin, type Bundle } from './bundle.js';
import { projectPath } from './control-plane/project.js';
import { bundledPackages, noticesFor, sbomFor } from './notices.js';

const DIST = projectPath('dist');
const PUBLIC_MODULES = [
  'library/index',
  'library/types',
  'library/lock',
  'library/heartbeat',
  'kube/errors',
  'kube/config/errors',
  'kube/http/errors',
  'store/errors',
  'text/error-text',
  'text/input-error',
];
const SHEBANG = '#!/usr/bin/env node\n';

/** A program that is running, or starting, never sees half a file. */
function replaceFile(name: string, contents: string, mode: number): void {
  const draft = join(DIST, `${name}.${process.pid}`);
  writeFileSync(draft, contents, { mode });
  renameSync(draft, join(DIST, name));
}

async function emit(name: string, pending: Promise<Bundle>): Promise<Metafile> {
  const { code, metafile } = await pending;
  const isProgram = name !== 'library.cjs';
  replaceFile(name, isProgram ? SHEBANG + code : code, isProgram ? 0o755 : 0o644);
  return metafile;
}

function flattened(path: string): string {
  return path.replace('library/', '').replaceAll('/', '-');
}

/** The library's own declarations, which refer to nothing outside their folder. */
function emitTypes(): void {
  mkdirSync(join(DIST, 'types'), { recursive: true });
  for (const path of PUBLIC_MODULES) {
    const name = flattened(path);
    const source = readFileSync(projectPath(`shared/${path}.ts`), 'utf8');
    const { outputText } = ts.transpileDeclaration(source, {
      fileName: `${name}.ts`,
      compilerOptions: { stripInternal: true },
    });
    const flat = outputText.replace(
      /(?<=')\.\.?\/[\w./-]+/g,
      (other) => `./${flattened(join(dirname(path), other))}`,
    );
    replaceFile(`types/${name}.d.ts`, flat, 0o644);
  }
  // The bundle is CommonJS, and its types must say the same.
  replaceFile('types/package.json', '{ "type": "commonjs" }\n', 0o644);
}

const TARGETS: Readonly<Record<string, () => Promise<Metafile>>> = {
  plugin: () => emit('kubectl-lease.cjs', bundlePlugin()),
  webhook: () => emit('webhook.cjs', bundle('webhook/program/main.ts')),
  library: () => {
    emitTypes();
    return emit('library.cjs', bundle('shared/library/index.ts'));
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
if (chosen.length === 0) {
  const packages = bundledPackages(projectPath(), metafiles);
  replaceFile('THIRD-PARTY-NOTICES.txt', noticesFor(packages), 0o644);
  replaceFile('sbom.cdx.json', sbomFor(packages), 0o644);
}
