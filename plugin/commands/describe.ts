import { confirmServerTime } from '../../shared/coordination/server-time.js';
import type { Client } from '../../shared/kube/client.js';
import type { Environment } from '../../shared/kube/connection.js';
import { unlessForbidden } from '../../shared/kube/errors.js';
import { givesConsent } from '../../shared/lease/consent.js';
import { PRODUCT } from '../../shared/lease/labels.js';
import type { Lease } from '../../shared/lease/objects.js';
import { satellitesSelector } from '../../shared/lease/slots.js';
import { isPodBacked } from '../../shared/lease/stamp.js';
import { firstSeen } from '../../shared/lease/state.js';
import { checkTarget, parseTarget } from '../arguments/target.js';
import { openCluster } from '../cluster.js';
import { defineCommand } from '../command.js';
import { EXIT } from '../exit.js';
import { formatDescription } from '../output/description.js';
import type { PodFacts } from '../output/verdict.js';
import { isReaperRunning, namespaceLabels } from '../steps/reaping.js';

async function podFactsOf(client: Client, lease: Lease, env: Environment): Promise<PodFacts> {
  const { name, namespace = '' } = lease.metadata;
  const pod = await client
    .pods(namespace)
    .find(name)
    .then((found) => found ?? ('missing' as const), unlessForbidden);
  return {
    pod: pod ?? 'forbidden',
    namespaceLabels: await namespaceLabels(client, namespace),
    reaperRuns: await isReaperRunning(client, env),
  };
}

async function noLeaseFor(client: Client, namespace: string, name: string): Promise<Error> {
  const pod = await client.pods(namespace).get(name).catch(unlessForbidden);
  const danger = givesConsent(pod?.metadata.labels)
    ? `, but is labelled for reaping, so it will be reaped unless it gets one: "kubectl lease keep pod/${name}" saves it`
    : '';
  return new Error(`pod ${name} has no Lease${danger}`);
}

export const describe = defineCommand({
  name: 'describe',
  usage: 'NAME|pod/NAME',
  summary: 'Explain one Lease, and what will happen next',
  details:
    "It gives a verdict in one sentence, then the holder, the reason, the owner, how far off the holder's clock is, who is waiting, and events.",
  examples: [
    ['Who has the deploy lock, and who is next?', 'kubectl lease describe deploy'],
    ['Is pod web about to be reaped?', 'kubectl lease describe pod/web'],
  ],
  flags: {},
  arity: [1, 1],
  completes: ['leases'],
  async run(invocation) {
    const target = parseTarget(invocation.args[0]);
    const { client, namespace } = openCluster(invocation);
    const leases = client.leases(namespace);
    const found = await (target.forPod ? leases.find(target.name) : leases.get(target.name));
    if (!found) throw await noLeaseFor(client, namespace, target.name);
    const lease = checkTarget(target, found);
    const seen = firstSeen(lease, client.now());
    await confirmServerTime(client.transport, [seen]);
    const podFacts = isPodBacked(lease)
      ? await podFactsOf(client, lease, invocation.env)
      : undefined;
    const labelSelector = satellitesSelector(target.name);
    const satellites = await leases.list({ labelSelector }).catch(unlessForbidden);
    const fieldSelector = `involvedObject.name=${target.name}`;
    const events = await client.events(namespace).list({ fieldSelector }).catch(unlessForbidden);
    const now = client.now();
    const description = {
      seen,
      podFacts,
      satellites: satellites?.items.map((item) => firstSeen(item, now)),
      events: events?.items.filter(
        ({ involvedObject, source }) =>
          involvedObject?.uid === lease.metadata.uid || (podFacts && source?.component === PRODUCT),
      ),
    };
    invocation.streams.write(formatDescription(description, now));
    return EXIT.ok;
  },
});
