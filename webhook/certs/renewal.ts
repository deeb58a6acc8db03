// When the CA and the leaf must be replaced. Pure. One that cannot be used is due at once.

import { createPrivateKey, X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import { PRODUCT } from '../../shared/product.js';
import { BACKDATE_MS, type KeyPair } from './issuer.js';

const AUTHORITY_MARGIN_MS = 30 * 86_400_000;
/** As in cert-manager. */
const RENEW_AT_FRACTION = 2 / 3;

/** The Service's names, and loopback for a server that runs outside the cluster. */
export function hostsFor(namespace: string, name: string = PRODUCT): string[] {
  const service = `${name}.${namespace}`;
  const names = [`${service}.svc`, `${service}.svc.cluster.local`, service, name];
  return [...names, 'localhost', '127.0.0.1'];
}

function open({ cert, key }: KeyPair): X509Certificate | undefined {
  try {
    const certificate = new X509Certificate(cert);
    return certificate.checkPrivateKey(createPrivateKey(key)) ? certificate : undefined;
  } catch {
    return undefined;
  }
}

export function authorityDueMs(authority: KeyPair): number {
  const certificate = open(authority);
  // The issuer signs with no other kind of key.
  const curve = certificate?.publicKey.asymmetricKeyDetails?.namedCurve;
  if (!certificate?.ca || curve !== 'prime256v1') return -Infinity;
  return Date.parse(certificate.validTo) - AUTHORITY_MARGIN_MS;
}

export function leafDueMs(
  leaf: KeyPair,
  authority: KeyPair,
  hosts: readonly string[],
  validityMs: number,
): number {
  const certificate = open(leaf);
  const issuer = open(authority);
  if (!certificate || !issuer || !certificate.verify(issuer.publicKey)) return -Infinity;
  if (
    !hosts.every((host) => (isIP(host) ? certificate.checkIP(host) : certificate.checkHost(host)))
  )
    return -Infinity;
  const issuedMs = Date.parse(certificate.validFrom) + BACKDATE_MS;
  // Going by the shorter lifetime keeps replicas with different flags from undoing each other.
  const lifetimeMs = Math.min(Date.parse(certificate.validTo) - issuedMs, validityMs);
  return issuedMs + lifetimeMs * RENEW_AT_FRACTION;
}
