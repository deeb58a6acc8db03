// The TLS settings that accept what kubectl accepts, and plain words for what OpenSSL refuses.

import { createPrivateKey, X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import tls from 'node:tls';
import { messageOf } from '../../text/error-text.js';
import { hostOf, type Connection, type Credentials } from './connection.js';
import { ConfigError } from './errors.js';

/** Go trusts any certificate that it is given, such as an intermediate. OpenSSL wants a root. */
const LIKE_GO = { allowPartialTrustChain: true };

const STRONGER = 'reissue it with an RSA key of at least 2048 bits, or an EC key';
const EXPLANATIONS: readonly (readonly [RegExp, string])[] = [
  [/EE certificate key too weak/i, `the key of the server's certificate is too short: ${STRONGER}`],
  [/CA (certificate )?key too/i, `the key of the certificate authority is too short: ${STRONGER}`],
  [/ee key too small/i, `the certificate's key is too short: ${STRONGER}`],
  [
    /(digest algorithm|ca md) too weak/i,
    'a certificate is signed with a weak hash, such as SHA-1: reissue it with SHA-256',
  ],
  [
    /^self.signed certificate(?! in)/i,
    "the server's certificate names itself as its issuer: either it is self-signed and not " +
      'trusted, or it has the same subject as its authority, and must be reissued with another',
  ],
];

/** The message of any error from making a connection, reworded if it is one of OpenSSL's riddles. */
export function explainTlsError(error: unknown): string {
  const message = messageOf(error).trim();
  return EXPLANATIONS.find(([pattern]) => pattern.test(message))?.[1] ?? message;
}

/**
 * Returns the key as OpenSSL reads it, and throws unless it is the certificate's. OpenSSL itself
 * lets a key of another type pass, and then fails every handshake.
 */
export function matchingKey(cert: string, key: string): string {
  // Talos writes PKCS #8 under this label. Go ignores the label.
  const relabelled = key.replace(/(-----(?:BEGIN|END) )ED25519 (?=PRIVATE KEY-----)/g, '$1');
  if (new X509Certificate(cert).checkPrivateKey(createPrivateKey(relabelled))) return relabelled;
  throw new Error('the key does not belong to the certificate');
}

/** Throws a ConfigError if the client certificate cannot be used. */
export function secureContextFor(
  { cert, key }: Pick<Credentials, 'cert' | 'key'>,
  ca?: string,
): tls.SecureContext {
  try {
    const usableKey = cert && key && matchingKey(cert, key);
    return tls.createSecureContext({ ca, cert, key: usableKey, ...LIKE_GO });
  } catch (cause) {
    throw new ConfigError(`cannot use the client certificate and key: ${explainTlsError(cause)}`, {
      cause,
    });
  }
}

function checkIdentity(name: string, certificate: tls.PeerCertificate): Error | undefined {
  // Like Go, go by the alternative names alone. Node would fall back on the subject's common name.
  // Some of its releases, such as 24.17, take an IPv6 address for a host name. OpenSSL does not.
  const isValid = isIP(name)
    ? new X509Certificate(certificate.raw).checkIP(name)
    : !tls.checkServerIdentity(name, { ...certificate, subject: {} });
  if (isValid) return undefined;
  const message = certificate.subjectaltname
    ? `the certificate is valid for ${certificate.subjectaltname}, not for ${name}`
    : `the certificate has no subject alternative name: reissue it with one for ${name}`;
  return Object.assign(new Error(message), { code: 'ERR_TLS_CERT_ALTNAME_INVALID' });
}

export function tlsOptions(
  connection: Connection,
  credentials: Pick<Credentials, 'cert' | 'key'>,
): tls.ConnectionOptions {
  const name = connection.serverName ?? hostOf(connection.server);
  if (connection.ca !== undefined && !connection.ca.includes('-----BEGIN CERTIFICATE-----')) {
    throw new ConfigError('the certificate authority is not a PEM certificate');
  }
  return {
    secureContext: secureContextFor(credentials, connection.ca),
    rejectUnauthorized: !connection.insecure,
    // SNI may not carry an address, but the certificate is still checked against it.
    servername: isIP(name) ? '' : name,
    checkServerIdentity: (_, certificate) => checkIdentity(name, certificate),
  };
}
