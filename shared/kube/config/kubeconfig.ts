// Finds, reads and merges kubeconfig files as kubectl does. @kubernetes/client-node's loader lets
// the last file win, and drops tokenFile, as-groups and contexts without a user.

import { delimiter, dirname, join } from 'node:path';
import { codeOf, messageOf } from '../../text/error-text.js';
import { quote } from '../../text/input-error.js';
import { readAtMost } from './config-files.js';
import type { Environment } from './connection.js';
import { ConfigError } from './errors.js';
import { checked, kubeconfigSchema, type KubeconfigFile } from './schema.js';
import { decode, MAX_FILE_BYTES, parseYaml } from './yaml.js';

function parseFile(path: string, bytes: Buffer): KubeconfigFile {
  const where = `error loading config file ${JSON.stringify(path)}`;
  const [document] = parseYaml(decode(bytes, where), where);
  const file = checked(kubeconfigSchema(dirname(path)), document, where);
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
