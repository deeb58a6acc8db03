// Takes the server and the credentials from a caller's own KubeConfig, which the caller may go on
// to point at another cluster.

import { readCredentialFile } from '../kube/config/config-files.js';
import {
  hostOf,
  wireOptions,
  type Connection,
  type Credentials,
  type CredentialSource,
  type Environment,
} from '../kube/config/connection.js';
import { CredentialCache } from '../kube/config/credential-cache.js';
import { credentialsFor } from '../kube/config/credentials.js';
import { allowedCommand } from '../kube/config/kuberc.js';
import { proxyFor } from '../kube/config/proxy.js';
import type { ExecEntry, UserEntry } from '../kube/config/schema.js';
import { ConfigError } from '../kube/errors.js';
import { secureContextFor } from '../kube/config/tls.js';
import type { KubeConfigUser } from '../kube/kinds.js';
import type { KubeConfigLike } from './types.js';

/** A KubeConfig does its own caching of tokens, so it can be asked every half of this. */
const VALID_MS = 20_000;

type CallerUser = Partial<Omit<KubeConfigUser, 'exec' | 'authProvider'>> & {
  readonly exec?: ExecEntry;
  readonly authProvider?: { readonly config?: Pick<UserEntry, 'exec' | 'tokenFile'> };
};

type CallerCluster = NonNullable<ReturnType<KubeConfigLike['getCurrentCluster']>> & {
  readonly caFile?: string;
  readonly caData?: string;
};

/** What a real KubeConfig has beyond the public type. */
interface CallerConfig extends KubeConfigLike {
  getCurrentUser?(): CallerUser | null;
}

interface AppliedOptions {
  readonly headers: Credentials['headers'];
  readonly auth?: string;
  readonly ca?: Buffer | string;
  readonly cert?: Buffer | string;
  readonly key?: Buffer | string;
}

async function applied(config: KubeConfigLike): Promise<AppliedOptions> {
  const options = { headers: {} };
  await config.applyToHTTPSOptions(options);
  return options;
}

function choiceOf(config: CallerConfig): string {
  const cluster = config.getCurrentCluster();
  const user = config.getCurrentUser?.();
  return JSON.stringify([config.getCurrentContext(), cluster?.server, user?.name]);
}

/**
 * The user, if it logs in by an exec plugin or a token file alone. A KubeConfig would refresh those
 * only once they have expired, and from a cache that can hold another cluster's token.
 */
function ownLogin(user: CallerUser): UserEntry | undefined {
  if (user.token || user.username || user.certFile || user.certData) return undefined;
  const { exec = user.authProvider?.config?.exec, impersonateUser: as } = user;
  const tokenFile = user.authProvider?.config?.tokenFile;
  if (!exec) return tokenFile ? { tokenFile, as } : undefined;
  const apiVersion = `client.authentication.k8s.io/${exec.apiVersion?.endsWith('/v1') ? 'v1' : 'v1beta1'}`;
  const { command, args, env } = structuredClone(exec);
  const given = { command, args, env, apiVersion };
  return { as, exec: { ...given, anyOutputVersion: true, interactiveMode: 'Never' } };
}

/** The KubeConfig's current user. It stays that user whatever becomes of the KubeConfig. */
class ChosenUser {
  readonly credentials: CredentialSource;
  readonly #choice: string;
  readonly #user: CallerUser;
  readonly #login: UserEntry | undefined;

  constructor(
    private readonly config: CallerConfig,
    private readonly cluster: CallerCluster,
    env: Environment,
  ) {
    this.#choice = choiceOf(config);
    // Shallow, because an auth-provider saves its new refresh token in the caller's object.
    this.#user = { ...config.getCurrentUser?.() };
    this.#login = ownLogin(this.#user);
    const { exec = this.#user.authProvider?.config?.exec } = this.#user;
    // The KubeConfig runs the plugin of a user who also has a token or a certificate.
    if (exec?.command && !this.#login) allowedCommand(exec.command, env);
    const where = { cluster: { server: cluster.server }, secure: true, env };
    this.credentials = this.#login
      ? credentialsFor({ ...where, user: this.#login })
      : new CredentialCache(() => this.#ask(), "the KubeConfig's login");
  }

  async authority(): Promise<string | undefined> {
    if (!this.#login) return (await applied(this.#asChosen())).ca?.toString();
    const { caFile, caData } = this.cluster;
    if (caFile) return readCredentialFile(caFile);
    return caData ? Buffer.from(caData, 'base64').toString() : undefined;
  }

  /** The KubeConfig has the same context, server and user name, with other credentials. */
  isReplaced(): boolean {
    const user = { ...this.config.getCurrentUser?.() };
    const isSame = JSON.stringify(user) === JSON.stringify(this.#user);
    return choiceOf(this.config) === this.#choice && !isSame;
  }

  #asChosen(): KubeConfigLike {
    const { config } = this;
    if (choiceOf(config) === this.#choice && !this.isReplaced()) return config;
    if (!config.getCurrentUser) throw new ConfigError("the KubeConfig's context has changed");
    return Object.assign(Object.create(config) as KubeConfigLike, {
      getCurrentUser: () => this.#user,
      getCurrentCluster: () => this.cluster,
    });
  }

  async #ask(): Promise<Credentials & { readonly validForMs: number }> {
    const { headers, auth, cert, key } = await applied(this.#asChosen());
    const basic = auth && { Authorization: `Basic ${Buffer.from(auth).toString('base64')}` };
    const pair = { cert: cert?.toString(), key: key?.toString() };
    if (cert) secureContextFor(pair);
    return { headers: { ...basic, ...headers }, ...pair, validForMs: VALID_MS };
  }
}

export async function connectionFrom(
  config: KubeConfigLike,
  env: Environment,
): Promise<Connection> {
  const current = config.getCurrentCluster();
  if (!current) throw new ConfigError('the KubeConfig has no current cluster');
  const cluster = { ...current };
  const server = new URL(cluster.server);
  let user = new ChosenUser(config, cluster, env);
  return {
    server,
    ...wireOptions(cluster.server, env),
    namespace: config.getContextObject(config.getCurrentContext())?.namespace || 'default',
    ca: await user.authority(),
    insecure: cluster.skipTLSVerify ?? false,
    serverName: cluster.tlsServerName || hostOf(server),
    proxy: proxyFor(server, cluster.proxyUrl || undefined, env),
    compress: true,
    credentials: {
      name: user.credentials.name,
      get: () => user.credentials.get(),
      invalidate(refused) {
        user.credentials.invalidate(refused);
        // Some callers rotate a token by loading it into their KubeConfig.
        if (user.isReplaced()) user = new ChosenUser(config, cluster, env);
      },
    },
  };
}
