// Starting a heartbeat from the command line: what `create`, `heartbeat` and `shell` share.

import { toggle, ttlSeconds, value, type Values } from '../../../shared/flags/flag.js';
import {
  planHeartbeat,
  type HeartbeatPlan,
  type HeartbeatRequest,
  type Subject,
} from '../../../shared/heartbeat/plan.js';
import { HeartbeatSession } from '../../../shared/heartbeat/session.js';
import { findObject } from '../../../shared/kube/discovery.js';
import { messageOf } from '../../../shared/kube/errors.js';
import { isKind } from '../../../shared/lease/kind.js';
import { POD_BACKED_LABEL } from '../../../shared/lease/labels.js';
import { Client } from '../../../shared/store/client.js';
import { formatSeconds } from '../../../shared/text/duration.js';
import { InputError } from '../../../shared/text/input-error.js';
import { openCluster } from '../../cli/cluster.js';
import type { Invocation } from '../../cli/command.js';
import { holder, label, maxSkew, reason } from '../../cli/common-flags.js';
import { namesAnObject, parseNamespace, parseReference, parseTarget } from '../../cli/target.js';
import { dryRunSuffix, printResult, type Printing } from '../../output/objects.js';
import { faultOf, type Streams } from '../../output/streams.js';
import { announceDeletion } from '../../reaping/announce.js';
import { namedServer } from '../../reaping/server-flag.js';

export const HEARTBEAT_FLAGS = {
  ttl: ttlSeconds('How long it lasts unless renewed (default: what is stored, or 60s)', 1),
  holder: { ...holder, describe: 'Who holds it (default: NAME, or nobody for a pod)' },
  reason,
  label,
  owner: value('Delete it with the object KIND/NAME, unless it has an owner', parseReference),
  'no-reap': toggle("Don't label the pod for reaping"),
  force: toggle(
    'Shorten a shared Lease, arm what is kept or a Namespace that exists, or change a system Lease',
  ),
  'max-skew': maxSkew,
};

type HeartbeatInvocation = Invocation<Values<typeof HEARTBEAT_FLAGS>>;

function subjectOf({ flags, args: [text = ''] }: HeartbeatInvocation): Subject {
  const target = namesAnObject(text) ? undefined : parseTarget(text);
  if (target?.forPod) {
    if (flags.owner) throw new InputError("--owner: a pod's Lease is owned by the pod");
    if (POD_BACKED_LABEL in flags.label)
      throw new InputError(`--label: ${POD_BACKED_LABEL} cannot be set on a pod's Lease`);
    return { kind: 'pod', name: target.name, reap: !flags['no-reap'] };
  }
  if (flags['no-reap']) throw new InputError('--no-reap needs pod/NAME');
  if (target) return { kind: 'member', name: target.name, watch: true };
  if (flags.holder ?? flags.owner)
    throw new InputError("--holder and --owner cannot be set on an object's Lease");
  const namespace = parseNamespace(text);
  if (namespace) return { kind: 'namespace', name: namespace };
  const { kind, name } = parseReference(text);
  return { kind: 'object', type: kind, name };
}

export async function planFromFlags(
  invocation: HeartbeatInvocation,
  more: Pick<HeartbeatRequest, 'continuous' | 'remove'> = {},
): Promise<[Client, HeartbeatPlan]> {
  const { flags, env, streams } = invocation;
  const subject = subjectOf(invocation);
  if (subject.kind !== 'member') namedServer(env);
  const { client, namespace } = openCluster(invocation);
  const owner =
    flags.owner && (await findObject(client, namespace, flags.owner.kind, flags.owner.name));
  const request = {
    ...more,
    subject,
    namespace,
    holder: flags.holder,
    lockHolder: env.KUBECTL_LEASE_HOLDER,
    ttlSeconds: flags.ttl,
    labels: flags.label,
    reason: flags.reason,
    owner: owner && {
      apiVersion: owner.apiVersion,
      kind: owner.kind,
      name: owner.metadata.name,
      uid: owner.metadata.uid ?? '',
    },
    force: flags.force,
    maxSkewMs: flags['max-skew'],
    onWait: (text: string) => streams.note(`Waiting: ${text}.`),
    onWarning: (text: string) => streams.warn(text),
  };
  return [client, await planHeartbeat(client, request)];
}

export function warnIfTtlDiffers(
  streams: Streams,
  wanted: number | undefined,
  stored: number | undefined,
): void {
  if (wanted === undefined || stored === undefined || stored === wanted) return;
  streams.warn(
    stored > wanted
      ? `the ttl stays ${formatSeconds(stored)}, since others may count on it: --force shortens it`
      : `going by a ttl of ${formatSeconds(stored)}, which the cluster stored in place of ${formatSeconds(wanted)}`,
  );
}

/** Says what the session has set to be deleted, and when it goes. */
export async function announce(
  invocation: Invocation,
  client: Client,
  { plan, armed, loop }: HeartbeatSession,
  removes?: boolean,
): Promise<void> {
  const { spec, title } = plan;
  if (title ? !armed : !isKind(loop.lease, 'owner')) return;
  await announceDeletion(invocation, client, {
    namespace: spec.namespace,
    lease: loop.lease,
    what: title ? [title] : [],
    pod: spec.forPod ? armed : undefined,
    removes,
  });
}

/** From then on it tells of each new fault in renewing, and of the recovery. */
export async function startSession(
  invocation: Invocation,
  client: Client,
  plan: HeartbeatPlan,
  intervalMs?: number,
): Promise<HeartbeatSession> {
  const [{ streams }, { spec }] = [invocation, plan];
  let failing: string | undefined;
  const session = await HeartbeatSession.start(client, plan, {
    intervalMs,
    onWarning: (text) => streams.warn(text),
    onError(error) {
      if (failing !== faultOf(error))
        streams.warn(`cannot renew, trying again: ${messageOf(error)}`);
      failing = faultOf(error);
    },
    onRenewed() {
      if (failing !== undefined) streams.note(`Renewed lease ${spec.name} again.`);
      failing = undefined;
    },
  });
  warnIfTtlDiffers(streams, spec.ttlSeconds, session.first.lease.spec?.leaseDurationSeconds);
  if (spec.owner && !session.first.lease.metadata.ownerReferences?.length)
    streams.warn(
      `--owner is not set: lease ${spec.name} is a lock, and must outlast its holder's work`,
    );
  await announce(invocation, client, session, spec.remove);
  return session;
}

export function printStart(printing: Printing, { plan, first }: HeartbeatSession): void {
  const { flags, streams } = printing;
  const outcome = first.created ? 'created' : 'renewed';
  if (!first.namespace || (flags.output && flags.output !== 'name'))
    return printResult(printing, first.lease, outcome);
  streams.line(plan.title + (flags.output ? '' : ` ${outcome}${dryRunSuffix(flags['dry-run'])}`));
}
