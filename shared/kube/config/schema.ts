// The fields of a kubeconfig that we use, under their own names. No message shows a value.

import { resolve } from 'node:path';
import * as v from 'valibot';
import { ConfigError } from './errors.js';

const string = v.string('a string (put it in quotes)');
/** Undefined if absent or empty, which kubectl doesn't tell apart. */
export const text = v.pipe(
  v.nullish(string, ''),
  v.transform((value) => value || undefined),
);
/** kubectl reads YAML 1.1, which has more words for true and false. */
const word = v.pipe(string, v.regex(/^(y|yes|on|n|no|off)$/i, 'true or false'));
const flag = v.pipe(
  v.nullish(v.union([v.boolean(), word], 'true or false'), false),
  v.transform((value) => /^(true|y|yes|on)$/i.test(String(value))),
);
const base64 = v.pipe(
  text,
  v.check((value) => /^[A-Za-z0-9+/\r\n]*[=\r\n]*$/.test(value ?? ''), 'base64'),
  v.transform((value) => value && Buffer.from(value, 'base64').toString()),
);
const isMapping = v.custom<object>((value) => !Array.isArray(value), 'a mapping');

/* eslint-disable @typescript-eslint/explicit-function-return-type -- A schema is its own type. */
export const mapping = <Entries extends v.ObjectEntries>(entries: Entries) =>
  v.pipe(v.nullish(isMapping, {}), v.object(entries, 'a mapping'));
const list = <Item extends v.GenericSchema>(item: Item) => v.nullish(v.array(item, 'a list'), []);

/** Paths in the file are relative to its `folder`. */
export function kubeconfigSchema(folder: string) {
  const path = v.pipe(
    text,
    v.transform((value) => value && resolve(folder, value)),
  );
  const cluster = mapping({
    server: text,
    'certificate-authority': path,
    'certificate-authority-data': base64,
    'insecure-skip-tls-verify': flag,
    'tls-server-name': text,
    'proxy-url': text,
    'disable-compression': flag,
    extensions: list(mapping({ name: text, extension: v.optional(v.unknown()) })),
  });
  const exec = mapping({
    apiVersion: text,
    // A bare command is looked up on PATH.
    command: v.pipe(
      text,
      v.transform((value) => (value?.includes('/') ? resolve(folder, value) : value)),
    ),
    args: list(string),
    env: list(mapping({ name: text, value: text })),
    installHint: text,
    interactiveMode: text,
    provideClusterInfo: flag,
  });
  const config = mapping({ 'id-token': text, 'idp-issuer-url': text, 'client-id': text });
  const user = mapping({
    token: text,
    tokenFile: path,
    'client-certificate': path,
    'client-certificate-data': base64,
    'client-key': path,
    'client-key-data': base64,
    username: text,
    password: text,
    as: text,
    'as-uid': text,
    'as-groups': list(string),
    'as-user-extra': v.nullish(v.record(string, list(string), 'a mapping')),
    exec: v.nullish(exec),
    'auth-provider': v.nullish(mapping({ name: text, config })),
  });
  const context = mapping({ cluster: text, user: text, namespace: text });
  return mapping({
    apiVersion: text,
    kind: text,
    'current-context': text,
    clusters: list(mapping({ name: text, cluster })),
    users: list(mapping({ name: text, user })),
    contexts: list(mapping({ name: text, context })),
  });
}
/* eslint-enable */

export type KubeconfigFile = v.InferOutput<ReturnType<typeof kubeconfigSchema>>;
export type ClusterEntry = Partial<KubeconfigFile['clusters'][number]['cluster']>;
type User = KubeconfigFile['users'][number]['user'];
/** `anyOutputVersion`: it takes output of any apiVersion, as a library caller's KubeConfig does. */
export type ExecEntry = Partial<NonNullable<User['exec']> & { anyOutputVersion: boolean }>;
export type UserEntry = Partial<Omit<User, 'exec'> & { exec: ExecEntry | null }>;

export function checked<T>(
  schema: v.BaseSchema<unknown, T, v.BaseIssue<unknown>>,
  value: unknown,
  where: string,
): T {
  const result = v.safeParse(schema, value, { abortEarly: true });
  if (result.success) return result.output;
  const [issue] = result.issues;
  throw new ConfigError(`${where}: ${v.getDotPath(issue) ?? 'it'} must be ${issue.message}`);
}
