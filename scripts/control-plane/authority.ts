// The local control plane's certificates, from the server's own issuer.

import { issueAuthority, issueLeaf, type KeyPair } from '../../webhook/certs/issuer.js';

export type { KeyPair };

const DAY_MS = 86_400_000;

export interface Subject {
  /** To an API server, the user's name. */
  readonly name: string;
  /** The names and addresses that a server answers to. */
  readonly hosts?: readonly string[];
}

export function createAuthority(name = 'local control plane'): Promise<KeyPair> {
  return issueAuthority(Date.now() - DAY_MS, name);
}

/** A certificate that suits both a server and a client. */
export function issue(authority: KeyPair, { name, hosts = [] }: Subject): Promise<KeyPair> {
  return issueLeaf(authority, hosts, Date.now() - DAY_MS, 365 * DAY_MS, name);
}
