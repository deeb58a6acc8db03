// Starting a heartbeat from the command line: what `create`, `heartbeat` and `shell` share.

import { durationMs, toggle, ttlSeconds, value, type Values } from '../../../shared/flags/flag.js';
import { CLEAN_UP } from '../../../shared/heartbeat/exit.js';
import { HeartbeatSession } from '../../../shared/heartbeat/session.js';
import type { Subject } from '../../../shared/heartbeat/subject.js';
import { findObject } from '../../../shared/kube/discovery.js';
import { messageOf } from '../../../shared/kube/errors.js';
import type { OwnerReference } from '../../../shared/kube/objects.js';
import { isKind } from '../../../shared/lease/kind.js';
import { POD_BACKED_LABEL } from '../../../shared/lease/labels.js';
import { Client } from '../../../shared/store/client.js';
import { openSubject, type HeartbeatRequest, type Named } from '../../../shared/subjects/index.js';
import { releaseMarked } from '../../../shared/subjects/objects/marked.js';
import { formatSeconds } from '../../../shared/text/duration.js';
import { InputError } from '../../../shared/text/input-error.js';
import { systemClock } from '../../../shared/time/clock.js';
import { openCluster, type Cluster } from '../../cli/cluster.js';
import type { Invocation } from '../../cli/command.js';
import { annotation, holder, label, maxSkew, reason } from '../../cli/common-flags.js';
import { Failure } from '../../cli/exit.js';
import {
  namesAnObject,
  parseNamespace,
  parseReference,
  parseTarget,
  type Reference,
} from '../../cli/target.js';
import { dryRunSuffix, printResult, type Printing } from '../../output/objects.js';
import { faultOf, type Streams } from '../../output/streams.js';
import { Interruption } from '../../process/interruption.js';
import { announceDeletion, noteRemover } from '../../reaping/announce.js';
import { namedServer } from '../../reaping/server-flag.js';

export const HEARTBEAT_FLAGS = {
  ttl: ttlSeconds('How long it lasts unless renewed (default: what is stored, or 60s)', 1),
  holder: { ...holder, describe: 'Who holds it (default: NAME, or nobody for a pod)' },
  reason,
  label: {
    ...label,
    describe: 'A key=value label for the Lease, and for a Namespace; may be repeated',
  },
  annotation: { ...annotation, describe: 'The same for an annotation' },
  timeout: durationMs(
    'How long to wait for a terminating Namespace (default 5m), or for a new one to be usable (default 30s)',
  ),
  owner: value('Delete it with the object KIND/NAME, unless it has an owner', parseReference),
  'no-reap': toggle("Don't label the pod for reaping"),
  existing: toggle('Arm a Namespace that exists and was never armed, unless it is kept'),
  force: toggle(
    'As --existing, and also arm what is kept, shorten a shared Lease, or change a system Lease',
  ),
  'max-skew': maxSkew,
};

type HeartbeatInvocation = Invocation<Values<typeof HEARTBEAT_FLAGS>>;

/** A subject that has been checked, and whose Lease is yet to be written. */
export interface Opened {
  readonly client: Client;
  readonly named: Named;
  readonly subject: Subject;
}

function parseSubject({ flags, env, args: [text = ''] }: HeartbeatInvocation): Named {
  const { holder } = flags;
  const target = namesAnObject(text) ? undefined : parseTarget(text);
  if (flags.existing && !parseNamespace(text))
    throw new InputError('--existing needs namespace/NAME');
  if (target?.forPod) {
    if (flags.owner) throw new InputError("--owner: a pod's Lease is owned by the pod");
    if (POD_BACKED_LABEL in flags.label)
      throw new InputError(`--label: ${POD_BACKED_LABEL} cannot be set on a pod's Lease`);
    return { kind: 'pod', name: target.name, holder, reap: !flags['no-reap'] };
  }
  if (flags['no-reap']) throw new InputError('--no-reap needs pod/NAME');
  const lockHolder = env.KUBECTL_LEASE_HOLDER;
  if (target) return { kind: 'member', name: target.name, holder, lockHolder, watch: true };
  if (holder ?? flags.owner)
    throw new InputError("--holder and --owner cannot be set on an object's Lease");
  const namespace = parseNamespace(text);
  if (namespace) return { kind: 'namespace', name: namespace, timeoutMs: flags.timeout };
  const { kind, name } = parseReference(text);
  return { kind: 'owner', type: kind, name };
}

async function findOwner(
  { client, namespace }: Cluster,
  owner: Reference,
): Promise<OwnerReference> {
  const { apiVersion, kind, metadata } = await findObject(
    client,
    namespace,
    owner.kind,
    owner.name,
  );
  return { apiVersion, kind, name: metadata.name, uid: metadata.uid ?? '' };
}

