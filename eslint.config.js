import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import ts from 'typescript-eslint';

/**
 * From the bottom up. A layer may import those before it, but none of its own row or after it. A
 * file belongs to the longest path that it begins with. `folderCycles` finds cycles within a layer.
 */
const SHARED = [
  ['package.json', 'shared/math/'],
  ['shared/product', 'shared/time/'],
  ['shared/text/', 'shared/output'],
  ['shared/kube/', 'shared/flags/'],
  [
    ...['shared/lease/', 'shared/lock/rules/', 'shared/heartbeat/rules/', 'shared/reaping/'],
    ...['', 'pod/', 'owner/', 'namespace/'].map((kind) => `shared/subjects/${kind}rules/`),
  ],
  ['shared/store/'],
  ['shared/lock/', 'shared/heartbeat/'],
  ['shared/subjects/'],
];
const STACKS = [
  [['shared/library/']],
  [
    ['plugin/output/'],
    ['plugin/cli/'],
    ['plugin/process/', 'plugin/reaping/'],
    ['plugin/commands/'],
    ['plugin/'],
  ],
  [
    ['webhook/'],
    ['webhook/cache/'],
    ['webhook/admission/', 'webhook/certs/', 'webhook/controllers/'],
    ['webhook/program/'],
  ],
].map((rows) => [...SHARED, ...rows]);
/** Rules do no I/O. They import only each other, and what PURE names. */
const RULES = /^shared\/(lease|reaping|[\w/]+\/rules)\//;
const PURE = /^shared\/(text\/|time\/now\.js|kube\/objects\.js|product\.js|math\/)/;

function layerOf(path) {
  const layers = STACKS.flat(2).filter((layer) => path.startsWith(layer));
  return layers.sort((a, b) => b.length - a.length)[0];
}

function mayImport(file, target) {
  if (RULES.test(file)) return RULES.test(target) || PURE.test(target);
  const from = layerOf(file);
  const to = layerOf(target);
  const rows = STACKS.find((stack) => stack.flat().includes(from)) ?? [];
  const below = rows.slice(
    0,
    rows.findIndex((row) => row.includes(from)),
  );
  return from !== undefined && (from === to || below.flat().includes(to));
}

const IMPORTS = 'ImportDeclaration, ImportExpression, ExportNamedDeclaration, ExportAllDeclaration';

const layers = {
  create(context) {
    const file = relative(import.meta.dirname, context.filename);
    const check = ({ source, importKind }) => {
      if (typeof source?.value !== 'string') return;
      const name = source.value;
      const isAllowed = name.startsWith('.')
        ? mayImport(file, join(dirname(file), name))
        : name.startsWith('@kubernetes/client-node')
          ? importKind === 'type' || file.startsWith('shared/kube/')
          : !RULES.test(file);
      const message = `This layer may not import ${name}: see docs/architecture.md.`;
      if (!isAllowed) context.report({ node: source, message });
    };
    return { [IMPORTS]: check };
  },
};

/** For each folder of the source, the folders that its own files import, if only for a type. */
function readFolderImports() {
  const imports = new Map();
  for (const root of ['plugin', 'webhook', 'shared', 'scripts']) {
    const names = readdirSync(join(import.meta.dirname, root), { recursive: true });
    for (const name of names.filter((each) => each.endsWith('.ts'))) {
      const folder = dirname(join(root, name));
      const text = readFileSync(join(import.meta.dirname, root, name), 'utf8');
      const targets = imports.get(folder) ?? new Set();
      for (const [, path] of text.matchAll(/(?:from |import[ (])'(\.[^']*)'/g))
        targets.add(dirname(join(folder, path)));
      imports.set(folder, targets);
    }
  }
  return imports;
}

const FOLDER_IMPORTS = readFolderImports();

/** The shortest chain of imports that leads from one folder to another, if there is any. */
function chainBetween(from, to) {
  const chains = new Map([[from, [from]]]);
  for (const [folder, chain] of chains) {
    for (const next of FOLDER_IMPORTS.get(folder) ?? [])
      if (!chains.has(next)) chains.set(next, [...chain, next]);
  }
  return chains.get(to);
}

const folderCycles = {
  create(context) {
    const folder = dirname(relative(import.meta.dirname, context.filename));
    const check = ({ source }) => {
      if (typeof source?.value !== 'string' || !source.value.startsWith('.')) return;
      const target = dirname(join(folder, source.value));
      const back = target !== folder && chainBetween(target, folder);
      if (!back) return;
      const message = `These folders import each other: ${[folder, ...back].join(' > ')}.`;
      context.report({ node: source, message });
    };
    return { [IMPORTS]: check };
  },
};

const PACKED = {
  selector:
    'VariableDeclarator[id.type="ArrayPattern"] > ArrayExpression.init:not(:has(> SpreadElement))',
  message: 'Write one declaration for each name.',
};

const message = 'Take time and randomness from the Clock that is passed in.';

export default defineConfig(
  { ignores: ['dist/'] },
  js.configs.recommended,
  { files: ['test/**/*.ts'], extends: [ts.configs.recommended] },
  {
    files: ['{plugin,webhook,shared,scripts}/**/*.ts'],
    extends: [ts.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    plugins: { local: { rules: { layers, 'folder-cycles': folderCycles } } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/switch-exhaustiveness-check': [
        'error',
        { considerDefaultExhaustiveForUnions: true },
      ],
      complexity: ['error', 20],
      eqeqeq: 'error',
      'local/folder-cycles': 'error',
      'max-depth': ['error', 4],
      'max-lines': ['error', { max: 300, skipComments: true, skipBlankLines: true }],
      'max-lines-per-function': ['error', { max: 70, skipComments: true, skipBlankLines: true }],
      'no-restricted-syntax': ['error', PACKED],
    },
  },
  {
    files: ['{plugin,webhook,shared}/**/*.ts'],
    rules: { 'local/layers': 'error' },
  },
  {
    files: ['shared/{lease,reaping,store,lock,heartbeat}/**', 'webhook/{cache,controllers}/**'],
    rules: {
      'no-restricted-syntax': [
        'error',
        PACKED,
        ...[
          'Identifier[name=/^(systemClock|setTimeout|setInterval|performance)$/]',
          'MemberExpression[object.name="Date"][property.name="now"]',
          'MemberExpression[object.name="Math"][property.name="random"]',
          'MemberExpression[object.name="AbortSignal"][property.name="timeout"]',
          'NewExpression[callee.name="Date"][arguments.length=0]',
        ].map((selector) => ({ selector, message })),
      ],
    },
  },
  {
    files: ['shared/{lease,reaping,*/rules}/**'],
    rules: { 'no-restricted-globals': ['error', 'process', 'fetch'] },
  },
);
