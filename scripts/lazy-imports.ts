import type { Plugin } from 'esbuild';

const NAMESPACE = 'lazy';

/**
 * Makes packages whose default export is a function load at their first call. string-width
 * builds large Unicode tables as it loads, and only help and non-ASCII tables need it.
 */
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
      build.onLoad({ filter: /./, namespace: NAMESPACE }, ({ pluginData }) => {
        const { path, resolveDir } = pluginData as { path: string; resolveDir: string };
        const contents = `export default (...args) => require(${JSON.stringify(path)}).default(...args);`;
        return { contents, resolveDir };
      });
    },
  };
}
