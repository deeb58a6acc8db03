// Helm and kubectl both go on after an object is refused, and make roles before policies. So the
// install cannot give members their rights: they would have them without the policy. This does,
// once it has seen the policy refuse, by roles that Kubernetes deletes with the policy.

import { hasStatus, messageOf } from '../../../../shared/kube/errors.js';
import type { ClusterRole } from '../../../../shared/kube/kinds.js';
import type { KubeObject } from '../../../../shared/kube/objects.js';
import { inParallel } from '../../../../shared/kube/parallel.js';
import type { Resource } from '../../../../shared/kube/resource.js';
import { retry } from '../../../../shared/kube/retry.js';
import { TEAM_LABEL } from '../../../../shared/lease/labels.js';
import { KEY_PREFIX, PRODUCT } from '../../../../shared/product.js';
import { Client } from '../../../../shared/store/client.js';
import { Refusal } from '../../../../shared/store/errors.js';
import { POLICY, POLICY_BINDING } from '../../../../shared/store/fence.js';
import { CLUSTER_ROLE } from '../../../../shared/store/servers.js';
import { CLUSTER_ROLE_BINDING, teamOf } from '../../../../shared/store/teams.js';
import { retryConflicts } from '../../../../shared/store/update.js';
import { admitTeam } from '../../../../shared/subjects/namespace/team.js';
import { listSome } from '../../../../shared/text/listing.js';
import { openCluster } from '../../../cli/cluster.js';
import { defineCommand } from '../../../cli/command.js';
import { EXIT } from '../../../cli/exit.js';
import { RECHECK_BINDING, RECHECK_POLICY, RECHECK_PROBE } from './recheck.js';

/** Says which part of the teams' machinery an object is. */
const PART_LABEL = `${KEY_PREFIX}teams`;
/** Members are bound to this. */
const MEMBERS_ROLE = `${PRODUCT}-teams`;
/** The fence refuses a Namespace of this name to everyone. */
const FENCE_PROBE = `${PRODUCT}-teams-probe`;
/** The API server looks for new policies once a second. */
const CATCH_UP = { withinMs: 10_000, maxBackoffMs: 250 };

interface PolicyBinding extends KubeObject {
  readonly spec: { readonly policyName: string };
}

function refuse(why: string): Refusal {
  return new Refusal(`teams cannot be enabled: ${why}`);
}

/** The chart refuses prefixes that overlap, but kustomize cannot. */
async function readPrefixes(client: Client): Promise<string[]> {
  const bindings = client.resource(CLUSTER_ROLE_BINDING, undefined);
  const { items } = await bindings.list({ labelSelector: TEAM_LABEL });
  const all = items.map(({ metadata }) => `${metadata.labels?.[TEAM_LABEL]}-`);
  const prefixes = [...new Set(all)].sort();
  for (const prefix of prefixes) {
    const longer = prefixes.find((other) => other !== prefix && other.startsWith(prefix));
    if (longer) throw refuse(`the prefixes ${prefix} and ${longer} overlap`);
    if (prefix.startsWith('kube-')) throw refuse(`the prefix ${prefix} is the cluster's own`);
  }
  return prefixes;
}

async function readFence(client: Client): Promise<{ policy: KubeObject; binding: KubeObject }> {
  const bindings = client.resource<PolicyBinding>(POLICY_BINDING, undefined);
  const [binding, second] = (await bindings.list({ labelSelector: `${PART_LABEL}=fence` })).items;
  if (!binding)
    throw refuse(
      'their policy is not installed. Set "teams" in the chart, or add the component "teams"',
    );
  if (second) throw refuse('two installs have teams, and a cluster can have only one that does');
  const { policyName } = binding.spec;
  const policy = await client.resource(POLICY, undefined).find(policyName);
  if (!policy) throw refuse(`their policy ${policyName} does not exist. Did the install fail?`);
  return { policy, binding };
}

function untilItRefuses(client: Client, policy: KubeObject, probeName: string): Promise<void> {
  const { name } = policy.metadata;
  const namespaces = new Client(client.transport, true).namespaces();
  const idle = refuse(`their policy ${name} refuses nothing`);
  const probe = (): Promise<void> =>
    namespaces.save({ metadata: { name: probeName } }).then(
      () => Promise.reject(idle),
      (error: unknown) => {
        if (!hasStatus(error, 403) || !error.message.includes(`'${name}'`)) throw error;
      },
    );
  return retry(client.clock, probe, { ...CATCH_UP, isFinal: (error) => error !== idle });
}

