// Finds, reads and merges kubeconfig files as kubectl does. @kubernetes/client-node's loader lets
// the last file win, and drops tokenFile, as-groups and contexts without a user.

import { delimiter, dirname, join, resolve } from 'node:path';
import {
  CORE_SCHEMA,
  loadAll,
  Type,
  YAMLException,
  type LoadOptions,
  type Schema,
  types,
} from 'js-yaml';
import { quote } from '../../text/input-error.js';
import { codeOf, ConfigError, messageOf } from '../errors.js';
import { MIB, readAtMost } from './config-files.js';
import type { Environment } from './connection.js';
import { Fields } from './fields.js';

/** Room for a thousand clusters, each with its certificates. */
const MAX_FILE_BYTES = 8 * MIB;
const MAX_VALUES = 500_000;
/** The parser's own limit, which does not see through aliases. */
const MAX_DEPTH = 100;

export interface ClusterEntry {
  readonly server?: string | undefined;
  readonly caFile?: string | undefined;
  readonly caData?: string | undefined;
  readonly insecure?: boolean;
  readonly serverName?: string | undefined;
  readonly proxyUrl?: string | undefined;
  readonly disableCompression?: boolean;
  /** The extension that an exec plugin may ask for. */
  readonly execConfig?: unknown;
}

export interface ExecEntry {
  readonly apiVersion: string | undefined;
  /** Takes output of any apiVersion, as a library caller's KubeConfig does. */
  readonly anyOutputVersion?: boolean;
  readonly command: string | undefined;
  readonly args: readonly string[];
  readonly env: Readonly<Record<string, string>>;
  readonly installHint: string | undefined;
  readonly interactiveMode: string | undefined;
  readonly provideClusterInfo: boolean;
}

export interface AuthProviderEntry {
  readonly name: string | undefined;
  readonly idToken: string | undefined;
  readonly issuer: string | undefined;
  readonly clientId: string | undefined;
}

export interface UserEntry {
  readonly token?: string | undefined;
  readonly tokenFile?: string | undefined;
  readonly certFile?: string | undefined;
  readonly certData?: string | undefined;
  readonly keyFile?: string | undefined;
  readonly keyData?: string | undefined;
  readonly username?: string | undefined;
  readonly password?: string | undefined;
  readonly as?: string | undefined;
  readonly asUid?: string | undefined;
  readonly asGroups?: readonly string[];
  readonly asExtra?: Readonly<Record<string, string[]>>;
  readonly exec?: ExecEntry | undefined;
  readonly authProvider?: AuthProviderEntry | undefined;
}

export interface ContextEntry {
  readonly cluster?: string | undefined;
  readonly user?: string | undefined;
  readonly namespace?: string | undefined;
}

export interface Kubeconfig {
  readonly currentContext: string | undefined;
  readonly clusters: ReadonlyMap<string, ClusterEntry>;
  readonly users: ReadonlyMap<string, UserEntry>;
  readonly contexts: ReadonlyMap<string, ContextEntry>;
}

function pathIn(fields: Fields, key: string, folder: string): string | undefined {
  const path = fields.text(key);
  return path && resolve(folder, path);
}

function readCluster(fields: Fields, folder: string): ClusterEntry {
  return {
    server: fields.text('server'),
    caFile: pathIn(fields, 'certificate-authority', folder),
    caData: fields.base64('certificate-authority-data'),
    insecure: fields.flag('insecure-skip-tls-verify'),
    serverName: fields.text('tls-server-name'),
    proxyUrl: fields.text('proxy-url'),
    disableCompression: fields.flag('disable-compression'),
    execConfig: fields
      .children('extensions')
      .find((entry) => entry.text('name') === 'client.authentication.k8s.io/exec')
      ?.raw('extension'),
  };
}

function readExec(fields: Fields, folder: string): ExecEntry {
  const command = fields.text('command');
  return {
    apiVersion: fields.text('apiVersion'),
    // A bare command is looked up on PATH.
    command: command?.includes('/') ? resolve(folder, command) : command,
    args: fields.texts('args'),
    env: Object.fromEntries(
      fields.children('env').map((entry) => [entry.text('name') ?? '', entry.text('value') ?? '']),
    ),
    installHint: fields.text('installHint'),
    interactiveMode: fields.text('interactiveMode'),
    provideClusterInfo: fields.flag('provideClusterInfo'),
  };
}

function readAuthProvider(fields: Fields): AuthProviderEntry {
  const config = fields.child('config');
  return {
    name: fields.text('name'),
    idToken: config.text('id-token'),
    issuer: config.text('idp-issuer-url'),
    clientId: config.text('client-id'),
  };
}

