import { dirname, join, relative } from 'node:path';
import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import ts from 'typescript-eslint';

/**
 * From the bottom up. A layer may import those before it, but none of its own row or after it. A
 * file belongs to the longest path that it begins with. test/unit/docs/imports.test.ts finds cycles.
 */
const SHARED = [
  ['package.json'],
  ['shared/product', 'shared/time/'],
  ['shared/text/', 'shared/output'],
  ['shared/kube/', 'shared/flags/'],
  ['shared/lease/', 'shared/lock/rules/', 'shared/heartbeat/rules/', 'shared/reaping/'],
  ['shared/store/'],
  ['shared/lock/'],
  ['shared/heartbeat/'],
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
    ['webhook/admission/review'],
    ['webhook/admission/decision'],
    ['webhook/'],
    ['webhook/cache/'],
    ['webhook/admission/', 'webhook/certs/', 'webhook/controllers/'],
    ['webhook/listeners'],
    ['webhook/main'],
  ],
].map((rows) => [...SHARED, ...rows]);
/** Rules do no I/O. They import only each other, and what PURE names. */
const RULES = /^shared\/(lease|reaping|\w+\/rules)\//;
const PURE = /^shared\/(text\/|time\/now\.js|kube\/objects\.js|product\.js)/;

function layerOf(path) {
  const layers = STACKS.flat(2).filter((layer) => path.startsWith(layer));
  return layers.sort((a, b) => b.length - a.length)[0];
}

function mayImport(file, target) {
  if (RULES.test(file)) return RULES.test(target) || PURE.test(target);
  const [from, to] = [layerOf(file), layerOf(target)];
  const rows = STACKS.find((stack) => stack.flat().includes(from)) ?? [];
  const below = rows.slice(
    0,
    rows.findIndex((row) => row.includes(from)),
  );
  return from !== undefined && (from === to || below.flat().includes(to));
}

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
    return {
      'ImportDeclaration, ImportExpression, ExportNamedDeclaration, ExportAllDeclaration': check,
    };
  },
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
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/switch-exhaustiveness-check': [
        'error',
        { considerDefaultExhaustiveForUnions: true },
      ],
      eqeqeq: 'error',
      'max-depth': ['error', 4],
      'max-lines': ['error', { max: 300, skipComments: true, skipBlankLines: true }],
      'max-lines-per-function': ['error', { max: 70, skipComments: true, skipBlankLines: true }],
    },
  },
  {
    files: ['{plugin,webhook,shared}/**/*.ts'],
    plugins: { local: { rules: { layers } } },
    rules: { 'local/layers': 'error' },
  },
  {
    files: ['shared/{lease,reaping,store,lock,heartbeat}/**', 'webhook/{cache,controllers}/**'],
    rules: {
      'no-restricted-syntax': [
        'error',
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