/** Kubernetes may be filling in a role's rules or a policy's status, or deleting an owner's role. */
async function upsert<T extends KubeObject>(resource: Resource<T>, wanted: T): Promise<void> {
  await retryConflicts(resource.client.clock, async () => {
    const found = await resource.find(wanted.metadata.name);
    const metadata = { ...found?.metadata, ...wanted.metadata };
    await resource.save({ ...found, ...wanted, metadata });
  });
}

/** Saves a role that takes the rules of the part `source`, and goes with `owner`. */
function relay(
  client: Client,
  { name, part, source }: { name: string; part: string; source: string },
  { apiVersion = '', kind = '', metadata: owner }: KubeObject,
): Promise<void> {
  const ownerReferences = [{ apiVersion, kind, name: owner.name, uid: owner.uid ?? '' }];
  return upsert(client.resource<ClusterRole>(CLUSTER_ROLE, undefined), {
    metadata: { name, labels: { [PART_LABEL]: part }, ownerReferences },
    aggregationRule: { clusterRoleSelectors: [{ matchLabels: { [PART_LABEL]: source } }] },
  });
}

function untilAggregated(client: Client): Promise<void> {
  const roles = client.resource<ClusterRole>(CLUSTER_ROLE, undefined);
  const empty = new Error(`the ClusterRole ${MEMBERS_ROLE} got no rules. Did the install fail?`);
  const check = async (): Promise<void> => {
    if (!(await roles.get(MEMBERS_ROLE)).rules?.length) throw empty;
  };
  return retry(client.clock, check, { ...CATCH_UP, isFinal: (error) => error !== empty });
}

/** RBAC cannot bind by reference, so each preview has a copy of its team's members and developers. */
async function updatePreviews(client: Client, prefixes: readonly string[]): Promise<void> {
  const { items } = await client.namespaces().list({ labelSelector: TEAM_LABEL });
  const failures = await inParallel(client.clock, items, async ({ metadata }) => {
    const { name } = metadata;
    const team = teamOf(metadata);
    if (!team || !prefixes.includes(`${team}-`) || metadata.deletionTimestamp) return [];
    try {
      await admitTeam(client, team, name, {});
      return [];
    } catch (error) {
      const found = await client.namespaces().find(name);
      return found && !found.metadata.deletionTimestamp ? [`${name} (${messageOf(error)})`] : [];
    }
  });
  const failed = listSome(failures.flat());
  if (failed) throw new Error(`teams are enabled, but these keep their earlier members: ${failed}`);
}

export const enableTeams = defineCommand({
  name: 'enable-teams',
  usage: '',
  summary: 'Give teams their rights, once their policy is in force',
  details:
    'A cluster admin runs it after installing with teams. It proves by a dry run that the policy which confines their members refuses, and then makes the ClusterRole that they are bound to. Kubernetes deletes that role with the policy. It also makes the policy kubectl-lease-team-recheck, which refuses the requests that a removed member still has on their way. Run it again after changing who is in a team: it brings the previews that exist up to date.',
  examples: [['After the install', 'kubectl lease enable-teams']],
  flags: {},
  arity: [0, 0],
  async run(invocation) {
    const { client } = openCluster(invocation);
    const [{ policy, binding }, prefixes] = await Promise.all([
      readFence(client),
      readPrefixes(client),
    ]);
    await untilItRefuses(client, policy, FENCE_PROBE);
    await upsert(client.resource(POLICY, undefined), RECHECK_POLICY);
    await upsert(client.resource(POLICY_BINDING, undefined), RECHECK_BINDING);
    await untilItRefuses(client, RECHECK_POLICY, RECHECK_PROBE);
    // An object with two owners stays while either does, so the rules pass through a role for each.
    const bound = { name: `${MEMBERS_ROLE}-bound`, part: 'bound', source: 'rights' };
    await relay(client, bound, binding);
    await relay(client, { name: MEMBERS_ROLE, part: 'enabled', source: 'bound' }, policy);
    await untilAggregated(client);
    await updatePreviews(client, prefixes);
    invocation.streams.line(`Teams are enabled: ${prefixes.join(', ') || 'there are none yet'}`);
    return EXIT.ok;
  },
});