export async function openFromFlags(
  invocation: HeartbeatInvocation,
  more: Pick<HeartbeatRequest, 'continuous' | 'remove'> = {},
): Promise<Opened> {
  const { flags, env, streams } = invocation;
  const parsed = parseSubject(invocation);
  if (parsed.kind !== 'member') namedServer(env);
  const cluster = openCluster(invocation);
  const { client, namespace } = cluster;
  const named = { ...parsed, owner: flags.owner && (await findOwner(cluster, flags.owner)) };
  const subject = await openSubject(client, named, {
    ...more,
    namespace,
    ttlSeconds: flags.ttl,
    labels: flags.label,
    annotations: flags.annotation,
    reason: flags.reason,
    existing: flags.existing,
    force: flags.force,
    maxSkewMs: flags['max-skew'],
    onWait: (text) => streams.note(`Waiting: ${text}.`),
    onWarning: (text) => streams.warn(text),
  });
  return { client, named, subject };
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

/** Says what the session has set to be deleted, and when it goes. What is marked to stay is freed first. */
export async function announce(
  invocation: Invocation,
  { client, named, subject }: Opened,
  { armed, loop, first }: HeartbeatSession,
  removes?: boolean,
): Promise<void> {
  const { title, terms } = subject;
  // A Lease that we have just made has adopted nothing but what we have just checked.
  if (!first.created || loop.lease !== first.lease) {
    const notes = await releaseMarked(client, loop.lease).catch((error: unknown) => [
      `Warning: the keep marks of what it owns are unchecked: ${messageOf(error)}`,
    ]);
    for (const line of notes) invocation.streams.note(line);
  }
  if (title ? !armed : !isKind(loop.lease, 'owner')) return;
  await announceDeletion(invocation, client, {
    namespace: terms.namespace,
    lease: loop.lease,
    what: title ? [title] : [],
    pod: named.kind === 'pod' ? armed : undefined,
    removes,
  });
  // Only the first write claims its time, and a slow start has renewed since.
  if (!removes && loop.lease !== first.lease) noteRemover(invocation, loop.lease);
}

/** After a signal, a write that is under way may finish, so that --rm can undo it. */
async function giveUpAfter(interruption: Interruption): Promise<never> {
  await systemClock.sleep(Infinity, interruption.signal);
  await systemClock.sleep(CLEAN_UP.timeoutMs);
  throw new Failure(interruption.exitCode, 'interrupted while waiting for the API server');
}

/** From then on it tells of each new fault in renewing, and of the recovery. */
export async function startSession(
  invocation: Invocation,
  opened: Opened,
  interruption: Interruption,
  intervalMs?: number,
): Promise<HeartbeatSession> {
  const { streams } = invocation;
  const { client, named, subject } = opened;
  const { name, ttlSeconds } = subject.terms;
  let failing: string | undefined;
  const starting = HeartbeatSession.start(client, subject, {
    intervalMs,
    interrupted: interruption.signal,
    onWarning: (text) => streams.warn(text),
    onError(error) {
      if (failing !== faultOf(error))
        streams.warn(`cannot renew, trying again: ${messageOf(error)}`);
      failing = faultOf(error);
    },
    onRenewed() {
      if (failing !== undefined) streams.note(`Renewed lease ${name} again.`);
      failing = undefined;
    },
  });
  const session = await Promise.race([starting, giveUpAfter(interruption)]).catch(
    (error: unknown) => {
      if (!interruption.signal.aborted || error !== interruption.signal.reason) throw error;
      throw new Failure(interruption.exitCode, `interrupted while waiting for ${subject.title}`);
    },
  );
  const { lease } = session.first;
  warnIfTtlDiffers(streams, ttlSeconds, lease.spec?.leaseDurationSeconds);
  if (named.kind === 'member' && named.owner && !lease.metadata.ownerReferences?.length)
    streams.warn(`--owner is not set: lease ${name} is a lock, and must outlast its holder's work`);
  await announce(invocation, opened, session, subject.terms.remove);
  return session;
}

export function printStart(printing: Printing, { named }: Opened, session: HeartbeatSession): void {
  const { flags, streams } = printing;
  const { lease, created } = session.first;
  const outcome = session.subject.outcome ?? (created ? 'created' : 'renewed');
  if (named.kind !== 'namespace' || (flags.output && flags.output !== 'name'))
    return printResult(printing, lease, outcome);
  const suffix = flags.output ? '' : ` ${outcome}${dryRunSuffix(flags['dry-run'])}`;
  streams.line(`namespace/${named.name}${suffix}`);
}
