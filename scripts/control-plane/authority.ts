import 'reflect-metadata';
import * as x509 from '@peculiar/x509';
import { createPrivateKey, KeyObject, webcrypto } from 'node:crypto';
import { isIP } from 'node:net';

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const DAY_MS = 24 * 3600 * 1000;

/** Both in PEM form. */
export interface KeyPair {
  readonly cert: string;
  readonly key: string;
}

export interface Subject {
  /** To an API server, the user's name. */
  readonly name: string;
  /** The names and addresses that a server answers to. */
  readonly hosts?: readonly string[];
}

async function sign(name: string, extensions: x509.Extension[], by?: KeyPair): Promise<KeyPair> {
  const { subtle } = webcrypto;
  const keys = await subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
  const issuerKey = by && createPrivateKey(by.key).export({ type: 'pkcs8', format: 'der' });
  const certificate = await x509.X509CertificateGenerator.create({
    subject: `CN=${name}`,
    issuer: by ? new x509.X509Certificate(by.cert).subject : `CN=${name}`,
    notBefore: new Date(Date.now() - DAY_MS),
    notAfter: new Date(Date.now() + 365 * DAY_MS),
    signingAlgorithm: ALGORITHM,
    publicKey: keys.publicKey,
    signingKey: issuerKey
      ? await subtle.importKey('pkcs8', issuerKey, ALGORITHM, false, ['sign'])
      : keys.privateKey,
    extensions,
  });
  const key = KeyObject.from(keys.privateKey).export({ type: 'sec1', format: 'pem' });
  return { cert: `${certificate.toString('pem')}\n`, key: key.toString() };
}

export function createAuthority(name = 'local control plane'): Promise<KeyPair> {
  return sign(name, [
    new x509.BasicConstraintsExtension(true, undefined, true),
    new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
  ]);
}

/** A certificate that suits both a server and a client. */
export function issue(authority: KeyPair, { name, hosts = [] }: Subject): Promise<KeyPair> {
  const { serverAuth, clientAuth } = x509.ExtendedKeyUsage;
  const names = hosts.map((value) => ({ type: isIP(value) ? 'ip' : 'dns', value }) as const);
  const extensions = [
    new x509.ExtendedKeyUsageExtension([serverAuth, clientAuth]),
    ...(names.length > 0 ? [new x509.SubjectAlternativeNameExtension(names)] : []),
  ];
  return sign(name, extensions, authority);
}
