import { build, type BuildOptions, type Metafile } from 'esbuild';
import { projectPath } from './control-plane/project.js';
import { lazyImports } from './lazy-imports.js';

/** `list` needs none of these. The first two lay out help, and text that is not ASCII. */
const SLOW_TO_LOAD = ['cliui', 'string-width', 'node:child_process', 'node:os', 'node:sea'];

export interface Bundle {
  readonly code: string;
  readonly metafile: Metafile;
}

/** One CommonJS file, which is what a single executable can run. */
export async function bundle(entry: string, options: BuildOptions = {}): Promise<Bundle> {
  const { outputFiles, metafile } = await build({
    absWorkingDir: projectPath(),
    entryPoints: [entry],
    bundle: true,
    platform: 'node',
    target: 'node20.19',
    format: 'cjs',
    legalComments: 'none',
    logLevel: 'warning',
    // yargs looks around its own file for translations and a package.json. Outside node_modules,
    // it would search the user's current folder.
    define: { 'import.meta.url': '"file:///nonexistent/node_modules/yargs/lib/shims/esm.mjs"' },
    // An import() of a built-in module does not work inside a single executable.
    supported: { 'dynamic-import': false },
    ...options,
    write: false,
    metafile: true,
  });
  return { code: outputFiles.map((file) => file.text).join(''), metafile };
}

export function bundlePlugin({ plugins = [], external }: BuildOptions = {}): Promise<Bundle> {
  return bundle('plugin/main.ts', {
    minifyWhitespace: true,
    minifySyntax: true,
    external,
    plugins: [...plugins, lazyImports(SLOW_TO_LOAD)],
  });
}
