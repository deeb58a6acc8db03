// Which proxy to use, by the rules of Go's net/http. npm's proxy-from-env differs from them on
// CIDR ranges, subdomains and loopback, and kubeconfig users rely on all three.

import { BlockList, isIP } from 'node:net';
import { hostOf, portOf, type Environment } from './connection.js';
import { ConfigError } from './errors.js';

function inRange(host: string, address: string, bits: string | undefined): boolean {
  const version = isIP(address);
  if (version === 0 || version !== isIP(host)) return false;
  const [family, width] = version === 4 ? (['ipv4', 32] as const) : (['ipv6', 128] as const);
  const prefix = bits === undefined ? width : Number(bits);
  if (!/^\d+$/.test(bits ?? '0') || prefix > width) return false;
  const list = new BlockList();
  list.addSubnet(address, prefix, family);
  return list.check(host, family);
}

function exempts(rule: string, host: string, port: string): boolean {
  if (rule === '*') return true;
  const [address = '', bits] = rule.split('/');
  if (isIP(address)) return inRange(host, address, bits);
  const [, name = '', rulePort] = /^\[?(.*?)\]?(?::(\d+))?$/.exec(rule) ?? [];
  if (name === '' || (rulePort !== undefined && rulePort !== port)) return false;
  if (isIP(name) || isIP(host)) return inRange(host, name, undefined);
  const domain = name.replace(/^\*\./, '.');
  return domain.startsWith('.') ? host.endsWith(domain) : `.${host}`.endsWith(`.${domain}`);
}

function fromEnvironment(server: URL, env: Environment): string | undefined {
  const proxy =
    server.protocol === 'https:'
      ? env.HTTPS_PROXY || env.https_proxy
      : env.HTTP_PROXY || env.http_proxy;
  if (!proxy) return undefined;
  const host = hostOf(server);
  if (host === 'localhost') return undefined;
  const rules = `127.0.0.0/8,::1,${env.NO_PROXY || env.no_proxy || ''}`;
  const exempt = rules
    .split(',')
    .some((rule) => exempts(rule.trim().toLowerCase(), host, portOf(server)));
  if (exempt) return undefined;
  return proxy.includes('://') ? proxy : `http://${proxy}`;
}

export function proxyFor(
  server: URL,
  proxyUrl: string | undefined,
  env: Environment,
): URL | undefined {
  const text = proxyUrl ?? fromEnvironment(server, env);
  if (text === undefined) return undefined;
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url && /^(https?|socks5h?):$/.test(url.protocol)) return url;
  // The URL is not shown, since it may hold a password.
  throw new ConfigError('the proxy must be an http://, https:// or socks5:// URL');
}
