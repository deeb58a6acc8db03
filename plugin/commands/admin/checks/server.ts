import { Informer } from '../../../../shared/kube/informer.js';
import type { WebhookConfiguration } from '../../../../shared/kube/kinds.js';
import { Wait } from '../../../../shared/kube/wait.js';
import { forbidsStamp, givesConsent } from '../../../../shared/lease/consent.js';
import {
  DRY_RUN_REASON,
  LEADER_LEASE,
  PROBE_LEASE,
  REAP_LABEL,
} from '../../../../shared/lease/labels.js';
import { blankLease } from '../../../../shared/lease/lease.js';
import { isExempt } from '../../../../shared/lease/stamp.js';
import { holderOf, reasonOf } from '../../../../shared/lease/state.js';
import { PRODUCT } from '../../../../shared/product.js';
import { Client } from '../../../../shared/store/client.js';
import { quote } from '../../../../shared/text/input-error.js';
import { namespaceLabels } from '../../reaping.js';
import { APPLY, fail, inspectServer, ok, type Checkup, type Finding } from './finding.js';

/** A live leader renews every second, so several times in this period. */
const LEADER_WATCH_MS = 5000;

export function checkInstall(configuration: WebhookConfiguration | undefined): Finding {
  if (configuration) return ok('the webhook is configured');
  return fail(
    `not installed: there is no MutatingWebhookConfiguration ${PRODUCT}. Locks work without it; reaping does not`,
    APPLY,
  );
}

/** The webhook answers a dry run of the probe Lease with a warning that names its version. */
async function probe(client: Client, namespace: string): Promise<string | undefined> {
  const warnings: string[] = [];
  await new Client(client.transport, true)
    .leases(namespace)
    .save(blankLease(namespace, PROBE_LEASE), { onWarning: (text) => warnings.push(text) });
  return warnings.find((text) => text.startsWith(`${PRODUCT} webhook`));
}

export async function checkWebhook(checkup: Checkup): Promise<Finding> {
  const { client, serverNamespace } = checkup;
  const namespace = isExempt(checkup.namespace, serverNamespace) ? 'default' : checkup.namespace;
  if (forbidsStamp(await namespaceLabels(client, namespace))) {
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
  return fail(
    `webhook unreachable: the API server got no answer from it, so new Leases are not stamped`,
    `if the certificate is sound, see that the pods are ready, and that the control plane may reach their port 10250: ${inspectServer(checkup)}`,
  );
}

export async function checkLeader(checkup: Checkup): Promise<Finding> {
  const { client, serverNamespace } = checkup;
  const leases = client.leases(serverNamespace);
  const first = await leases.find(LEADER_LEASE);
  const wait = new Wait(client, { waitMs: LEADER_WATCH_MS });
  const informer = new Informer(leases, {
    ...wait.handlers,
    name: LEADER_LEASE,
    transform: (lease) => lease,
  });
  if (first) informer.put(first);
  void informer.run(wait.signal);
  let looks = 0;
  const renewed = await wait.until(async (fresh, call) => {
    // The first look follows the read above.
    if (looks++ > 0 && fresh) await informer.refresh(call);
    const [seen] = informer.values();
    return seen && holderOf(seen) && seen.spec?.renewTime !== first?.spec?.renewTime
      ? seen
      : Infinity;
  });
  const lease = renewed ?? informer.values()[0];
  if (renewed) {
    const text = `${quote(holderOf(renewed))} leads`;
    if (reasonOf(renewed) !== DRY_RUN_REASON) return ok(text);
    return {
      grade: 'warn',
      text: `${text}, but deletes nothing`,
      fix: "remove the server's --dry-run",
    };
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

export async function checkConsent({ client }: Checkup): Promise<Finding> {
  const { items } = await client.namespaces().list({ labelSelector: REAP_LABEL });
  const names = items
    .filter(({ metadata }) => givesConsent(metadata.labels))
    .map(({ metadata }) => metadata.name);
  if (names.length === 0) return ok('no Namespace consents for all its pods');
  const shown =
    names.slice(0, 10).join(', ') + (names.length > 10 ? `, and ${names.length - 10} more` : '');
  return {
    grade: 'warn',
    text: `anyone who may write Leases in these namespaces can have any pod there deleted: ${shown}`,
    fix: `if that is not meant: kubectl label namespace NAME ${REAP_LABEL}-`,
  };
}
