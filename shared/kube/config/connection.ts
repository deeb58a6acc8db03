/** What one request needs to be let in. */
export interface Credentials {
  readonly headers: Readonly<Record<string, string | string[]>>;
  readonly cert?: string | undefined;
  readonly key?: string | undefined;
}

export interface Secrets {
  readonly token?: string | undefined;
  readonly cert?: string | undefined;
  readonly key?: string | undefined;
  readonly validForMs: number;
}

export interface CredentialSource {
  /** What `get` may be waiting for, in a message. */
  readonly name?: string | undefined;
  get(): Promise<Credentials>;
  /** The server answered 401 to these. */
  invalidate(refused: Credentials): void;
}

/** One API server, and how to reach it. */
export interface Connection {
  readonly server: URL;
  /** The address was written with its scheme's own port, which a URL forgets. */
  readonly namesDefaultPort?: boolean;
  readonly disableHttp2?: boolean;
  readonly namespace: string;
  readonly ca: string | undefined;
  readonly insecure: boolean;
  readonly serverName: string | undefined;
  readonly proxy: URL | undefined;
  readonly compress: boolean;
  readonly credentials: CredentialSource;
}

export type Environment = Readonly<Record<string, string | undefined>>;

/** A URL's host, without the brackets of an IPv6 address. */
export function hostOf(url: URL): string {
  return url.hostname.replace(/^\[|\]$/g, '');
}

/** What Go makes of a server's address and of its environment, beyond the URL. */
export function wireOptions(
  address: string,
  env: Environment,
): Pick<Connection, 'namesDefaultPort' | 'disableHttp2'> {
  const namesDefaultPort = /^(\w+:\/\/)?[^/]*:(443|80)(\/|$)/.test(address);
  return { namesDefaultPort, disableHttp2: Boolean(env.DISABLE_HTTP2) };
}

/** The host and port as they were written, since a front may route by that very text. */
export function authorityOf({ server, namesDefaultPort }: Connection): string {
  return namesDefaultPort ? `${server.hostname}:${portOf(server)}` : server.host;
}

export function portOf(url: URL): string {
  return url.port || (url.protocol === 'https:' ? '443' : '80');
}
