// Finds, reads and merges kubeconfig files as kubectl does. @kubernetes/client-node's loader lets
// the last file win, and drops tokenFile, as-groups and contexts without a user.

import { delimiter, dirname, join } from 'node:path';
import * as yaml from 'js-yaml';
import { quote } from '../../text/input-error.js';
import { codeOf, ConfigError, messageOf } from '../errors.js';
import { MIB, readAtMost } from './config-files.js';
import type { Environment } from './connection.js';
import { checked, kubeconfigSchema, type KubeconfigFile } from './schema.js';

/** Room for a thousand clusters, each with its certificates. */
const MAX_FILE_BYTES = 8 * MIB;
const MAX_VALUES = 500_000;
/** The parser's own limit, which does not see through aliases. */
const MAX_DEPTH = 100;

/** Windows PowerShell redirects output as UTF-16, which kubectl reads. */
function decode(bytes: Buffer): string {
  if (bytes[0] === 0xff && bytes[1] === 0xfe) return bytes.toString('utf16le');
  if (bytes[0] === 0xfe && bytes[1] === 0xff && bytes.length % 2 === 0) {
    return bytes.swap16().toString('utf16le');
  }
  return bytes.toString();
}

/** No timestamps, so that a name such as 2026-01-01 stays text; `<<` merges work. */
function kubectlSchema(): yaml.Schema {
  // Python writes bytes as !!binary, and adds tags of its own, which kubectl ignores.
  const binary = new yaml.Type('tag:yaml.org,2002:binary', {
    kind: 'scalar',
    construct: (data: string | null) => Buffer.from(data ?? '', 'base64').toString(),
  });
  const kinds = ['scalar', 'sequence', 'mapping'] as const;
  const ignored = kinds.map((kind) => new yaml.Type('', { kind, multi: true }));
  return yaml.CORE_SCHEMA.extend({ implicit: [yaml.types.merge], explicit: [binary, ...ignored] });
}

/** Adds up the values that it is given, as if aliases were written out, and throws past a limit. */
function sizeCheck(where: string): (value: unknown) => void {
  let [values, characters] = [0, 0];
  return function add(value: unknown, depth = 0): void {
    if (typeof value === 'string') characters += value.length;
    if (++values > MAX_VALUES || characters > MAX_FILE_BYTES || depth > MAX_DEPTH) {
      const limits = `${MAX_FILE_BYTES / MIB} MiB, ${MAX_VALUES} values or ${MAX_DEPTH} levels`;
      throw new ConfigError(
        `${where}: with its aliases expanded, it is over the limit of ${limits}`,
      );
    }
    if (typeof value !== 'object' || value === null) return;
    if (!Array.isArray(value)) characters += Object.keys(value).join('').length;
    for (const child of Object.values(value)) add(child, depth + 1);
  };
}

function parseYaml(text: string, where: string): unknown {
  const checkAlias = sizeCheck(where);
  // The parser itself writes out the aliases in a key. An alias is a node that has no kind.
  const listener: yaml.LoadOptions['listener'] = (event, { kind, result }) => {
    if (event === 'close' && !kind) checkAlias(result);
  };
  try {
    const [document] = yaml.loadAll(text, null, { schema: kubectlSchema(), json: true, listener });
    sizeCheck(where)(document);
    return document;
  } catch (error) {
    if (!(error instanceof yaml.YAMLException)) throw error;
    // The parser's own message quotes the lines around the fault, and they may hold a token.
    const reason = error.reason.replace(/\s*["!].*/s, '');
    throw new ConfigError(`${where}: line ${error.mark.line + 1}: ${reason}`);
  }
}

function parseFile(path: string, bytes: Buffer): KubeconfigFile {
  const where = `error loading config file ${JSON.stringify(path)}`;
  const file = checked(kubeconfigSchema(dirname(path)), parseYaml(decode(bytes), where), where);
  if ((file.kind ?? 'Config') !== 'Config' || (file.apiVersion ?? 'v1') !== 'v1') {
    throw new ConfigError(`${where}: it must have apiVersion v1 and kind Config`);
  }
  for (const key of ['clusters', 'users', 'contexts'] as const) {
    const names = file[key].map(({ name = '' }) => name).sort();
    const twin = names.find((name, index) => name === names[index + 1]);
    if (twin !== undefined) throw new ConfigError(`${where}: two ${key} are named ${quote(twin)}`);
  }
  return file;
}

function readFile(path: string, required: boolean): KubeconfigFile[] {
  let bytes: Buffer;
  try {
    bytes = readAtMost(path, MAX_FILE_BYTES);
  } catch (cause) {
    if (!required && codeOf(cause) === 'ENOENT') return [];
    throw new ConfigError(`cannot read config file ${JSON.stringify(path)}: ${messageOf(cause)}`, {
      cause,
    });
  }
  return [parseFile(path, bytes)];
}

function defaultPaths(env: Environment): string[] {
  if (env.KUBECONFIG) return [...new Set(env.KUBECONFIG.split(delimiter).filter(Boolean))];
  return [join(env.HOME ?? env.USERPROFILE ?? '', '.kube', 'config')];
}

export type Kubeconfig = Omit<KubeconfigFile, 'apiVersion' | 'kind'>;

/** Where two files have an entry of the same name, the first file's comes first, and wins whole. */
export function loadKubeconfig(explicitPath: string | undefined, env: Environment): Kubeconfig {
  const files = explicitPath
    ? readFile(explicitPath, true)
    : defaultPaths(env).flatMap((path) => readFile(path, false));
  return {
    'current-context': files.map((file) => file['current-context']).find(Boolean),
    clusters: files.flatMap((file) => file.clusters),
    users: files.flatMap((file) => file.users),
    contexts: files.flatMap((file) => file.contexts),
  };
}
