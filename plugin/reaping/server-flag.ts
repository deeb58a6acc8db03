// How the user says where the server is.

import { value } from '../../shared/flags/flag.js';
import type { Environment } from '../../shared/kube/config/connection.js';
import { LEADER_LEASE } from '../../shared/lease/labels.js';
import { InputError } from '../../shared/text/input-error.js';
import { checkNamespace, isNamespace } from '../../shared/text/names.js';
import { listTitles } from './explain.js';

export const SERVER_FLAGS = {
  'server-namespace': value(
    'Where the server runs (default: $KUBECTL_LEASE_SERVER_NAMESPACE, or wherever it is found)',
    checkNamespace,
  ),
};

export function describeUnconfirmed(namespaces: readonly string[]): string {
  return `nothing shows that lease ${LEADER_LEASE} in namespace ${listTitles(namespaces)} is a server's: if it is, name that namespace with --server-namespace`;
}

/** Undefined unless the user has said where the server runs. */
export function namedServer(env: Environment, flag?: string): string | undefined {
  const name = flag ?? (env.KUBECTL_LEASE_SERVER_NAMESPACE || undefined);
  if (name === undefined || isNamespace(name)) return name;
  throw new InputError('KUBECTL_LEASE_SERVER_NAMESPACE is not the name of a namespace');
}
