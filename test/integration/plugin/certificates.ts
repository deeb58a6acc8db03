// Certificates of kinds that the control plane's own authority does not issue.

import 'reflect-metadata';
import { KeyObject, webcrypto } from 'node:crypto';
import * as x509 from '@peculiar/x509';

export const rsa = (modulusLength: number) => ({
  name: 'RSASSA-PKCS1-v1_5',
  hash: 'SHA-256',
  publicExponent: new Uint8Array([1, 0, 1]),
  modulusLength,
});
const EC = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };

interface Issued {
  cert: string;
  key: string;
  name: string;
  algorithm: { name: string };
  privateKey: webcrypto.CryptoKey;
}

const LOOPBACK: x509.JsonGeneralName[] = [
  { type: 'ip', value: '127.0.0.1' },
  { type: 'ip', value: '::1' },
];

interface Options {
  by?: Issued;
  algorithm?: { name: string };
  names?: x509.JsonGeneralName[];
}

/** With no key identifiers. Without `by`, it is an authority. */
export async function certify(
  name: string,
  { by, algorithm = EC, names = LOOPBACK }: Options = {},
): Promise<Issued> {
  const keys = await webcrypto.subtle.generateKey(algorithm, true, ['sign', 'verify']);
  const { publicKey, privateKey } = keys as webcrypto.CryptoKeyPair;
  const certificate = await x509.X509CertificateGenerator.create({
    subject: `CN=${name}`,
    issuer: `CN=${by?.name ?? name}`,
    notBefore: new Date(Date.now() - 3_600_000),
    notAfter: new Date(Date.now() + 3_600_000),
    signingAlgorithm: by?.algorithm ?? algorithm,
    publicKey,
    signingKey: by?.privateKey ?? privateKey,
    extensions: [
      new x509.BasicConstraintsExtension(!by),
      ...(names.length > 0 ? [new x509.SubjectAlternativeNameExtension(names)] : []),
    ],
  });
  const key = KeyObject.from(privateKey).export({ type: 'pkcs8', format: 'pem' }).toString();
  return { cert: `${certificate.toString('pem')}\n`, key, name, algorithm, privateKey };
}
