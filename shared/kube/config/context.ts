// Chooses the cluster, user and namespace that kubectl would choose.

import { existsSync } from 'node:fs';
import { quote } from '../../text/input-error.js';
import { ConfigError } from '../errors.js';
import { readCredentialFile } from './config-files.js';
import type { Connection, Environment } from './connection.js';
import { credentialsFor } from './credentials.js';
import { loadKubeconfig, type ClusterEntry, type UserEntry } from './kubeconfig.js';
import { proxyFor } from './proxy.js';
import { systemAuthorities } from './system-authorities.js';

const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';

/** kubectl's global flags, under their own names. */
export interface ConnectionFlags {
  readonly kubeconfig?: string | undefined;
  readonly context?: string | undefined;
  readonly cluster?: string | undefined;
  readonly user?: string | undefined;
  readonly namespace?: string | undefined;
  readonly server?: string | undefined;
  readonly token?: string | undefined;
  readonly as?: string | undefined;
  readonly 'as-group'?: readonly string[] | undefined;
  readonly 'as-uid'?: string | undefined;
  readonly 'certificate-authority'?: string | undefined;
  readonly 'client-certificate'?: string | undefined;
  readonly 'client-key'?: string | undefined;
  readonly 'insecure-skip-tls-verify'?: boolean | undefined;
  readonly 'tls-server-name'?: string | undefined;
}

function named<T>(entries: ReadonlyMap<string, T>, what: string, name: string): T {
  const entry = entries.get(name);
  if (!entry) throw new ConfigError(`${what} ${quote(name)} does not exist in the kubeconfig`);
  return entry;
}

function overrideCluster(cluster: ClusterEntry, flags: ConnectionFlags): ClusterEntry {
  const caFile = flags['certificate-authority'];
  const insecure = flags['insecure-skip-tls-verify'];
  return {
    ...cluster,
    ...(flags.server && { server: flags.server, serverName: undefined }),
    ...(flags['tls-server-name'] && { serverName: flags['tls-server-name'] }),
    ...((caFile || insecure) && { caFile, insecure, caData: undefined }),
  };
}

function overrideUser(user: UserEntry, flags: ConnectionFlags): UserEntry {
  return {
    ...user,
    // A tokenFile still beats it, as in kubectl.
    ...(flags.token && { token: flags.token }),
    ...(flags['client-certificate'] && {
      certFile: flags['client-certificate'],
      certData: undefined,
    }),
    ...(flags['client-key'] && { keyFile: flags['client-key'], keyData: undefined }),
    ...(flags.as && { as: flags.as }),
    ...(flags['as-uid'] && { asUid: flags['as-uid'] }),
    ...(flags['as-group']?.length && { asGroups: flags['as-group'] }),
  };
}

function inClusterEntry(env: Environment): ClusterEntry | undefined {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = env;
  if (!host || !port || !existsSync(`${SERVICE_ACCOUNT}/token`)) return undefined;
  return {
    server: `https://${host.includes(':') ? `[${host}]` : host}:${port}`,
    caFile: `${SERVICE_ACCOUNT}/ca.crt`,
  };
}

function inClusterNamespace(env: Environment): string | undefined {
  if (!inClusterEntry(env)) return undefined;
  const path = `${SERVICE_ACCOUNT}/namespace`;
  return env.POD_NAMESPACE || (existsSync(path) ? readCredentialFile(path).trim() : undefined);
}

function serverUrl(cluster: ClusterEntry, user: UserEntry): URL {
  const { server = '', caFile, caData, insecure } = cluster;
  const usesTls = caFile || caData || insecure || user.certFile || user.certData;
  const text = server.includes('://') ? server : `${usesTls ? 'https' : 'http'}://${server}`;
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.protocol === 'https:' || url?.protocol === 'http:') return url;
  const shown = quote(server.replace(/[^/]*@/, ''));
  throw new ConfigError(`the server ${shown} must be an http(s) URL or a host:port pair`);
}

