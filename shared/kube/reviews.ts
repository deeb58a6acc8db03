// What the API server says about the caller. Every authenticated user may ask.

import type { Client } from './client.js';

export interface Permission {
  readonly verb: string;
  readonly group: string;
  readonly resource: string;
  readonly subresource?: string;
  readonly namespace?: string | undefined;
  readonly name?: string;
}

export async function whoAmI(client: Client): Promise<string | undefined> {
  const review = await client.transport.json<{ status?: { userInfo?: { username?: string } } }>({
    method: 'POST',
    path: '/apis/authentication.k8s.io/v1/selfsubjectreviews',
    body: { apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview' },
  });
  return review.status?.userInfo?.username;
}

/** Asks about the caller, or, with the right to do so, about a service account. */
export async function isAllowed(
  client: Client,
  resourceAttributes: Permission,
  account?: { readonly namespace: string; readonly name: string },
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
  const review = await client.transport.json<{ status?: { allowed?: boolean } }>({
    method: 'POST',
    path: `/apis/authorization.k8s.io/v1/${kind.toLowerCase()}s`,
    body: { apiVersion: 'authorization.k8s.io/v1', kind, spec: { ...subject, resourceAttributes } },
  });
  return review.status?.allowed === true;
}