function readUser(fields: Fields, folder: string): UserEntry {
  const extra = fields.child('as-user-extra');
  return {
    token: fields.text('token'),
    tokenFile: pathIn(fields, 'tokenFile', folder),
    certFile: pathIn(fields, 'client-certificate', folder),
    certData: fields.base64('client-certificate-data'),
    keyFile: pathIn(fields, 'client-key', folder),
    keyData: fields.base64('client-key-data'),
    username: fields.text('username'),
    password: fields.text('password'),
    as: fields.text('as'),
    asUid: fields.text('as-uid'),
    asGroups: fields.texts('as-groups'),
    asExtra: Object.fromEntries(extra.keys().map((key) => [key, extra.texts(key)])),
    exec: fields.raw('exec') ? readExec(fields.child('exec'), folder) : undefined,
    authProvider: fields.raw('auth-provider')
      ? readAuthProvider(fields.child('auth-provider'))
      : undefined,
  };
}

function readContext(fields: Fields): ContextEntry {
  return {
    cluster: fields.text('cluster'),
    user: fields.text('user'),
    namespace: fields.text('namespace'),
  };
}

/** Windows PowerShell redirects output as UTF-16, which kubectl reads. */
function decode(bytes: Buffer): string {
  if (bytes[0] === 0xff && bytes[1] === 0xfe) return bytes.toString('utf16le');
  if (bytes[0] === 0xfe && bytes[1] === 0xff && bytes.length % 2 === 0) {
    return bytes.swap16().toString('utf16le');
  }
  return bytes.toString();
}

/** No timestamps, so that a name such as 2026-01-01 stays text; `<<` merges work. */
function kubectlSchema(): Schema {
  // Python writes bytes as !!binary, and adds tags of its own, which kubectl ignores.
  const binary = new Type('tag:yaml.org,2002:binary', {
    kind: 'scalar',
    construct: (data: string | null) => Buffer.from(data ?? '', 'base64').toString(),
  });
  const kinds = ['scalar', 'sequence', 'mapping'] as const;
  const ignored = kinds.map((kind) => new Type('', { kind, multi: true }));
  return CORE_SCHEMA.extend({ implicit: [types.merge], explicit: [binary, ...ignored] });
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
  const listener: LoadOptions['listener'] = (event, { kind, result }) => {
    if (event === 'close' && !kind) checkAlias(result);
  };
  try {
    const [document] = loadAll(text, null, { schema: kubectlSchema(), json: true, listener });
    sizeCheck(where)(document);
    return document;
  } catch (error) {
    if (!(error instanceof YAMLException)) throw error;
    // The parser's own message quotes the lines around the fault, and they may hold a token.
    const reason = error.reason.replace(/\s*["!].*/s, '');
    throw new ConfigError(`${where}: line ${error.mark.line + 1}: ${reason}`);
  }
}

function parseFile(path: string, bytes: Buffer): Kubeconfig {
  const where = `error loading config file ${JSON.stringify(path)}`;
  const root = new Fields(parseYaml(decode(bytes), where), where);
  if ((root.text('kind') ?? 'Config') !== 'Config' || (root.text('apiVersion') ?? 'v1') !== 'v1') {
    throw new ConfigError(`${where}: it must have apiVersion v1 and kind Config`);
  }
  const named = <T>(key: string, read: (fields: Fields, folder: string) => T): Map<string, T> => {
    const entries = new Map<string, T>();
    for (const entry of root.children(`${key}s`)) {
      const name = entry.text('name') ?? '';
      if (entries.has(name))
        throw new ConfigError(`${where}: two ${key}s are named ${quote(name)}`);
      entries.set(name, read(entry.child(key), dirname(path)));
    }
    return entries;
  };
  return {
    currentContext: root.text('current-context'),
    clusters: named('cluster', readCluster),
    users: named('user', readUser),
    contexts: named('context', readContext),
  };
}

function readFile(path: string, required: boolean): Kubeconfig[] {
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

/** Where two files have an entry of the same name, the first file's entry wins whole. */
export function loadKubeconfig(explicitPath: string | undefined, env: Environment): Kubeconfig {
  const files = explicitPath
    ? readFile(explicitPath, true)
    : defaultPaths(env).flatMap((path) => readFile(path, false));
  const merge = <T>(pick: (file: Kubeconfig) => ReadonlyMap<string, T>): Map<string, T> =>
    new Map(files.toReversed().flatMap((file) => [...pick(file)]));
  return {
    currentContext: files.find((file) => file.currentContext)?.currentContext,
    clusters: merge((file) => file.clusters),
    users: merge((file) => file.users),
    contexts: merge((file) => file.contexts),
  };
}
