// With no authority in the kubeconfig, kubectl trusts the machine's, which is where a company puts
// its own. Node trusts a list that is built into it.

import { existsSync } from 'node:fs';
import tls from 'node:tls';
import { readCredentialFile } from './config-files.js';
import type { Environment } from './connection.js';

/** Where Debian and Alpine, Fedora, and openSUSE keep their bundles. */
const LINUX_BUNDLES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
];

/** Node 22.15 and later can read the keychain of macOS. */
interface NewerTls {
  readonly getCACertificates?: (type: 'default' | 'system') => string[];
}

/** In PEM form. Undefined leaves the choice to Node. */
export function systemAuthorities(env: Environment): string | undefined {
  const exists = (path: string | undefined): path is string => Boolean(path && existsSync(path));
  const bundle = [env.SSL_CERT_FILE, ...LINUX_BUNDLES].find(exists);
  if (bundle) {
    const files = [bundle, env.NODE_EXTRA_CA_CERTS].filter(exists);
    return files.map(readCredentialFile).join('\n');
  }
  const { getCACertificates: list } = tls as NewerTls;
  return list && [...list('default'), ...list('system')].join('\n');
}
