import { readFileSync } from 'node:fs';
import { systemClock } from '../clock.js';
import { quote } from '../lease/input-error.js';
import type { Credentials, CredentialSource, Environment } from './connection.js';
import { ConfigError, messageOf } from './errors.js';
import type { ClusterEntry, UserEntry } from './kubeconfig.js';

/** Files are read again this often, as client-go does, to pick up a rotation before any 401. */
const REREAD_MS = 60_000;

export interface Secrets {
  readonly token?: string | undefined;
  readonly cert?: string | undefined;
  readonly key?: string | undefined;
  readonly validForMs: number;
}

export interface Login {
  readonly user: UserEntry;
  readonly rereadUser: () => UserEntry;
  readonly cluster: ClusterEntry;
  readonly secure: boolean;
  readonly env: Environment;
}

export function readCredentialFile(path: string): string {
  try {
    return readFileSync(path, 'utf8');
  } catch (cause) {
    throw new ConfigError(`cannot read ${JSON.stringify(path)}: ${messageOf(cause)}`, { cause });
  }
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
  add('Impersonate-Uid', [user.asUid]);
  add('Impersonate-Group', user.asGroups ?? []);
  for (const [key, values] of Object.entries(user.asExtra ?? {})) {
    add(`Impersonate-Extra-${encodeURIComponent(key)}`, values);
  }
  if (!user.as && Object.keys(headers).length > 0) {
    throw new ConfigError('impersonating a group, UID or extra field needs a user too: add --as');
  }
  add('Impersonate-User', [user.as]);
  return headers;
}

function fileToken({ token, tokenFile }: UserEntry): string | undefined {
  if (!tokenFile) return token;
  try {
    return readCredentialFile(tokenFile).trim() || token;
  } catch (error) {
    if (token) return token;
    throw error;
  }
}

async function providerToken({ authProvider }: UserEntry): Promise<string | undefined> {
  if (authProvider?.name !== 'oidc') {
    const name = quote(authProvider?.name ?? '');
    throw new ConfigError(`the auth-provider ${name} is not supported: use an exec plugin`);
  }
  const { OpenIDConnectAuth } = await import('@kubernetes/client-node/dist/oidc_auth.js');
  // The refresh token is withheld: using it could void the copy that kubectl keeps on disk.
  const config = { 'id-token': authProvider.idToken };
  const headers: Record<string, string> = {};
  await new OpenIDConnectAuth()
    .applyAuthentication({ name: '', authProvider: { name: 'oidc', config } }, { headers })
    .catch(() => undefined);
  if (headers.Authorization) return authProvider.idToken;
  throw new ConfigError('the OIDC id-token has expired: run any kubectl command to refresh it');
}

async function loadSecrets({ user, rereadUser, cluster, env }: Login): Promise<Secrets> {
  const token = user.authProvider ? await providerToken(rereadUser()) : fileToken(user);
  if ((user.certData && user.certFile) || (user.keyData && user.keyFile)) {
    throw new ConfigError('the client certificate or key is set twice: as a file, and as data');
  }
  const cert = user.certData ?? (user.certFile && readCredentialFile(user.certFile));
  const key = user.keyData ?? (user.keyFile && readCredentialFile(user.keyFile));
  if (cert && !key) throw new ConfigError('a client certificate is set, but no client key');
  if (!user.exec || token || cert || user.username) {
    return { token, cert, key, validForMs: REREAD_MS };
  }
  const { runExecPlugin } = await import('./exec-plugin.js');
  return runExecPlugin(user.exec, cluster, env);
}

function authorization({ username, password }: UserEntry, token?: string): Credentials['headers'] {
  if (token) return { Authorization: `Bearer ${headerValue('token', token)}` };
  if (!username) return {};
  return {
    Authorization: `Basic ${Buffer.from(`${username}:${password ?? ''}`).toString('base64')}`,
  };
}

/** Keeps what `load` returns while it is valid. Concurrent callers share one load. */
export function cachedCredentials(
  load: () => Promise<Credentials & { readonly validForMs: number }>,
): CredentialSource {
  let current: Promise<Credentials> | undefined;
  let staleAtMs = 0;
  let loading = false;
  const reload = async (): Promise<Credentials> => {
    loading = true;
    try {
      const credentials = await load();
      staleAtMs = systemClock.monotonicMs() + credentials.validForMs;
      return credentials;
    } finally {
      loading = false;
    }
  };
  return {
    get() {
      if (!current || (!loading && systemClock.monotonicMs() >= staleAtMs)) current = reload();
      return current;
    },
    invalidate() {
      staleAtMs = 0;
    },
  };
}

export function credentialsFor(login: Login): CredentialSource {
  const impersonation = impersonationHeaders(login.user);
  return cachedCredentials(async () => {
    // Like kubectl, send no secret over plain HTTP.
    if (!login.secure) return { headers: impersonation, validForMs: Infinity };
    const { token, ...rest } = await loadSecrets(login);
    return { ...rest, headers: { ...impersonation, ...authorization(login.user, token) } };
  });
}