function certificateAuthority({ caFile, caData, insecure }: ClusterEntry): string | undefined {
  if (caFile && caData) {
    throw new ConfigError('certificate-authority and certificate-authority-data are both set');
  }
  if (insecure && (caFile || caData)) {
    throw new ConfigError('a certificate authority cannot be used with insecure-skip-tls-verify');
  }
  return caFile ? readCredentialFile(caFile) : caData;
}

interface Choice {
  readonly contextName: string | undefined;
  readonly cluster: ClusterEntry;
  readonly user: UserEntry;
  readonly namespace: string;
}

function choose(flags: ConnectionFlags, env: Environment): Choice {
  const config = loadKubeconfig(flags.kubeconfig, env);
  const contextName = flags.context || config.currentContext;
  const context = contextName ? named(config.contexts, 'context', contextName) : {};
  const cluster = flags.cluster
    ? named(config.clusters, 'cluster', flags.cluster)
    : config.clusters.get(context.cluster ?? '');
  const user = flags.user
    ? named(config.users, 'user', flags.user)
    : config.users.get(context.user ?? '');
  const namespace = flags.namespace || context.namespace || inClusterNamespace(env) || 'default';
  if (cluster?.server || flags.server) {
    const chosen = overrideCluster(cluster ?? {}, flags);
    return { contextName, cluster: chosen, user: overrideUser(user ?? {}, flags), namespace };
  }
  const inCluster = inClusterEntry(env);
  if (inCluster) {
    const tokenFile = flags.token ? undefined : `${SERVICE_ACCOUNT}/token`;
    const account = overrideUser({ tokenFile }, flags);
    return { contextName, cluster: overrideCluster(inCluster, flags), user: account, namespace };
  }
  if (context.cluster && !cluster) named(config.clusters, 'cluster', context.cluster);
  throw new ConfigError(
    contextName
      ? `context ${quote(contextName)} names no cluster that has a server`
      : 'no cluster is configured: set KUBECONFIG, pass --kubeconfig, or choose a context with "kubectl config use-context"',
  );
}

/** The server, and whom the id-token is from, about and for. A refresh changes none of them. */
function identityOf({ cluster, user }: Choice): string {
  const { idToken = '', issuer, clientId } = user.authProvider ?? {};
  let claims: unknown[] = [];
  try {
    const payload = Buffer.from(idToken.split('.')[1] ?? '', 'base64url').toString();
    const { iss, sub, aud } = JSON.parse(payload) as Record<string, unknown>;
    claims = [iss, sub, aud];
  } catch {
    // It is no id-token, so it matches none.
  }
  return JSON.stringify([cluster.server, issuer, clientId, claims]);
}

function rereadUser(first: Choice, flags: ConnectionFlags, env: Environment): UserEntry {
  const now = choose({ ...flags, context: first.contextName }, env);
  if (identityOf(now) === identityOf(first)) return now.user;
  throw new ConfigError('the kubeconfig now has another cluster or user in place of the first');
}

export function resolveConnection(flags: ConnectionFlags, env: Environment): Connection {
  const choice = choose(flags, env);
  const { cluster, user, namespace } = choice;
  const firstEnv = { ...env };
  const server = serverUrl(cluster, user);
  const secure = server.protocol === 'https:';
  const ca = secure ? certificateAuthority(cluster) : undefined;
  return {
    server,
    namespace,
    ca: ca ?? (secure && !cluster.insecure ? systemAuthorities(env) : undefined),
    insecure: cluster.insecure ?? false,
    serverName: cluster.serverName,
    proxy: proxyFor(server, cluster.proxyUrl, env),
    compress: !cluster.disableCompression,
    credentials: credentialsFor({
      user,
      rereadUser: () => rereadUser(choice, flags, firstEnv),
      secure,
      cluster: { ...cluster, caData: ca },
      env,
    }),
  };
}
