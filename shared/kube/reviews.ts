// What the API server says about the caller. Every authenticated user may ask.

import type {
  V1ResourceAttributes,
  V1SelfSubjectReview,
  V1SubjectAccessReview,
} from '@kubernetes/client-node';
import type { KubeClient } from './client.js';
import type { Call } from './http/transport.js';
import type { KubeObject } from './objects.js';

export type Permission = V1ResourceAttributes;
type SelfReview = KubeObject & Pick<V1SelfSubjectReview, 'status'>;

/** The reply also tells the API server's own time, and needs no right to write anything. */
export async function whoAmI(client: KubeClient, call?: Call): Promise<string | undefined> {
  const sentMs = client.clock.monotonicMs();
  const { metadata, status } = await client.json<Partial<SelfReview>>({
    ...call,
    method: 'POST',
    path: '/apis/authentication.k8s.io/v1/selfsubjectreviews',
    body: { apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview' },
  });
  client.transport.serverClock.observe(metadata?.creationTimestamp, sentMs);
  return status?.userInfo?.username;
}

/** Asks about the caller, or, with the right to do so, about a service account. */
export async function isAllowed(
  client: KubeClient,
  resourceAttributes: Permission,
  account?: { readonly namespace: string; readonly name: string },
  call?: Call,
): Promise<boolean> {
  const kind = account ? 'SubjectAccessReview' : 'SelfSubjectAccessReview';
  const subject = account && {
    user: `system:serviceaccount:${account.namespace}:${account.name}`,
    groups: [
      'system:authenticated',
      'system:serviceaccounts',
      `system:serviceaccounts:${account.namespace}`,
    ],
  };
  const review = await client.json<V1SubjectAccessReview>({
    ...call,
    method: 'POST',
    path: `/apis/authorization.k8s.io/v1/${kind.toLowerCase()}s`,
    body: { apiVersion: 'authorization.k8s.io/v1', kind, spec: { ...subject, resourceAttributes } },
  });
  return review.status?.allowed === true;
}
