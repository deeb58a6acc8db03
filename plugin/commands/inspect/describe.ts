import { choice } from '../../../shared/flags/flag.js';
import type { Environment } from '../../../shared/kube/config/connection.js';
import { hasStatus } from '../../../shared/kube/errors.js';
import { unlessForbidden } from '../../../shared/kube/retry.js';
import { isKind } from '../../../shared/lease/kind.js';
import type { Lease } from '../../../shared/lease/lease.js';
import { firstObserved } from '../../../shared/lease/state.js';
import { slotsAndTicketsSelector } from '../../../shared/lock/rules/slots.js';
import { PRODUCT } from '../../../shared/product.js';
import type { Client } from '../../../shared/store/client.js';
import { LeaseError } from '../../../shared/store/errors.js';
import { askTime, confirmServerTime } from '../../../shared/store/server-time.js';
import { objectScope, readObject } from '../../../shared/subjects/objects/dependents.js';
import { getOrAdvise } from '../../cli/advice.js';
import { openCluster, type Cluster } from '../../cli/cluster.js';
import { defineCommand, type Invocation } from '../../cli/command.js';
import { key } from '../../cli/common-flags.js';
import { EXIT } from '../../cli/exit.js';
import { openTarget } from '../../cli/lease-lookup.js';
import { checkTarget, parseNamespace, parseReference } from '../../cli/target.js';
import { serialise } from '../../output/objects.js';
import { describeDoom } from '../../reaping/announce.js';
import { OwnerTree } from '../../reaping/owner-tree.js';
import { readReaperStatus } from '../../reaping/reaper-status.js';
import { descriptionData } from './description-data.js';
import { formatDescription } from './description.js';
import { explainAbsence } from './gone.js';
import { holderPodOf } from './holder-pod.js';
import type { Stake } from './summary.js';

async function readStake(
  client: Client,
  lease: Lease,
  env: Environment,
): Promise<Stake | undefined> {
  const { name, namespace = '' } = lease.metadata;
  if (!isKind(lease, 'pod', 'owner', 'namespace')) return undefined;
  const status = await readReaperStatus(client, env, namespace);
  const tree = new OwnerTree({ client, namespace });
  const [owned] = isKind(lease, 'pod') ? [] : await tree.ownedBy([lease]);
  if (owned) return { status, owned };
  const pod = await client
    .pods(namespace)
    .find(name)
    .then((found) => found ?? ('missing' as const), unlessForbidden);
  const goesWith = typeof pod === 'object' ? await tree.leaseOf(pod) : undefined;
  return { status, pod: pod ?? 'forbidden', goesWith };
}

/** An object that has no Lease of its own may still go with its owner, or with its Namespace. */
async function withDoom(invocation: Invocation, noLease: LeaseError): Promise<LeaseError> {
  const scope = objectScope(openCluster(invocation));
  const { metadata } = await readObject(scope, parseReference(invocation.args[0] ?? ''));
  const owner = metadata.ownerReferences?.find(({ kind }) => kind === 'Namespace');
  // Only a pod's labels can get it reaped.
  const object = {
    metadata: { ...metadata, namespace: metadata.namespace ?? owner?.name, labels: {} },
  };
  const doom =
    object.metadata.namespace && (await describeDoom(scope.client, invocation.env, object));
  return doom ? new LeaseError('LOST', `${noLease.message}, but ${doom}`) : noLease;
}

async function readLease(
  invocation: Invocation,
  key: string | undefined,
): Promise<[Lease, Cluster]> {
  const [target, cluster] = await openTarget(invocation, key).catch(async (error: unknown) => {
    throw error instanceof LeaseError ? await withDoom(invocation, error) : error;
  });
  const { client, namespace } = cluster;
  const leases = client.leases(namespace);
  const found = await (target.forPod ? leases.find(target.name) : getOrAdvise(leases, target.name));
  if (found) return [checkTarget(target, found), cluster];
  const pod = await client.pods(namespace).get(target.name).catch(unlessForbidden);
  const doom = pod && (await describeDoom(client, invocation.env, pod));
  throw new Error(`pod ${target.name} has no Lease${doom ? `, but ${doom}` : ''}`);
}

export const describe = defineCommand({
  name: 'describe',
  usage: 'NAME|KIND/NAME',
  summary: 'Explain one Lease, and what will happen next',
  details:
    "It gives a summary in one sentence, then the holder, the reason, the owner, the dependents, how far off the holder's clock is, who is waiting, and events. For something that is gone it shows the Events of its deletion, and exits 1.",
  examples: [
    ['Who has the deploy lock, and who is next?', 'kubectl lease describe deploy'],
    ['Is pod web about to be reaped?', 'kubectl lease describe pod/web'],
    ['When does this preview go?', 'kubectl lease describe namespace/pr-42'],
    ['What deleted this Deployment?', 'kubectl lease describe deploy/web'],
    ['Count the waiters', "kubectl lease describe deploy -o json | jq '.waiters | length'"],
  ],
  flags: { key, output: choice('Print it for a script', ['json', 'yaml'], 'o') },
  arity: [1, 1],
  completes: ['leases', 'objects'],
  async run(invocation) {
    const [lease, { client, namespace }] = await readLease(invocation, invocation.flags.key).catch(
      async (error: unknown) => {
        // The rights that were given inside a Namespace go with it.
        const statuses = parseNamespace(invocation.args[0]) ? [403, 404] : [404];
        throw hasStatus(error, ...statuses) ? await explainAbsence(invocation, error) : error;
      },
    );
    const { name } = lease.metadata;
    const seen = firstObserved(lease, client.now());
    await confirmServerTime(client, [seen]);
    const stake = await readStake(client, lease, invocation.env);
    if (stake) await askTime(client);
    const labelSelector = slotsAndTicketsSelector(name);
    const slotsAndTickets = await client
      .leases(namespace)
      .list({ labelSelector })
      .catch(unlessForbidden);
    const fieldSelector = `involvedObject.name=${name}`;
    const events = await client.events(namespace).list({ fieldSelector }).catch(unlessForbidden);
    const holderPod = await holderPodOf(client, lease);
    const now = client.now();
    const description = {
      seen,
      holderPod,
      stake,
      slotsAndTickets: slotsAndTickets?.items.map((item) => firstObserved(item, now)),
      events: events?.items.filter(
        ({ involvedObject, source }) =>
          involvedObject?.uid === lease.metadata.uid ||
          (isKind(lease, 'pod') && source?.component === PRODUCT),
      ),
    };
    const { output } = invocation.flags;
    invocation.streams.write(
      output
        ? serialise(output, descriptionData(description, now))
        : formatDescription(description, now),
    );
    return EXIT.ok;
  },
});
