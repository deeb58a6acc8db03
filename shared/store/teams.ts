// Teams, as an admin's ClusterRoleBindings record them. A team's name is its prefix, less the dash.

import type { V1SelfSubjectRulesReview } from '@kubernetes/client-node';
import type { Call } from '../kube/http/transport.js';
import { RBAC, type RoleBinding } from '../kube/kinds.js';
import type { KubeObject, Metadata } from '../kube/objects.js';
import { unlessForbidden } from '../kube/retry.js';
import { TEAM_LABEL, TEAM_NAMESPACE_ANNOTATION } from '../lease/labels.js';
import { KEY_PREFIX, PRODUCT } from '../product.js';
import { isNamespace } from '../text/names.js';
import type { Client } from './client.js';

export const CLUSTER_ROLE_BINDING = {
  apiVersion: `${RBAC}/v1`,
  kind: 'ClusterRoleBinding',
  plural: 'clusterrolebindings',
};

/** The caller's teams. Members may `use` one, and developers too may `view` it. A wildcard names none. */
export async function readTeams(client: Client, verb: 'use' | 'view'): Promise<string[]> {
  const kind = 'SelfSubjectRulesReview';
  const review = await client
    .json<V1SelfSubjectRulesReview>({
      method: 'POST',
      path: '/apis/authorization.k8s.io/v1/selfsubjectrulesreviews',
      // It must name a namespace, and reports the cluster-wide rules with that one's.
      body: { apiVersion: 'authorization.k8s.io/v1', kind, spec: { namespace: 'default' } },
    })
    .catch(unlessForbidden);
  return (review?.status?.resourceRules ?? [])
    .filter(({ apiGroups }) => apiGroups?.includes(KEY_PREFIX.slice(0, -1)))
    .filter(({ resources, verbs }) => resources?.includes('teams') && verbs.includes(verb))
    .flatMap(({ resourceNames }) => resourceNames ?? []);
}

/** The team whose preview this Namespace is. */
export function teamOf({ name, labels }: Metadata): string | undefined {
  const team = labels?.[TEAM_LABEL];
  return team && name.startsWith(`${team}-`) ? team : undefined;
}

/** The binding of a team's members, or that of its viewers, who are its members and its developers. */
export function findTeamBinding(
  client: Client,
  team: string,
  whose: 'members' | 'viewers' = 'members',
  call?: Call,
): Promise<RoleBinding | undefined> {
  const name = `${PRODUCT}-team-${team}${whose === 'viewers' ? '-viewers' : ''}`;
  return client.resource<RoleBinding>(CLUSTER_ROLE_BINDING, undefined).find(name, call);
}

/**
 * Where to keep an Event about `about`, if it is a preview: in its team's own namespace. That comes
 * from what an admin wrote, so no tenant can aim an Event at another's namespace.
 */
export async function teamNamespaceOf(
  client: Client,
  about: KubeObject,
  call?: Call,
): Promise<string | undefined> {
  const team = about.kind === 'Namespace' && teamOf(about.metadata);
  if (!team) return undefined;
  const binding = await findTeamBinding(client, team, 'members', call).catch(unlessForbidden);
  const namespace = binding?.metadata.annotations?.[TEAM_NAMESPACE_ANNOTATION] ?? '';
  return isNamespace(namespace) ? namespace : undefined;
}
