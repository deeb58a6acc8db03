// What the commands that tie objects to a Lease, or free them, share.

import {
  inBatches,
  isKept,
  resourceOf,
  titleOf,
  type Dependent,
  type ObjectScope,
} from '../../../shared/heartbeat/dependents.js';
import type { Environment } from '../../../shared/kube/config/connection.js';
import { Discovery } from '../../../shared/kube/discovery.js';
import { Informer } from '../../../shared/kube/informer.js';
import { keyOf, type KubeObject } from '../../../shared/kube/objects.js';
import { unlessForbidden } from '../../../shared/kube/retry.js';
import { consentIn } from '../../../shared/reaping/consent.js';
import { durationMsOf } from '../../../shared/lease/expiry.js';
import { REAP_LABEL } from '../../../shared/lease/labels.js';
import type { Lease } from '../../../shared/lease/lease.js';
import { isDependent, isLeaseType } from '../../../shared/heartbeat/rules/ownership.js';
import { isOwning, mayBackItsPod } from '../../../shared/heartbeat/rules/stamp.js';
import type { Client } from '../../../shared/store/client.js';
import { LeaseError } from '../../../shared/store/errors.js';
import { formatDuration } from '../../../shared/text/duration.js';
import { openCluster, type Cluster } from '../../cli/cluster.js';
import type { Invocation } from '../../cli/command.js';
import {
  namesAnObject,
  parseReference,
  parseTarget,
  type Reference,
  type Target,
} from '../../cli/target.js';
import { formatManifests, shown, type Printing } from '../../output/objects.js';
import { describePause, namedServer, obstacleIn, readOutlook } from '../../reaping/outlook.js';

/** `heartbeat` tells CMD which Lease is its own, as NAMESPACE/NAME/UID. */
const HEARTBEAT_VARIABLE = 'KUBECTL_LEASE_HEARTBEAT';
const MAX_NAMED = 3;
const HOUR_MS = 3_600_000;

export function scopeOf({ client, namespace }: Cluster): ObjectScope {
  return { client, namespace, discovery: new Discovery(client) };
}

export function heartbeatVariable(lease: Lease): Environment {
  return { [HEARTBEAT_VARIABLE]: `${keyOf(lease)}/${lease.metadata.uid}` };
}

/** A script whose own Lease has gone must not hand its objects to another client's of that name. */
export function checkNotReplaced(lease: Lease, env: Environment): void {
  const ours = env[HEARTBEAT_VARIABLE];
  if (!ours?.startsWith(`${keyOf(lease)}/`) || ours.endsWith(`/${lease.metadata.uid}`)) return;
  throw new LeaseError(
    'LOST',
    `lease ${lease.metadata.name} was replaced: it is not the one that the enclosing heartbeat began with`,
  );
}

export async function readObject(
  scope: ObjectScope,
  { kind, name }: Reference,
): Promise<Dependent> {
  const type = await scope.discovery.find(kind);
  return { type, metadata: (await resourceOf(scope, type).get(name)).metadata };
}

async function findOwningLease(
  scope: ObjectScope,
  object: KubeObject,
): Promise<Target | undefined> {
  const name = object.metadata.ownerReferences?.find(isLeaseType)?.name;
  const lease = name && (await scope.client.leases(scope.namespace).find(name));
  return lease && isOwning(lease) && isDependent(object, lease)
    ? { name, forPod: false }
    : undefined;
}

