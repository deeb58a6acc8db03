import type { Plugin } from 'esbuild';

const NAMESPACE = 'lazy';

async function standIn(path: string): Promise<string> {
  const load = `require(${JSON.stringify(path)})`;
  if (!path.startsWith('node:')) return `export default (...args) => ${load}.default(...args);`;
  const names = Object.keys((await import(path)) as object);
  return `module.exports = { ${names.map((name) => `get ${name}() { return ${load}.${name}; }`).join()} };`;
}

/** Makes modules load at first use: Node's own, and packages whose default export is a function. */
export function lazyImports(packages: readonly string[]): Plugin {
  return {
    name: 'lazy-imports',
    setup(build) {
      const filter = new RegExp(`^(${packages.join('|')})$`);
      build.onResolve({ filter }, ({ path, namespace, resolveDir }) =>
        namespace === NAMESPACE
          ? undefined
          : {
              path: `${path} from ${resolveDir.split('node_modules').slice(1).join('')}`,
              namespace: NAMESPACE,
              pluginData: { path, resolveDir },
            },
      );
      build.onLoad({ filter: /./, namespace: NAMESPACE }, async ({ pluginData }) => {
        const { path, resolveDir } = pluginData as { path: string; resolveDir: string };
        return { contents: await standIn(path), resolveDir };
      });
    },
  };
}
