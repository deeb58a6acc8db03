// Chooses the cluster, user and namespace that kubectl would choose.

import { existsSync } from 'node:fs';
import * as v from 'valibot';
import { quote } from '../../text/input-error.js';
import { fileOrData, readCredentialFile } from './config-files.js';
import { wireOptions, type Connection, type Environment } from './connection.js';
import { credentialsFor } from './credentials.js';
import { ConfigError } from './errors.js';
import { loadKubeconfig } from './kubeconfig.js';
import { proxyFor } from './proxy.js';
import type { ClusterEntry, UserEntry } from './schema.js';
import { systemAuthorities } from './system-authorities.js';

const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';

/** kubectl's global flags. Most have the name of the kubeconfig field that they override. */
export type ConnectionFlags = Omit<ClusterEntry & UserEntry, 'as-groups'> &
  Partial<Record<'kubeconfig' | 'context' | 'cluster' | 'user' | 'namespace', string>> & {
    readonly 'as-group'?: readonly string[];
  };

/** `required`: a name that the caller gave. One that a context gives may be missing. */
function named<T extends { name?: string }>(
  entries: T[],
  what: string,
  required?: string,
  other = '',
): T | undefined {
  const entry = entries.find(({ name = '' }) => name === (required || other));
  if (entry || !required) return entry;
  throw new ConfigError(`${what} ${quote(required)} does not exist in the kubeconfig`);
}

function overrideCluster(cluster: ClusterEntry, flags: ConnectionFlags): ClusterEntry {
  const { 'certificate-authority': caFile, 'insecure-skip-tls-verify': insecure } = flags;
  const trust = { 'certificate-authority': caFile, 'insecure-skip-tls-verify': insecure };
  return {
    ...cluster,
    ...(flags.server && { server: flags.server, 'tls-server-name': undefined }),
    ...(flags['tls-server-name'] && { 'tls-server-name': flags['tls-server-name'] }),
    ...((caFile || insecure) && { ...trust, 'certificate-authority-data': undefined }),
  };
}

function overrideUser(given: UserEntry, flags: ConnectionFlags): UserEntry {
  const user = { ...given };
  // A tokenFile still beats --token, as in kubectl.
  for (const key of ['token', 'as', 'as-uid'] as const) user[key] = flags[key] || user[key];
  for (const key of ['client-certificate', 'client-key'] as const) {
    if (flags[key]) [user[key], user[`${key}-data`]] = [flags[key], undefined];
  }
  if (flags['as-group']?.length) user['as-groups'] = [...flags['as-group']];
  return user;
}

function inClusterEntry(env: Environment): ClusterEntry | undefined {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = env;
  if (!host || !port || !existsSync(`${SERVICE_ACCOUNT}/token`)) return undefined;
  return {
    server: `https://${host.includes(':') ? `[${host}]` : host}:${port}`,
    'certificate-authority': `${SERVICE_ACCOUNT}/ca.crt`,
  };
}

function inClusterNamespace(env: Environment): string | undefined {
  if (!inClusterEntry(env)) return undefined;
  const path = `${SERVICE_ACCOUNT}/namespace`;
  return env.POD_NAMESPACE || (existsSync(path) ? readCredentialFile(path).trim() : undefined);
}

function serverUrl(cluster: ClusterEntry, user: UserEntry): URL {
  const { server = '' } = cluster;
  const isTls = /^(certificate-authority|insecure-skip|client-certificate)/;
  const usesTls = Object.entries({ ...cluster, ...user }).some(
    ([key, is]) => is && isTls.test(key),
  );
  // kubectl takes a bare host:port as plain HTTP even when it has TLS settings. We do not.
  const text = server.includes('://') ? server : `${usesTls ? 'https' : 'http'}://${server}`;
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.protocol === 'https:' || url?.protocol === 'http:') return url;
  const shown = quote(server.replace(/[^/]*@/, ''));
  throw new ConfigError(`the server ${shown} must be an http(s) URL or a host:port pair`);
}

function certificateAuthority(cluster: ClusterEntry): string | undefined {
  const isNamed = cluster['certificate-authority'] || cluster['certificate-authority-data'];
  if (isNamed && cluster['insecure-skip-tls-verify']) {
    throw new ConfigError('a certificate authority cannot be used with insecure-skip-tls-verify');
  }
  return fileOrData(cluster, 'certificate-authority');
}

