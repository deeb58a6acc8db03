// Announcing a member or a pod from the command line: what `create` and `heartbeat` share.

import { announce, type Announced } from '../../shared/coordination/announce.js';
import { findObject } from '../../shared/kube/discovery.js';
import { InputError } from '../../shared/lease/input-error.js';
import { POD_BACKED_LABEL, REAP_LABEL } from '../../shared/lease/labels.js';
import type { OwnerReference } from '../../shared/lease/objects.js';
import type { Presence } from '../../shared/lease/presence.js';
import { claimOf } from '../../shared/lease/stamp.js';
import { describeHolding } from '../../shared/lease/state.js';
import { holder, label, maxSkew } from '../arguments/common-flags.js';
import { toggle, ttlSeconds, value, type Values } from '../arguments/flag.js';
import { parseReference, parseTarget, type Reference } from '../arguments/target.js';
import { openCluster, type Cluster } from '../cluster.js';
import type { Invocation } from '../command.js';
import { EXIT, Failure } from '../exit.js';
import type { Streams } from '../output/streams.js';
import { labelForReaping, warnIfNoReaper } from './reaping.js';

export const PRESENCE_FLAGS = {
  ttl: ttlSeconds('How long it lasts unless renewed (default: what is stored, or 60s)', 1),
  holder: { ...holder, describe: 'Who holds it (default: NAME, or nobody for a pod)' },
  label,
  owner: value('Delete it with the object KIND/NAME, unless it has an owner', parseReference),
  'no-reap': toggle("Don't label the pod for reaping"),
  force: toggle('Shorten a shared Lease, relabel a kept pod, or change a system Lease'),
  'max-skew': maxSkew,
};

type PresenceInvocation = Invocation<Values<typeof PRESENCE_FLAGS>>;

export interface Plan extends Cluster {
  readonly want: Presence;
}

async function ownerReference(
  { client, namespace }: Cluster,
  { kind, name }: Reference,
): Promise<OwnerReference> {
  const { metadata, ...type } = await findObject(client, namespace, kind, name);
  return { ...type, name: metadata.name, uid: metadata.uid ?? '' };
}

export async function planPresence(invocation: PresenceInvocation): Promise<Plan> {
  const { flags, args } = invocation;
  const target = parseTarget(args[0]);
  if (target.forPod && flags.owner)
    throw new InputError("--owner: a pod's Lease is owned by the pod");
  if (target.forPod && POD_BACKED_LABEL in flags.label) {
    throw new InputError(`--label: ${POD_BACKED_LABEL} cannot be set on a pod's Lease`);
  }
  if (!target.forPod && flags['no-reap']) throw new InputError('--no-reap needs pod/NAME');
  const cluster = openCluster(invocation);
  const want = {
    ...target,
    namespace: cluster.namespace,
    holder: flags.holder,
    lockHolder: invocation.env.KUBECTL_LEASE_HOLDER,
    ttlSeconds: flags.ttl,
    labels: flags.label,
    owner: flags.owner && (await ownerReference(cluster, flags.owner)),
    force: flags.force,
    maxSkewMs: flags['max-skew'],
  };
  return { ...cluster, want };
}

export function warnIfNotShortened(
  streams: Streams,
  wanted: number | undefined,
  stored: number | undefined,
): void {
  if (wanted === undefined || stored === undefined || stored <= wanted) return;
  streams.warn(`the ttl stays ${stored}s, since others may count on it: --force shortens it`);
}

/** Creates or renews the Lease. Only then is a pod labelled, lest a stale Lease get it reaped. */
export async function establish(
  { flags, streams, env }: PresenceInvocation,
  { client, want }: Plan,
): Promise<Announced> {
  const warnings: string[] = [];
  const result = await announce(client, want, { onWarning: (text) => warnings.push(text) });
  if (result.kind === 'held') {
    throw new Failure(
      EXIT.busy,
      `lease ${want.name} is ${describeHolding(result.seen, client.now())}`,
    );
  }
  const { lease, pod } = result;
  warnIfNotShortened(streams, want.ttlSeconds, lease.spec?.leaseDurationSeconds);
  // Our webhook's warning asks for the consent that we are about to give.
  for (const text of warnings) if (!pod || !text.includes(REAP_LABEL)) streams.warn(text);
  if (!want.forPod || flags['no-reap']) return result;
  if (pod) {
    const warning = await labelForReaping(client, pod, flags.force);
    if (warning) streams.warn(warning);
  } else if (claimOf(lease).podUid === undefined) {
    streams.warn(
      `the Lease is not stamped: pod ${want.name} may not exist, or the webhook is not running`,
    );
  } else if (warnings.length === 0) {
    streams.warn(`you may not read pod ${want.name}, so whether it consents to reaping is unknown`);
  }
  await warnIfNoReaper(client, streams, env);
  return result;
}
