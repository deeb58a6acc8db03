import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import ts from 'typescript-eslint';

const folder = (name) => ({
  regex: `(^|/)${name}/`,
  message: `This layer may not import ${name}/: see docs/architecture.md.`,
});
const clientNode = {
  regex: '^@kubernetes/client-node',
  message: 'The client library stays behind shared/kube/.',
};
const packages = { regex: '^[^.]', message: 'shared/lease/ is pure: it imports only itself.' };
const layer = (name, ...patterns) => ({
  files: [`${name}/**`],
  rules: {
    'no-restricted-imports': [
      'error',
      { patterns: [...patterns, folder('test'), folder('scripts')] },
    ],
  },
});
const programs = [folder('plugin'), folder('webhook')];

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
  layer('plugin', folder('webhook'), clientNode),
  layer('webhook', folder('plugin'), clientNode),
  layer('shared', ...programs, clientNode),
  layer('shared/coordination', ...programs, folder('library'), clientNode),
  layer('shared/kube', ...programs, folder('library'), folder('coordination')),
  layer('shared/lease', packages, { regex: '^\\.\\./', message: packages.message }),
  {
    files: ['shared/lease/**'],
    rules: {
      'no-restricted-globals': ['error', 'process', 'performance', 'setTimeout', 'fetch'],
      'no-restricted-properties': ['error', { object: 'Date', property: 'now' }],
    },
  },
);
