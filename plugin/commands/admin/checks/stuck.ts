// Namespaces that were armed, and are stuck terminating or will never go.

import { byName } from '../../../../shared/kube/resource.js';
import { LEADER_LEASE, NAMESPACE_LEASE } from '../../../../shared/lease/labels.js';
import type { Lease } from '../../../../shared/lease/lease.js';
import type { ArmedNamespace } from '../../../../shared/reaping/forecast.js';
import { FOREGROUND_FINALIZER, type Holdup } from '../../../../shared/reaping/holdups.js';
import { clusterTimeMs, parseTime } from '../../../../shared/time/now.js';
import { armedAmong, readBindings, withRights } from '../../../reaping/armed-namespace.js';
import { describeStuck, holdupsOf, remedyFor } from '../../../reaping/holdups.js';
import { ok, type Checkup, type Finding } from './finding.js';

const MAX_EXPLAINED = 10;
/** A pod has 30 s to stop, by default. */
const ROUTINE_MS = 60_000;

/** Any deletion may wait for this at first. */
function isRoutine({ cause, name = '' }: Holdup): boolean {
  const isBuiltIn = name === FOREGROUND_FINALIZER || /(^|\.)kubernetes\.io\//.test(name);
  return cause === 'content' || cause === 'unknown' || isBuiltIn;
}

function isStuck(subject: ArmedNamespace, nowMs: number): boolean {
  const beganMs = parseTime(subject.object.metadata.deletionTimestamp) ?? -Infinity;
  return holdupsOf(subject).some((holdup) => !isRoutine(holdup) || nowMs - beganMs > ROUTINE_MS);
}

function waitsForApi(subject: ArmedNamespace): boolean {
  return holdupsOf(subject).some(({ cause }) => cause === 'api');
}

export async function checkStuckNamespaces(checkup: Checkup): Promise<Finding> {
  const { client, server, report, role } = checkup;
  const named = async (name: string): Promise<readonly Lease[]> =>
    (await client.leases(undefined).list(byName(name))).items;
  const [namespaces, leases, leaders, bindings] = await Promise.all([
    client.wholeNamespaces().list({}),
    named(NAMESPACE_LEASE),
    named(LEADER_LEASE),
    readBindings(client),
  ]);
  const found = armedAmong(namespaces.items, [...leases, ...leaders], bindings);
  const search = { servers: server ? [server] : [], unconfirmed: [], isComplete: true };
  // If the install deletes no Namespace at all, the check of its role says so.
  const armed =
    role && !report?.namespaces
      ? await withRights(client, search, found, bindings)
      : found.map((one): ArmedNamespace => ({ ...one, right: 'unknown' }));
  const nowMs = clusterTimeMs(client.now());
  const stuck = armed
    .filter((one) => isStuck(one, nowMs))
    .sort((a, b) => Number(waitsForApi(b)) - Number(waitsForApi(a)));
  if (stuck.length === 0) return ok('none that was armed is stuck, or will never go');
  const shown = stuck.slice(0, MAX_EXPLAINED);
  const rest = stuck.length - shown.length;
  const texts = shown.map(describeStuck);
  if (rest > 0) texts.push(`"kubectl lease reaper status -A" shows ${rest} more`);
  const remedies = shown.flatMap((one) =>
    holdupsOf(one).map((holdup) => remedyFor(one.object.metadata.name, holdup)),
  );
  return {
    // An unavailable API holds up every Namespace in the cluster.
    grade: stuck.some(waitsForApi) ? 'fail' : 'warn',
    text: texts.join('; '),
    fix: [...new Set(remedies)].join('; '),
  };
}
