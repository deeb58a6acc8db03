// Reads what `-f` names. Every value keeps the meaning that kubectl would give it.

import { createReadStream } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { FAILSAFE_SCHEMA, Type, type Schema } from 'js-yaml';
import { MIB } from '../../../shared/kube/config/config-files.js';
import type { Environment } from '../../../shared/kube/config/connection.js';
import {
  decode,
  kubectlSchema,
  MAX_FILE_BYTES,
  MAX_VALUES,
  parseYaml,
  SizeLimit,
} from '../../../shared/kube/config/yaml.js';
import { codeOf, messageOf } from '../../../shared/kube/errors.js';
import { isMap, type KubeObject } from '../../../shared/kube/objects.js';
import { InputError, quote } from '../../../shared/text/input-error.js';
import { yamlNumber } from '../../output/yaml-number.js';

export const MANIFEST_LIMIT = `${MAX_FILE_BYTES / MIB} MiB`;
const KUSTOMIZE_FAULTS: Readonly<Record<string, string>> = {
  ENOENT: 'kubectl is not on PATH',
  ERR_CHILD_PROCESS_STDIO_MAXBUFFER: `the manifests are over the limit of ${MANIFEST_LIMIT}`,
};

function scalar(
  tag: string,
  pattern: Pick<RegExp, 'test'>,
  construct: (text: string) => unknown,
): Type {
  const resolve = (text: string | null): boolean => pattern.test(text ?? '');
  return new Type(`tag:yaml.org,2002:${tag}`, { kind: 'scalar', resolve, construct });
}

/** kubectl reads YAML 1.1 as Go does: unquoted, `yes` is true and `0755` is 493. */
function manifestSchema(): Schema {
  const implicit = [
    scalar('null', /^(~|null|Null|NULL|)$/, () => null),
    scalar(
      'bool',
      /^(y|Y|yes|Yes|YES|on|On|ON|true|True|TRUE|n|N|no|No|NO|off|Off|OFF|false|False|FALSE)$/,
      (text) => /^(y|on|t)/i.test(text),
    ),
    ...['int', 'float'].map((tag) =>
      scalar(tag, { test: (text) => yamlNumber(text) !== undefined }, yamlNumber),
    ),
  ];
  return kubectlSchema(FAILSAFE_SCHEMA.extend({ implicit }));
}

/** Undefined if the metadata will do. */
function faultIn(metadata: unknown): string | undefined {
  const name = isMap(metadata) && (metadata.name ?? metadata.generateName);
  if (!isMap(metadata) || typeof name !== 'string' || !name)
    return 'it needs a metadata.name that is text';
  if (/[/%]|^\.\.?$/.test(name)) return `${quote(name)} is not a valid name`;
  if (typeof (metadata.namespace ?? '') !== 'string')
    return 'metadata.namespace must be text: quote it';
  const owners = metadata.ownerReferences ?? [];
  const isOwner = (owner: unknown): boolean =>
    isMap(owner) &&
    ['apiVersion', 'kind', 'name', 'uid'].every((key) => typeof owner[key] === 'string');
  if (!Array.isArray(owners) || !owners.every(isOwner))
    return 'metadata.ownerReferences is malformed';
  return undefined;
}

function objectsIn(document: unknown, where: string): KubeObject[] {
  if (document === null || document === undefined) return [];
  const bad = (why: string): InputError => new InputError(`${where}: ${why}`);
  if (!isMap(document)) throw bad('it is not a Kubernetes object');
  const { apiVersion, kind, metadata, items } = document;
  if (typeof kind !== 'string' || typeof apiVersion !== 'string')
    throw bad('it needs apiVersion and kind');
  if (kind.endsWith('List') && (Array.isArray(items) || items === null)) {
    // The API server leaves the kind off the items of a list such as a SecretList.
    const typed = (item: unknown): unknown =>
      isMap(item) && !item.kind && !item.apiVersion && kind !== 'List'
        ? { ...item, apiVersion, kind: kind.slice(0, -'List'.length) }
        : item;
    return (items ?? []).flatMap((item, index) =>
      objectsIn(typed(item), `${where}, item ${index + 1}`),
    );
  }
  const fault = faultIn(metadata);
  if (fault) throw bad(fault);
  return [document as unknown as KubeObject];
}

