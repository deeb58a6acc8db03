// What --all-namespaces means to a team's members and developers, who may not list across the cluster.

import { hasStatus } from '../../shared/kube/errors.js';
import { inParallel } from '../../shared/kube/parallel.js';
import { unlessForbidden } from '../../shared/kube/retry.js';
import { readTeams } from '../../shared/store/teams.js';
import type { Cluster } from './cluster.js';

export const TEAM_VIEW =
  "you may not list across the cluster, so this shows only your teams' Namespaces";

/**
 * Reads the current namespace and each that has a team's prefix, in order, and passes over those that
 * are forbidden. `refusal` is what the cluster-wide list threw. For someone in no team, it stands.
 */
export async function inTeamNamespaces<T>(
  { client, namespace }: Pick<Cluster, 'client' | 'namespace'>,
  refusal: unknown,
  read: (namespace: string) => Promise<T>,
): Promise<T[]> {
  const teams = hasStatus(refusal, 403) ? await readTeams(client, 'view') : [];
  if (teams.length === 0) throw refusal;
  const { items } = await client.namespaces().list({});
  const names = items
    .map(({ metadata }) => metadata.name)
    .filter((name) => name === namespace || teams.some((team) => name.startsWith(`${team}-`)));
  const found = await inParallel(client.clock, names, (name) => read(name).catch(unlessForbidden));
  return found.filter((one) => one !== undefined);
}