interface Choice {
  readonly contextName: string | undefined;
  readonly cluster: ClusterEntry;
  readonly user: UserEntry;
  readonly namespace: string;
}

/** Inside a pod, with no kubeconfig: the pod's own cluster and service account. */
function chooseInCluster(
  flags: ConnectionFlags,
  env: Environment,
): Pick<Choice, 'cluster' | 'user'> | undefined {
  const cluster = inClusterEntry(env);
  if (!cluster) return undefined;
  const tokenFile = flags.token ? undefined : `${SERVICE_ACCOUNT}/token`;
  const user = overrideUser({ tokenFile }, flags);
  return { cluster: overrideCluster(cluster, flags), user };
}

function chooseNamespace(flags: ConnectionFlags, env: Environment, ofContext?: string): string {
  return flags.namespace || ofContext || inClusterNamespace(env) || 'default';
}

function choose(flags: ConnectionFlags, env: Environment): Choice {
  const config = loadKubeconfig(flags.kubeconfig, env);
  const contextName = flags.context || config['current-context'];
  const context = contextName ? named(config.contexts, 'context', contextName)?.context : undefined;
  const cluster = named(config.clusters, 'cluster', flags.cluster, context?.cluster)?.cluster;
  const user = named(config.users, 'user', flags.user, context?.user)?.user;
  const namespace = chooseNamespace(flags, env, context?.namespace);
  if (cluster?.server || flags.server) {
    const chosen = overrideCluster(cluster ?? {}, flags);
    return { contextName, cluster: chosen, user: overrideUser(user ?? {}, flags), namespace };
  }
  const inCluster = chooseInCluster(flags, env);
  if (inCluster) return { ...inCluster, contextName, namespace };
  if (!cluster) named(config.clusters, 'cluster', context?.cluster);
  throw new ConfigError(
    contextName
      ? `context ${quote(contextName)} names no cluster that has a server`
      : 'no cluster is configured: set KUBECONFIG, pass --kubeconfig, or choose a context with "kubectl config use-context"',
  );
}

const claim = v.optional(v.unknown());
const CLAIMS = v.pipe(v.string(), v.parseJson(), v.object({ iss: claim, sub: claim, aud: claim }));

/** The server, and whom the id-token is from, about and for. A refresh changes none of them. */
function identityOf({ cluster, user }: Choice): string {
  const { 'id-token': idToken = '', ...provider } = user['auth-provider']?.config ?? {};
  const payload = Buffer.from(idToken.split('.')[1] ?? '', 'base64url').toString();
  const claims = v.parse(v.fallback(CLAIMS, {}), payload);
  return JSON.stringify([cluster.server, provider, claims]);
}

/** It keeps a copy of the environment, so only a login that needs it gets one. */
function userReader(first: Choice, flags: ConnectionFlags, env: Environment): () => UserEntry {
  const firstEnv = { ...env };
  return () => {
    const now = choose({ ...flags, context: first.contextName }, firstEnv);
    if (identityOf(now) === identityOf(first)) return now.user;
    throw new ConfigError('the kubeconfig now has another cluster or user in place of the first');
  };
}

export function resolveConnection(flags: ConnectionFlags, env: Environment): Connection {
  const choice = choose(flags, env);
  const { cluster, user, namespace } = choice;
  const server = serverUrl(cluster, user);
  const insecure = cluster['insecure-skip-tls-verify'] ?? false;
  const secure = server.protocol === 'https:';
  const ca = secure ? certificateAuthority(cluster) : undefined;
  return {
    server,
    ...wireOptions(cluster.server ?? '', env),
    namespace,
    ca: ca ?? (secure && !insecure ? systemAuthorities(env) : undefined),
    insecure,
    serverName: cluster['tls-server-name'],
    proxy: proxyFor(server, cluster['proxy-url'], env),
    compress: !cluster['disable-compression'],
    credentials: credentialsFor({
      user,
      rereadUser: user['auth-provider'] ? userReader(choice, flags, env) : undefined,
      secure,
      cluster: { ...cluster, 'certificate-authority-data': ca },
      env,
    }),
  };
}
