// Creating or renewing a member's or a pod's Lease from the command line: what `create` and `heartbeat` share.

import { toggle, ttlSeconds, value, type Values } from '../../../shared/flags/flag.js';
import { createOrRenew, type Renewal } from '../../../shared/heartbeat/create-or-renew.js';
import { withHeartbeat } from '../../../shared/heartbeat/loop.js';
import { findObject } from '../../../shared/kube/discovery.js';
import type { Labels, OwnerReference } from '../../../shared/kube/objects.js';
import type { HeartbeatSpec } from '../../../shared/heartbeat/rules/renewal.js';
import { POD_BACKED_LABEL, REAP_LABEL } from '../../../shared/lease/labels.js';
import { backingOf } from '../../../shared/heartbeat/rules/stamp.js';
import { InputError } from '../../../shared/text/input-error.js';
import { openCluster, type Cluster } from '../../cli/cluster.js';
import type { Invocation } from '../../cli/command.js';
import { holder, label, maxSkew } from '../../cli/common-flags.js';
import { namesAnObject, parseReference, parseTarget, type Reference } from '../../cli/target.js';
import type { Streams } from '../../output/streams.js';
import { namedServer } from '../../reaping/outlook.js';
import { checkNoVeto, labelForReaping, warnIfNotReaping, warnIfOverruled } from './arming.js';
import { planTie, tieObject, warnIfControlled, type Tie } from './tie.js';

export const HEARTBEAT_FLAGS = {
  ttl: ttlSeconds('How long it lasts unless renewed (default: what is stored, or 60s)', 1),
  holder: { ...holder, describe: 'Who holds it (default: NAME, or nobody for a pod)' },
  label,
  owner: value('Delete it with the object KIND/NAME, unless it has an owner', parseReference),
  'no-reap': toggle("Don't label the pod for reaping"),
  force: toggle('Shorten a shared Lease, relabel a kept pod, or change a system Lease'),
  'max-skew': maxSkew,
};

type HeartbeatInvocation = Invocation<Values<typeof HEARTBEAT_FLAGS>>;

export interface Plan extends Cluster {
  readonly spec: HeartbeatSpec;
  /** For KIND/NAME, of a kind other than Pod. */
  readonly tie?: Tie | undefined;
}

async function ownerReference(
  { client, namespace }: Cluster,
  { kind, name }: Reference,
): Promise<OwnerReference> {
  const { metadata, ...type } = await findObject(client, namespace, kind, name);
  return { ...type, name: metadata.name, uid: metadata.uid ?? '' };
}

export async function planHeartbeat(invocation: HeartbeatInvocation): Promise<Plan> {
  const { flags, args } = invocation;
  const reference = namesAnObject(args[0]) ? parseReference(args[0] ?? '') : undefined;
  if (reference && (flags.holder ?? flags.owner))
    throw new InputError("--holder and --owner cannot be set on an object's Lease");
  const target = reference ? { name: '', forPod: false } : parseTarget(args[0]);
  if (target.forPod && flags.owner)
    throw new InputError("--owner: a pod's Lease is owned by the pod");
  if (target.forPod && POD_BACKED_LABEL in flags.label) {
    throw new InputError(`--label: ${POD_BACKED_LABEL} cannot be set on a pod's Lease`);
  }
  if (!target.forPod && flags['no-reap']) throw new InputError('--no-reap needs pod/NAME');
  const cluster = openCluster(invocation);
  const tie = reference && (await planTie(cluster, reference, flags.force));
  const spec = {
    ...target,
    ...tie?.spec,
    namespace: cluster.namespace,
    holder: flags.holder,
    lockHolder: invocation.env.KUBECTL_LEASE_HOLDER,
    ttlSeconds: flags.ttl,
    labels: flags.label,
    owner: flags.owner && (await ownerReference(cluster, flags.owner)),
    force: flags.force,
    maxSkewMs: flags['max-skew'],
  };
  return { ...cluster, spec, tie };
}

export function warnIfNotShortened(
  streams: Streams,
  wanted: number | undefined,
  stored: number | undefined,
): void {
  if (wanted === undefined || stored === undefined || stored <= wanted) return;
  streams.warn(`the ttl stays ${stored}s, since others may count on it: --force shortens it`);
}

/** Creates or renews the Lease. The pod is labelled afterwards, or a stale Lease could get it reaped. */
export async function establish(
  invocation: HeartbeatInvocation,
  plan: Plan,
  keepsRenewing = false,
): Promise<Renewal> {
  const [{ flags, streams }, { client, spec, tie }] = [invocation, plan];
  const arms = spec.forPod && !flags['no-reap'];
  const named = arms || tie ? namedServer(invocation.env) : undefined;
  const inherited = arms ? await checkNoVeto(client, spec.namespace) : undefined;
  const warnings: string[] = [];
  const result = await createOrRenew(client, spec, { onWarning: (text) => warnings.push(text) });
  const { lease, pod } = result;
  warnIfNotShortened(streams, spec.ttlSeconds, lease.spec?.leaseDurationSeconds);
  // Our webhook's warning asks for the consent that we are about to give.
  for (const text of warnings) if (!pod || !text.includes(REAP_LABEL)) streams.warn(text);
  if (!arms && !tie) return result;
  const arm = async (): Promise<void> => {
    if (tie) return tieObject(invocation, tie, lease);
    if (pod) await warnIfControlled(plan, pod, streams);
    await armReaping(invocation, plan, result, warnings, inherited);
    await warnIfNotReaping(plan, streams, named);
  };
  // One of those requests may go unanswered for longer than the ttl. The pod is watched later.
  if (!keepsRenewing || client.dryRun) await arm();
  else await withHeartbeat(client, spec, { ...result, pod: undefined }, {}, arm);
  return result;
}

async function armReaping(
  { flags, streams }: HeartbeatInvocation,
  { client, namespace, spec }: Plan,
  { lease, pod }: Renewal,
  warnings: readonly string[],
  inherited: Labels | undefined,
): Promise<void> {
  if (pod) {
    const warning = await labelForReaping(client, pod, inherited, flags.force);
    if (warning) streams.warn(warning);
    else warnIfOverruled(streams, namespace, inherited);
  } else if (backingOf(lease).podUid === undefined) {
    streams.warn(
      `the Lease is not stamped: pod ${spec.name} may not exist, or the webhook is not running`,
    );
  } else if (warnings.length === 0) {
    streams.warn(`you may not read pod ${spec.name}, so whether it consents to reaping is unknown`);
  }
}
