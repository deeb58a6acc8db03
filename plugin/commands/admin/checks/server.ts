import { unlessForbidden } from '../../../../shared/kube/retry.js';
import {
  LEADER_LEASE,
  PAUSE_LEASE,
  PROBE_LEASE,
  REAP_LABEL,
} from '../../../../shared/lease/labels.js';
import { blankLease, type Lease } from '../../../../shared/lease/lease.js';
import { holderOf } from '../../../../shared/lease/state.js';
import { PRODUCT } from '../../../../shared/product.js';
import { isAnonymous } from '../../../../shared/reaping/anonymity.js';
import { isDryRunLeader, reportOf } from '../../../../shared/reaping/report.js';
import { Client } from '../../../../shared/store/client.js';
import { isExempt } from '../../../../shared/subjects/pod/rules/stamp.js';
import { forbidsStamp, givesConsent } from '../../../../shared/subjects/rules/consent.js';
import { quote } from '../../../../shared/text/input-error.js';
import { listSome } from '../../../../shared/text/listing.js';
import { unknownsIn } from '../../../reaping/explain.js';
import { describeRestraints, restraintsOn } from '../../../reaping/restraints.js';
import { howToReapply, inspectServer } from './advice.js';
import { fail, ok, type Checkup, type Finding } from './finding.js';

/** A live leader renews every second, so several times in this period. */
const LEADER_WATCH_MS = 5000;
const LEADER_POLL_MS = 250;

/** The webhook answers a dry run of the probe Lease with a warning that names its version. */
async function probe(client: Client, namespace: string): Promise<string | undefined> {
  const warnings: string[] = [];
  await new Client(client.transport, true)
    .leases(namespace)
    .save(blankLease(namespace, PROBE_LEASE), { onWarning: (text) => warnings.push(text) });
  return warnings.find((text) => text.startsWith(`${PRODUCT} webhook`));
}

export async function checkWebhook(checkup: Checkup): Promise<Finding> {
  const { client, serverNamespace, report } = checkup;
  const served = report?.namespaces?.filter((name) => !isAnonymous(name)) ?? [
    checkup.namespace,
    'default',
  ];
  const namespace = [checkup.namespace, ...served].find(
    (name) => served.includes(name) && !isExempt(name, serverNamespace),
  );
  if (!namespace) return { grade: 'skip', text: 'the server works in no namespace that it stamps' };
  if (
    forbidsStamp((await client.namespaces().get(namespace).catch(unlessForbidden))?.metadata.labels)
  ) {
    return {
      grade: 'skip',
      text: `namespace ${namespace} has opted out of stamping: choose another with -n`,
    };
  }
  const answer = await probe(client, namespace);
  if (answer) return ok(`${answer} a dry run in namespace ${namespace}`);
  if (await probe(client, namespace)) {
    const text = 'it answered only one of two dry runs: a replica is slow, or out of reach';
    return { grade: 'warn', text, fix: inspectServer(checkup) };
  }
  if (checkup.isGuess) {
    const text = 'no webhook answered, and you cannot see whether the server is meant to have one';
    return { grade: 'warn', text, fix: 'ask an admin to run this command' };
  }
  return fail(
    `webhook unreachable: the API server got no answer from it, so new Leases are not stamped`,
    `if the certificate is sound, see that the pods are ready, and that the control plane may reach their port 10250: ${inspectServer(checkup)}`,
  );
}

/** For a leader that is renewing its Lease. */
async function checkWorking(checkup: Checkup, leader: Lease): Promise<Finding> {
  const { client, namespace, server } = checkup;
  const text = `${quote(holderOf(leader))} leads`;
  const problems = [
    ...new Set((server?.report ?? reportOf(leader))?.problems.map((problem) => problem.text)),
  ];
  if (problems.length > 0) {
    return fail(
      `${text}, but ${problems.join('; ')}`,
      `its log says where and why: ${inspectServer(checkup)}; correct the namespaces that it is given, or restore its roles: ${await howToReapply(checkup)}`,
    );
  }
  if (isDryRunLeader(leader)) {
    return {
      grade: 'warn',
      text: `${text}, but deletes nothing`,
      fix: await howToReapply(checkup, {
        value: 'dryRun=false',
        flag: "remove the server's --dry-run",
      }),
    };
  }
  const pause = await client
    .leases(namespace)
    .find(PAUSE_LEASE)
    .catch(() => 'unknown' as const);
  const servers = server ? [server] : [];
  const restraints = describeRestraints(
    restraintsOn(undefined, servers, typeof pause === 'object' ? [pause] : [], client.now()),
  );
  const unknown = unknownsIn({ state: 'running', server, pause });
  if (restraints.length === 0 && unknown.length > 0)
    return { grade: 'skip', text: `${text}, but you cannot see whether ${unknown.join(', or ')}` };
  if (restraints.length === 0) return ok(text);
  const fix = 'see "kubectl lease reaper status"; "kubectl lease reaper resume" ends it';
  return { grade: 'warn', text: `${text}, but is ${restraints.join(', and ')}`, fix };
}

export async function checkLeader(checkup: Checkup): Promise<Finding> {
  const { client, serverNamespace, server } = checkup;
  // Every user may get this Lease, but not watch it.
  const read = (): Promise<Lease | undefined> => client.leases(serverNamespace).find(LEADER_LEASE);
  const first = server?.leader ?? (await read());
  if (!first && checkup.isGuess) {
    return {
      grade: 'skip',
      text: `it is not in namespace ${serverNamespace}, and you may not look elsewhere`,
    };
  }
  const endMs = client.clock.monotonicMs() + LEADER_WATCH_MS;
  let lease = first;
  while (client.clock.monotonicMs() < endMs) {
    await client.clock.sleep(LEADER_POLL_MS);
    lease = await read();
    if (lease && holderOf(lease) && lease.spec?.renewTime !== first?.spec?.renewTime)
      return checkWorking(checkup, lease);
  }
  const why =
    lease && holderOf(lease)
      ? `is not being renewed by ${quote(holderOf(lease))}`
      : lease
        ? 'is free'
        : 'does not exist';
  return fail(
    `no leader, so no pod is reaped: lease ${serverNamespace}/${LEADER_LEASE} ${why}`,
    inspectServer(checkup),
  );
}

export async function checkConsent({ client, report }: Checkup): Promise<Finding> {
  const { items } = await client.namespaces().list({ labelSelector: REAP_LABEL });
  const names = items
    .filter(({ metadata }) => givesConsent(metadata.labels))
    .map(({ metadata }) => metadata.name)
    .filter((name) => report?.namespaces?.includes(name) ?? true);
  if (names.length === 0) return ok('no Namespace consents for all its pods');
  return {
    grade: 'warn',
    text: `anyone who may write Leases in these namespaces can have any pod there deleted: ${listSome(names)}`,
    fix: `if that is not meant: kubectl label namespace NAME ${REAP_LABEL}-`,
  };
}
