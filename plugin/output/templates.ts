// JSONPath and Go templates. kubectl evaluates them, so they mean just what they mean there.
// `patch --local` is the one command of kubectl that prints any object without asking a server.

import { execFile } from 'node:child_process';
import { devNull } from 'node:os';
import type { Environment } from '../../shared/kube/config/connection.js';
import { InputError, quote } from '../../shared/text/input-error.js';
import { escapeText } from '../../shared/text/escape.js';

/** kubectl would split a List into its items, so it gets a stand-in that the patch makes a List. */
const INTO_LIST = [
  { op: 'move', from: '/entries', path: '/items' },
  { op: 'replace', path: '/kind', value: 'List' },
];

export interface Template {
  readonly language: string;
  readonly text: string;
  readonly allowMissingKeys: boolean;
  /** Make the objects' text safe for a terminal. The template's own text is left alone. */
  readonly escape: boolean;
}

function evaluate(
  { language, text, allowMissingKeys, escape }: Template,
  objects: readonly object[],
  patch: readonly object[],
  env: Environment,
): Promise<string> {
  const args = [
    ...['patch', '--local', '--filename=-', '--type=json', `--patch=${JSON.stringify(patch)}`],
    `--output=${language}=${text}`,
    `--allow-missing-template-keys=${allowMissingKeys}`,
  ];
  const safe = (_key: string, value: unknown): unknown =>
    escape && typeof value === 'string' ? escapeText(value) : value;
  const options = { env: { ...env, KUBECONFIG: devNull, KUBERC: 'off' }, maxBuffer: Infinity };
  return new Promise((resolve, reject) => {
    const { stdin } = execFile('kubectl', args, options, (cause, stdout, stderr) => {
      if (!cause) return resolve(stdout);
      // After the error, kubectl dumps every object.
      const reason = stderr.replace(/^error: |\.? Printing more information.*/gs, '').trim();
      const message =
        cause.code === 'ENOENT'
          ? 'templates, custom columns and --sort-by need kubectl, which is not on PATH'
          : reason || `kubectl could not evaluate ${quote(text)}`;
      reject(new Error(message, { cause }));
    });
    // kubectl does not read its input if the template is bad, and says so itself.
    stdin?.on('error', () => undefined);
    stdin?.end(objects.map((object) => JSON.stringify(object, safe)).join('\n'));
  });
}

/** Applies the template to each object in turn. */
export async function renderEach(
  template: Template,
  objects: readonly object[],
  env: Environment,
): Promise<string> {
  return objects.length === 0 ? '' : evaluate(template, objects, [], env);
}

/** Applies the template once, to a List of the objects. */
export function renderList(
  template: Template,
  entries: readonly object[],
  env: Environment,
): Promise<string> {
  const standIn = { apiVersion: 'v1', kind: 'Entries', metadata: { resourceVersion: '' }, entries };
  return evaluate(template, [standIn], INTO_LIST, env);
}

/** Takes `a.b`, `.a.b`, `{a.b}` or `{.a.b}`, as kubectl does, and gives the last. */
export function fieldPath(given: string): string {
  const path = given.replace(/^\{(.*)\}$/s, '$1').replace(/^\./, '');
  if (/^[^{}]+$/.test(path)) return `{.${path}}`;
  throw new InputError(`invalid path ${quote(given)}: write it like .spec.holderIdentity`);
}

/** For each object, for each path, the values that the path finds. */
export async function selectFields(
  paths: readonly string[],
  objects: readonly object[],
  env: Environment,
): Promise<unknown[][][]> {
  const template = { language: 'jsonpath-as-json', allowMissingKeys: true, escape: false };
  const arrays = await renderEach({ ...template, text: paths.join('') }, objects, env);
  // Only the outermost arrays begin at the start of a line.
  const found = JSON.parse(`[${arrays.replaceAll('\n[', ',[')}]`) as unknown[][];
  return objects.map((_, index) => found.slice(index * paths.length, (index + 1) * paths.length));
}
