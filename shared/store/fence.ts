// The fence is the admission policy that limits the server's account: see manifests/chart/fence/.

import { hasStatus, messageOf } from '../kube/errors.js';
import type { Call } from '../kube/http/transport.js';
import { newLease } from '../lease/kind.js';
import { PROBE_LEASE } from '../lease/labels.js';
import { Client } from './client.js';

export const POLICY = {
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind: 'ValidatingAdmissionPolicy',
  plural: 'validatingadmissionpolicies',
};
export const POLICY_BINDING = {
  ...POLICY,
  kind: 'ValidatingAdmissionPolicyBinding',
  plural: 'validatingadmissionpolicybindings',
};

/** Whether the fence refused this, and not a role or another policy. */
export function isFenceRefusal(error: unknown): boolean {
  return (
    hasStatus(error, 403) && /ValidatingAdmissionPolicy .*: the server may /.test(messageOf(error))
  );
}

/** For a client with the server's account. It tries, as a dry run, what only the fence forbids it. */
export async function isFenced(
  client: Client,
  serverNamespace: string,
  call?: Call,
): Promise<boolean> {
  const leases = new Client(client.transport, true).leases(serverNamespace);
  try {
    await leases.save(newLease('lock', serverNamespace, PROBE_LEASE), call);
    return false;
  } catch (error) {
    if (isFenceRefusal(error)) return true;
    throw error;
  }
}