export function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** JSON objects may follow one another with nothing between them. What follows the last is YAML. */
function splitJson(text: string): string[] {
  const pieces: string[] = [];
  let start = 0;
  let depth = 0;
  let isInString = false;
  for (const { 0: token, index } of text.matchAll(/\\.|["{}]/g)) {
    if (token === '"') isInString = !isInString;
    else if (!isInString && token === '{') depth++;
    else if (!isInString && token === '}' && --depth === 0) {
      const piece = text.slice(start, index + 1);
      if (!isJson(piece)) break;
      pieces.push(piece);
      // These are enough to have it refused.
      if (pieces.length > MAX_VALUES) return pieces;
      start = index + 1;
    }
  }
  return [...pieces, text.slice(start)];
}

/**
 * kubectl cuts a stream into documents before it parses each. So a separator may touch its comment,
 * and each document may begin with a byte order mark, as when files were joined.
 */
function asYamlStream(text: string): string {
  const pieces = /^\s*\{/.test(text) ? splitJson(text) : [text];
  return pieces
    .join('\n---\n')
    .replace(/(?<=^|\n)---#/g, '--- #')
    .replace(/(?<=^|\n)(---[^\n]*\n)\ufeff/g, '$1');
}

export function parseManifests(bytes: Buffer, source: string, limit?: SizeLimit): KubeObject[] {
  try {
    const stream = asYamlStream(decode(bytes, source).replace(/^\ufeff/, ''));
    // It would become part of a key, and two objects could pass for one.
    if (stream.includes('\n\ufeff'))
      throw new Error(`${source} has a byte order mark inside a document: put "---" before it`);
    return parseYaml(stream, source, manifestSchema(), limit).flatMap((document, index) =>
      objectsIn(document, `${source}, document ${index + 1}`),
    );
  } catch (error) {
    throw new InputError(messageOf(error), { cause: error });
  }
}

/** Like kubectl, follow no link to a folder but one that was named. */
async function filesIn(path: string, recursive: boolean): Promise<string[]> {
  if (path === '-' || !(await stat(path)).isDirectory()) return [path];
  const entries = await readdir(path, { withFileTypes: true });
  const files: string[] = [];
  for (const entry of entries.sort((a, b) => (a.name < b.name ? -1 : 1))) {
    const inner = join(path, entry.name);
    if (entry.isDirectory()) files.push(...(recursive ? await filesIn(inner, true) : []));
    else if (/\.(json|ya?ml)$/.test(entry.name)) files.push(inner);
  }
  return files;
}

/** kubectl builds it, so that it means just what it does to `kubectl apply -k`. */
export async function readKustomization(folder: string, env: Environment): Promise<KubeObject[]> {
  if (folder === '') throw new InputError('-k needs a folder');
  const { execFile } = await import('node:child_process');
  const options = { env, encoding: 'buffer', maxBuffer: MAX_FILE_BYTES } as const;
  const built = await new Promise<Buffer>((resolve, reject) => {
    execFile('kubectl', ['kustomize', '--', folder], options, (cause, stdout, stderr) => {
      if (!cause) return resolve(stdout);
      const why =
        KUSTOMIZE_FAULTS[codeOf(cause) ?? ''] ??
        (stderr
          .toString()
          .trim()
          .replace(/^error: /, '') ||
          cause.message);
      reject(new InputError(`cannot build ${quote(folder)}: ${why}`, { cause }));
    });
  });
  return parseManifests(built, `the build of ${quote(folder)}`);
}

/** Each path is a file, a folder, or `-` for stdin. */
export async function readManifests(
  paths: readonly string[],
  recursive = false,
): Promise<KubeObject[]> {
  let total = 0;
  const limit = new SizeLimit();
  const read = async (file: string): Promise<KubeObject[]> => {
    const chunks: Buffer[] = [];
    for await (const chunk of file === '-' ? process.stdin : createReadStream(file)) {
      chunks.push(chunk as Buffer);
      total += (chunk as Buffer).length;
      if (total > MAX_FILE_BYTES)
        throw new InputError(`the manifests are over the limit of ${MANIFEST_LIMIT}`);
    }
    return parseManifests(Buffer.concat(chunks), file === '-' ? 'stdin' : quote(file), limit);
  };
  const objects: KubeObject[][] = [];
  for (const path of paths) {
    try {
      for (const file of await filesIn(path, recursive)) objects.push(await read(file));
    } catch (cause) {
      if (cause instanceof InputError) throw cause;
      throw new InputError(`cannot read ${quote(path)}: ${messageOf(cause)}`, { cause });
    }
  }
  return objects.flat();
}
