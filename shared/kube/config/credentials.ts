import { quote } from '../../text/input-error.js';
import { fileOrData, readCredentialFile } from './config-files.js';
import type { Credentials, CredentialSource, Environment, Secrets } from './connection.js';
import { CredentialCache } from './credential-cache.js';
import { ConfigError } from './errors.js';
import type { ClusterEntry, UserEntry } from './schema.js';
import { secureContextFor } from './tls.js';

/** Files are read again after half of this, to pick up a rotation before any 401. */
const FILE_VALID_MS = 60_000;
const MAX_SHARED_LOGINS = 64;

export interface Login {
  readonly user: UserEntry;
  /** The same user as the kubeconfig has it now, for an id-token that kubectl has refreshed. */
  readonly rereadUser?: () => UserEntry;
  readonly cluster: ClusterEntry;
  readonly secure: boolean;
  readonly env: Environment;
}

/** Node writes headers as Latin-1, so UTF-8 text is passed byte by byte. */
function headerValue(what: string, text: string): string {
  if (/[^ -~\u00a0-\uffff]/.test(text))
    throw new ConfigError(`the ${what} holds a control character`);
  return Buffer.from(text).toString('latin1');
}

function impersonationHeaders(user: UserEntry): Credentials['headers'] {
  const headers: Record<string, string[]> = {};
  const add = (name: string, values: readonly (string | undefined)[]): void => {
    const present = values.filter((value) => value !== undefined);
    if (present.length > 0) headers[name] = present.map((value) => headerValue(name, value));
  };
  add('Impersonate-Uid', [user['as-uid']]);
  add('Impersonate-Group', user['as-groups'] ?? []);
  for (const [key, values] of Object.entries(user['as-user-extra'] ?? {})) {
    add(`Impersonate-Extra-${encodeURIComponent(key)}`, values);
  }
  if (!user.as && Object.keys(headers).length > 0) {
    throw new ConfigError('impersonating a group, UID or extra field needs a user too: add --as');
  }
  add('Impersonate-User', [user.as]);
  return headers;
}

function fileToken({ token, tokenFile }: UserEntry, isRefresh: boolean): string | undefined {
  if (!tokenFile) return token;
  try {
    const read = readCredentialFile(tokenFile).trim();
    if (read) return read;
    throw new ConfigError(`the token file ${JSON.stringify(tokenFile)} is empty`);
  } catch (error) {
    // Later on, the last good token stays: `token` may be somebody else's.
    if (token && !isRefresh) return token;
    throw error;
  }
}

async function providerToken({
  'auth-provider': provider,
}: UserEntry): Promise<string | undefined> {
  if (provider?.name !== 'oidc') {
    const name = quote(provider?.name ?? '');
    throw new ConfigError(`the auth-provider ${name} is not supported: use an exec plugin`);
  }
  const { OpenIDConnectAuth } = await import('@kubernetes/client-node/dist/oidc_auth.js');
  // The refresh token is withheld: using it could void the copy that kubectl keeps on disk.
  const config = { 'id-token': provider.config['id-token'] };
  const headers: Record<string, string> = {};
  await new OpenIDConnectAuth()
    .applyAuthentication({ name: '', authProvider: { name: 'oidc', config } }, { headers })
    .catch(() => undefined);
  if (headers.Authorization) return config['id-token'];
  throw new ConfigError('the OIDC id-token has expired: run any kubectl command to refresh it');
}

async function loadSecrets(login: Login, isRefresh: boolean): Promise<Secrets> {
  const { user, rereadUser, cluster, env } = login;
  const token = user['auth-provider']
    ? await providerToken(isRefresh && rereadUser ? rereadUser() : user)
    : fileToken(user, isRefresh);
  const cert = fileOrData(user, 'client-certificate');
  const key = fileOrData(user, 'client-key');
  if (cert && !key) throw new ConfigError('a client certificate is set, but no client key');
  if (!user.exec || token || cert || user.username) {
    return { token, cert, key, validForMs: FILE_VALID_MS };
  }
  const { runExecPlugin } = await import('./exec-plugin.js');
  return runExecPlugin(user.exec, cluster, env, isRefresh);
}

function authorization({ username, password }: UserEntry, token?: string): Credentials['headers'] {
  if (token) return { Authorization: `Bearer ${headerValue('token', token)}` };
  if (!username) return {};
  return {
    Authorization: `Basic ${Buffer.from(`${username}:${password ?? ''}`).toString('base64')}`,
  };
}

function newSource(login: Login): CredentialSource {
  const { user } = login;
  const impersonation = impersonationHeaders(user);
  const name = user.exec ? `the exec plugin ${quote(user.exec.command ?? '')}` : undefined;
  return new CredentialCache(async (isRefresh) => {
    // Like kubectl, send no secret over plain HTTP.
    if (!login.secure) return { headers: impersonation, validForMs: Infinity };
    const { token, ...rest } = await loadSecrets(login, isRefresh);
    // A pair that is caught halfway through a rotation must not replace the last good one.
    if (isRefresh && rest.cert) secureContextFor(rest);
    return { ...rest, headers: { ...impersonation, ...authorization(user, token) } };
  }, name);
}

/** By all that a plugin's answer may depend on. The least recently used is first. */
const sharedLogins = new Map<string, CredentialSource>();

/** Callers in one process that would run the very same exec plugin share its credential. */
export function credentialsFor(login: Login): CredentialSource {
  if (!login.user.exec) return newSource(login);
  // The environment can choose the account, as AWS_PROFILE does.
  const fixed = { ...login, env: { ...login.env } };
  const key = JSON.stringify(fixed);
  const source = sharedLogins.get(key) ?? newSource(fixed);
  sharedLogins.delete(key);
  sharedLogins.set(key, source);
  const [oldest = ''] = sharedLogins.keys();
  if (sharedLogins.size > MAX_SHARED_LOGINS) sharedLogins.delete(oldest);
  return source;
}