/** Reads the first argument. KIND/NAME means the Lease that owns that object, as pod/NAME may. */
export async function openTarget(
  invocation: Invocation,
  key: string | undefined,
): Promise<[Target, Cluster]> {
  const [text = ''] = invocation.args;
  if (key === undefined && namesAnObject(text)) {
    const reference = parseReference(text);
    const scope = scopeOf(openCluster(invocation));
    const object = await readObject(scope, reference);
    const target = await findOwningLease(scope, object);
    if (target) return [target, scope];
    throw new LeaseError(
      'LOST',
      `${titleOf(object)} ${isKept(object) ? 'is kept, and ' : ''}has no Lease`,
    );
  }
  const target = parseTarget(text, key);
  const scope = scopeOf(openCluster(invocation));
  const { client, namespace } = scope;
  const own = target.forPod && (await client.leases(namespace).find(target.name));
  if (!target.forPod || (own && mayBackItsPod(own))) return [target, scope];
  const pod = await client.pods(namespace).find(target.name).catch(unlessForbidden);
  return [(pod && (await findOwningLease(scope, pod))) ?? target, scope];
}

/** Prints a line for each object as it is changed, or else all of them at the end. */
export async function changeEach(
  { flags, streams }: Printing,
  scope: ObjectScope,
  objects: readonly Dependent[],
  outcome: string,
  change: (object: Dependent) => Promise<Dependent>,
): Promise<void> {
  const { output } = flags;
  const suffix = output ? '' : ` ${outcome}${flags['dry-run'] ? ' (server dry run)' : ''}`;
  const isWhole = output === 'json' || output === 'yaml';
  const changed = await inBatches(objects, async (object) => {
    const { type, metadata } = await change(object);
    if (!isWhole) return void streams.line(titleOf(object) + suffix);
    const whole = await resourceOf(scope, { ...type, metadataOnly: false }).get(metadata.name);
    return shown({ ...whole, metadata });
  });
  if (isWhole)
    streams.write(
      formatManifests(
        output,
        changed.filter((one) => one !== undefined),
      ),
    );
}

export function listTitles(titles: readonly string[]): string {
  const rest = titles.length - MAX_NAMED;
  return titles.slice(0, MAX_NAMED).join(', ') + (rest > 0 ? ` and ${rest} more` : '');
}

/** Says what has been armed. */
export async function announceOwner(
  { streams, env }: Pick<Invocation, 'streams' | 'env'>,
  client: Client,
  lease: Lease,
  home: KubeObject,
  titles: readonly string[],
): Promise<void> {
  const what = listTitles(titles);
  if (consentIn(home.metadata.labels) === 'none') {
    streams.warn(
      `namespace ${home.metadata.name} is labelled ${REAP_LABEL}=${home.metadata.labels?.[REAP_LABEL]}, which does not protect ${what}`,
    );
  }
  const place = { namespace: home.metadata.name, namespaceLabels: home.metadata.labels ?? {} };
  const outlook = await readOutlook(client, namedServer(env), place).catch(() => undefined);
  const why = outlook && (obstacleIn(outlook) ?? describePause(outlook, client.now()));
  if (why)
    return streams.warn(
      `${why}, so ${what} may outlive the heartbeat: see "kubectl lease reaper status"`,
    );
  const verb = client.dryRun ? 'would' : 'will';
  const doubt = outlook?.reaper.state === 'running' ? '' : ', if a reaper is running';
  const ttlMs = durationMsOf(lease);
  const ttl = ttlMs % HOUR_MS === 0 ? `${ttlMs / HOUR_MS}h` : formatDuration(ttlMs);
  streams.note(`${what} ${verb} be deleted in ${ttl} unless renewed${doubt}.`);
}

/** Aborts with a LeaseError once the object is gone or replaced. */
export function watchObject(
  scope: ObjectScope,
  object: Dependent,
  until: AbortSignal,
): AbortSignal {
  const ended = new AbortController();
  const informer = new Informer(resourceOf(scope, object.type), {
    name: object.metadata.name,
    transform: ({ metadata }) => metadata.uid,
    onChange(_, uid) {
      if (uid === object.metadata.uid) return;
      ended.abort(new LeaseError('LOST', `${titleOf(object)} ${uid ? 'was replaced' : 'is gone'}`));
    },
  });
  void informer.put(object).run(until);
  return ended.signal;
}
