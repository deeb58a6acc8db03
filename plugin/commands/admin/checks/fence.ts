// Proves the server's admission policy: it tries what that must refuse, as the server, in dry runs.

import { hasStatus, isConflict } from '../../../../shared/kube/errors.js';
import type { Call } from '../../../../shared/kube/http/transport.js';
import { isCollectable } from '../../../../shared/lease/garbage.js';
import { NODE_LEASE_NAMESPACE, PROBE_LEASE } from '../../../../shared/lease/labels.js';
import { blankLease } from '../../../../shared/lease/lease.js';
import { PRODUCT } from '../../../../shared/product.js';
import { Client } from '../../../../shared/store/client.js';
import { isFenceRefusal, POLICY } from '../../../../shared/store/fence.js';
import { accountIn } from '../../../../shared/store/servers.js';
import { howToReapply, siblingName } from './advice.js';
import { fail, ok, type Checkup, type Finding } from './finding.js';

/** Of the Leases that --gc-selector selects, so many are read to find one that could be collected. */
const SAMPLE_SIZE = 20;

/** `barred`: by a role, or by another policy. */
type Outcome = 'fenced' | 'barred' | 'allowed';
type Attempts = Record<string, Promise<unknown>>;

function isImpersonationRefused(error: unknown): boolean {
  return hasStatus(error, 403) && error.message.includes('cannot impersonate');
}

async function outcomeOf(attempt: Promise<unknown>): Promise<Outcome> {
  try {
    await attempt;
    return 'allowed';
  } catch (error) {
    if (isFenceRefusal(error)) return 'fenced';
    if (isImpersonationRefused(error)) throw error;
    // Admission comes first, so an object that is missing or has changed has got past it.
    if (isConflict(error)) return 'allowed';
    if (hasStatus(error, 400, 403, 404, 422)) return 'barred';
    throw error;
  }
}

function trespass({ serverNamespace, webhook }: Checkup, dry: Client, call: Call): Attempts {
  const name = PROBE_LEASE;
  const pod = { metadata: { name, namespace: NODE_LEASE_NAMESPACE } };
  const changes = { metadata: { labels: { [name]: 'true' } } };
  return {
    'create any Lease in its namespace': dry
      .leases(serverNamespace)
      .save(blankLease(serverNamespace, name), call),
    'evict any pod': dry.pods(NODE_LEASE_NAMESPACE).evict(pod, call),
    ...(webhook && {
      'create any Secret in its namespace': dry
        .secrets(serverNamespace)
        .save({ metadata: { name } }, call),
      'rewrite its webhook': dry
        .webhookConfigurations()
        .patch(webhook.configuration, changes, call),
    }),
  };
}

async function isCollectionFenced(
  { client, report }: Checkup,
  dry: Client,
  call: Call,
): Promise<boolean> {
  if (!report?.gcSelector) return false;
  const { items } = await client.leases(undefined).list({
    labelSelector: report.gcSelector,
    fieldSelector: `metadata.namespace!=${NODE_LEASE_NAMESPACE}`,
    limit: SAMPLE_SIZE,
  });
  const { name, namespace } = items.find((lease) => isCollectable(lease))?.metadata ?? {};
  if (name === undefined) return false;
  return (await outcomeOf(dry.leases(namespace).delete({ metadata: { name } }, call))) === 'fenced';
}

async function explainGap(checkup: Checkup, gap: string): Promise<Finding> {
  const { client, account } = checkup;
  const names = new Set([`${account.name}-server`, siblingName(account.name, 'server')]);
  const found = await Promise.all(
    [...names].map((name) => client.resource(POLICY, undefined).find(name)),
  );
  const policy = found.find(Boolean)?.metadata.name;
  if (policy) {
    return fail(
      `ValidatingAdmissionPolicy ${policy} does not bite: ${gap}`,
      `take any wildcard role from the server's account, and restore the policy's bindings: ${await howToReapply(checkup)}`,
    );
  }
  const change = {
    value: 'admissionPolicy.enabled=true',
    flag: `add the policy ${PRODUCT}-server`,
  };
  const fix = `unless that is meant: ${await howToReapply(checkup, change)}`;
  return { grade: 'warn', text: `the server's admission policy is missing: ${gap}`, fix };
}

async function prove(checkup: Checkup): Promise<Finding> {
  const { client, account } = checkup;
  const dry = new Client(client.transport, true);
  const call = { asUser: `system:serviceaccount:${account.namespace}:${account.name}` };
  const outcomes = await Promise.all(
    Object.entries(trespass(checkup, dry, call)).map(async ([what, attempt]) => ({
      what,
      outcome: await outcomeOf(attempt),
    })),
  );
  const allowed = outcomes.filter(({ outcome }) => outcome === 'allowed').map(({ what }) => what);
  if (allowed.length > 0) return explainGap(checkup, `the server may ${allowed.join(', and ')}`);
  const fenced = outcomes.filter(({ outcome }) => outcome === 'fenced').length;
  if (fenced === 0)
    return { grade: 'skip', text: 'no dry run as the server got as far as its policy' };
  if (await isCollectionFenced(checkup, dry, call)) {
    return fail(
      "the server's admission policy does not let it collect what --gc-selector selects",
      "give the policy's variable matchesGcSelector the same rule, as docs/server.md shows",
    );
  }
  return ok(`the admission policy refused ${fenced} dry runs of what is not the server's business`);
}

export async function checkFence(checkup: Checkup): Promise<Finding> {
  const { client, report, server } = checkup;
  if (report?.namespaces && !report.webhook)
    return ok('the server is confined and has no webhook, so only its Roles limit it');
  if (report?.user && !accountIn(report))
    return { grade: 'skip', text: 'the server does not run as a service account' };
  // Under --as, the dry runs would be that user's.
  const { headers } = await client.transport.connection.credentials.get();
  try {
    if (!('Impersonate-User' in headers)) return await prove(checkup);
  } catch (error) {
    if (!isImpersonationRefused(error)) throw error;
  }
  if (report?.fenced && server?.state !== 'absent')
    return ok('the leader reports that the admission policy limits it');
  const text =
    report && server?.state !== 'absent'
      ? 'the leader reports no admission policy'
      : 'no leader reports on it';
  return {
    grade: 'skip',
    text: `${text}, and you may not impersonate the server, so ask an admin to run this check`,
  };
}
