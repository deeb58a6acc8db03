// A team's Namespaces, which are called previews. The install's policy confines a member to them:
// see manifests/chart/teams/fence.yaml. Here a member makes one as that policy asks, and gives the
// team its rights inside. The server does not, since it would need the right to bind everywhere.

import { hasStatus, isConflict } from '../../kube/errors.js';
import type { Call } from '../../kube/http/transport.js';
import { RBAC, type RoleBinding } from '../../kube/kinds.js';
import type { KubeObject, Labels } from '../../kube/objects.js';
import { retry, unlessForbidden } from '../../kube/retry.js';
import { isAllowed } from '../../kube/reviews.js';
import { MANAGED_BY_LABEL, TEAM_LABEL } from '../../lease/labels.js';
import { PRODUCT } from '../../product.js';
import type { Client } from '../../store/client.js';
import { Refusal } from '../../store/errors.js';
import { findTeamBinding, teamOf } from '../../store/teams.js';
import { shortSha256 } from '../../text/digest.js';
import { ROLE_BINDING } from './arming.js';

/** The authorizer learns of a binding a moment after it is made. */
const CATCH_UP = { withinMs: 30_000, maxBackoffMs: 250 };

function mayWriteLeases(client: Client, namespace: string): Promise<boolean> {
  const need = { verb: 'create', group: 'coordination.k8s.io', resource: 'leases', namespace };
  return isAllowed(client, need);
}

/**
 * The caller's team whose preview `found`, or a new Namespace of this name, is. It refuses a member
 * that has no other way into the Namespace, and one whose rights are switched off.
 */
export async function teamFor(
  client: Client,
  memberships: readonly string[],
  name: string,
  found: KubeObject | undefined,
): Promise<string | undefined> {
  if (memberships.length === 0) return undefined;
  const refuse = (why: string): Refusal => new Refusal(`namespace ${name} cannot be armed: ${why}`);
  const team = memberships.find((one) =>
    found ? teamOf(found.metadata) === one : name.startsWith(`${one}-`),
  );
  if (team) {
    if (await isAllowed(client, { verb: 'create', resource: 'namespaces' })) return team;
    throw refuse('teams have no rights until an admin runs "kubectl lease enable-teams"');
  }
  if (await mayWriteLeases(client, name)) return undefined;
  const prefixes = memberships.map((one) => `${one}-`).join(' or ');
  throw refuse(
    found
      ? 'it exists, and is no preview of your team'
      : `the names of your team's previews begin with ${prefixes}`,
  );
}

/** What a new preview must carry. A member may ask for a stricter Pod Security level. */
export function previewLabels(team: string): Labels {
  return { [TEAM_LABEL]: team, 'pod-security.kubernetes.io/enforce': 'baseline' };
}

/**
 * The team's own binding owns these, so they go with the team. A new member may only create
 * bindings, so the name changes with the content.
 */
function bindingFor(team: string, owner: RoleBinding, role: string, from = owner): RoleBinding {
  const { name, uid = '' } = owner.metadata;
  const { subjects } = from;
  const hash = shortSha256(JSON.stringify([uid, subjects]), 8);
  return {
    metadata: {
      name: `${PRODUCT}-${role}-${hash}`,
      labels: { [MANAGED_BY_LABEL]: PRODUCT, [TEAM_LABEL]: team },
      ownerReferences: [
        { apiVersion: ROLE_BINDING.apiVersion, kind: 'ClusterRoleBinding', name, uid },
      ],
    },
    roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: role },
    subjects,
  };
}

/** Gives `admin` to the team's members of today, and `edit` to its developers, and waits for that to count. */
export async function admitTeam(
  client: Client,
  team: string,
  namespace: string,
  { signal }: Call,
): Promise<void> {
  const bindings = client.resource<RoleBinding>(ROLE_BINDING, namespace);
  const labelSelector = `${TEAM_LABEL},${MANAGED_BY_LABEL}=${PRODUCT}`;
  const [members, viewers, present] = await Promise.all([
    findTeamBinding(client, team),
    findTeamBinding(client, team, 'viewers'),
    bindings.list({ labelSelector }).catch(unlessForbidden),
  ]);
  if (!members || !viewers)
    throw new Refusal(`team ${team} lacks one of its ClusterRoleBindings: tell an admin`);
  const wanted = [bindingFor(team, members, 'admin'), bindingFor(team, members, 'edit', viewers)];
  const isIn = (all: readonly RoleBinding[], { metadata }: RoleBinding): boolean =>
    all.some((other) => other.metadata.name === metadata.name);
  const missing = wanted.filter((one) => !isIn(present?.items ?? [], one));
  // A policy looks the Namespace up in a cache, which may not have a new one yet.
  const untilKnown = { ...CATCH_UP, signal, isFinal: (error: unknown) => !hasStatus(error, 404) };
  const save = (binding: RoleBinding): Promise<unknown> =>
    retry(client.clock, () => bindings.save(binding), untilKnown).catch((error: unknown) => {
      if (!isConflict(error)) throw error;
    });
  await Promise.all(missing.map(save));
  if (client.dryRun) return;
  const late = new Error(`your team's rights in namespace ${namespace} did not come into force`);
  const check = async (): Promise<void> => {
    if (!(await mayWriteLeases(client, namespace))) throw late;
  };
  if (!present)
    await retry(client.clock, check, { ...CATCH_UP, signal, isFinal: (error) => error !== late });
  const { items } = present ?? (await bindings.list({ labelSelector }));
  for (const outdated of items.filter((one) => !isIn(wanted, one)))
    await bindings.delete(outdated).catch((error: unknown) => {
      if (!hasStatus(error, 404)) throw error;
    });
}
