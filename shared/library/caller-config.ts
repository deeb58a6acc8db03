import { hostOf, type Connection, type Credentials, type Environment } from '../kube/connection.js';
import { cachedCredentials } from '../kube/credentials.js';
import { ConfigError } from '../kube/errors.js';
import { proxyFor } from '../kube/proxy.js';
import type { KubeConfigLike } from './types.js';

/** A KubeConfig does its own caching of tokens, so it can be asked often. */
const REASK_MS = 10_000;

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

/** Takes the server and the credentials from a caller's own KubeConfig. */
export async function connectionFrom(
  config: KubeConfigLike,
  env: Environment,
): Promise<Connection> {
  const cluster = config.getCurrentCluster();
  if (!cluster) throw new ConfigError('the KubeConfig has no current cluster');
  const server = new URL(cluster.server);
  return {
    server,
    namespace: config.getContextObject(config.getCurrentContext())?.namespace || 'default',
    ca: (await applied(config)).ca?.toString(),
    insecure: cluster.skipTLSVerify ?? false,
    serverName: cluster.tlsServerName || hostOf(server),
    proxy: proxyFor(server, cluster.proxyUrl || undefined, env),
    compress: true,
    credentials: cachedCredentials(async () => {
      const { headers, auth, cert, key } = await applied(config);
      const basic = auth
        ? { Authorization: `Basic ${Buffer.from(auth).toString('base64')}` }
        : undefined;
      return {
        headers: { ...basic, ...headers },
        cert: cert?.toString(),
        key: key?.toString(),
        validForMs: REASK_MS,
      };
    }),
  };
}
