// `create KIND/NAME` and `heartbeat KIND/NAME`: a Lease that owns one object.

import {
  adoptObject,
  checkPlace,
  isKept,
  rehearse,
  titleOf,
  topOwner,
  type Dependent,
  type ObjectScope,
} from '../../../shared/heartbeat/dependents.js';
import { leaseNameFor, ownershipIn, readHome } from '../../../shared/heartbeat/owner.js';
import { kindOf } from '../../../shared/kube/discovery.js';
import { withMetadata, type KubeObject } from '../../../shared/kube/objects.js';
import type { HeartbeatSpec } from '../../../shared/heartbeat/rules/renewal.js';
import { blankLease, type Lease } from '../../../shared/lease/lease.js';
import type { Cluster } from '../../cli/cluster.js';
import type { Invocation } from '../../cli/command.js';
import type { Reference } from '../../cli/target.js';
import type { Streams } from '../../output/streams.js';
import { announceOwner, readObject, scopeOf } from './owning.js';

export interface Tie {
  readonly scope: ObjectScope;
  readonly object: Dependent;
  readonly home: KubeObject;
  readonly spec: Pick<HeartbeatSpec, 'name' | 'forPod' | 'owns'>;
  readonly force: boolean;
}

/** Checks everything that can be checked before the Lease is written. */
export async function planTie(
  cluster: Cluster,
  reference: Reference,
  force: boolean,
): Promise<Tie> {
  const scope = scopeOf(cluster);
  const { client, namespace } = scope;
  const object = await readObject(scope, reference);
  const name = leaseNameFor(object.type, object.metadata.name);
  checkPlace(scope, object);
  const [home, found] = await Promise.all([
    readHome(client, namespace),
    client.leases(namespace).find(name),
  ]);
  // A dry run stores nothing, so any UID stands in for that of a Lease that is yet to be made.
  const lease = found ?? withMetadata(blankLease(namespace, name), { uid: 'not-yet-made' });
  if (!isKept(object) || force) await rehearse(scope, object, lease, force);
  const owns = ownershipIn(home, [kindOf(object.type)]);
  return { scope, object, home, force, spec: { name, forPod: false, owns } };
}

export async function tieObject(
  invocation: Invocation,
  { scope, object, home, force }: Tie,
  lease: Lease,
): Promise<void> {
  const title = titleOf(object);
  if (isKept(object) && !force) {
    return invocation.streams.warn(
      `${title} is kept, and will not be deleted: --force ties it again`,
    );
  }
  if (!scope.client.dryRun) await adoptObject(scope, object, lease, force);
  await announceOwner(invocation, scope.client, lease, home, [title]);
}

/** Reaping a controller's pod only gets it replaced. */
export async function warnIfControlled(
  cluster: Cluster,
  { metadata }: KubeObject,
  streams: Streams,
): Promise<void> {
  const controller = metadata.ownerReferences?.find((owner) => owner.controller);
  if (!controller) return;
  const top = await topOwner(scopeOf(cluster), controller).catch(
    () => `${kindOf(controller)}/${controller.name}`,
  );
  streams.warn(
    `pod ${metadata.name} belongs to ${top}, so if it is reaped it will only be replaced: use "kubectl lease heartbeat ${top}", or "create"`,
  );
}
