// Giving a subject time. One that is deleted itself, and not with its Lease, has a note to keep up to
// date: see rules/note.ts.

import { firstBeat, type LeaseWriter } from '../heartbeat/beat.js';
import { CLEAN_UP } from '../heartbeat/exit.js';
import { lost } from '../heartbeat/loop.js';
import type { KubeObject } from '../kube/objects.js';
import { Resource } from '../kube/resource.js';
import { isAllowed } from '../kube/reviews.js';
import { isSameHeartbeat } from '../lease/guards.js';
import { backingOf, isKind } from '../lease/kind.js';
import type { Lease } from '../lease/lease.js';
import { renewedHold } from '../lock/rules/hold.js';
import { Client } from '../store/client.js';
import { Refusal } from '../store/errors.js';
import { namespaceUidOf } from './namespace/rules/mark.js';
import { renewNote } from './objects/noting.js';
import type { Retiming } from './rules/note.js';

function locate(client: Client, lease: Lease): [Resource<KubeObject>, string, string?] | undefined {
  const { name, namespace = '' } = lease.metadata;
  if (isKind(lease, 'namespace')) return [client.namespaces(), namespace, namespaceUidOf(lease)];
  return isKind(lease, 'pod') ? [client.pods(namespace), name, backingOf(lease).podUid] : undefined;
}

/** Only one who may arm a Namespace may shorten its time. */
export async function checkMayShorten(client: Client, lease: Lease): Promise<void> {
  const { namespace: name = '' } = lease.metadata;
  if (!isKind(lease, 'namespace')) return;
  const may = (verb: string): Promise<boolean> =>
    isAllowed(client, { verb, resource: 'namespaces', name, namespace: name });
  if ((await Promise.all(['delete', 'patch'].map(may))).every(Boolean)) return;
  throw new Refusal(
    `you may not shorten the time of namespace ${name}: that needs the rights to patch and delete it`,
  );
}

/** As `renewNote`, for whatever subject the Lease has. */
export async function noteRenewal(
  client: Client,
  lease: Lease,
  retiming?: Retiming,
): Promise<void> {
  const [resource, name = '', uid] = locate(client, lease) ?? [];
  if (resource && uid) await renewNote(resource, { name, uid }, lease, retiming);
}

/** Has a heartbeat's subject stay for at least this long from now, or its ttl, as `renew` would. */
export async function giveTime(client: Client, ours: Lease, seconds?: number): Promise<void> {
  const { namespace = '', name } = ours.metadata;
  const writer: LeaseWriter = {
    terms: { namespace, name, ttlSeconds: seconds },
    next({ seen, ttlSeconds }) {
      if (!seen || !isSameHeartbeat(seen.lease, ours)) throw lost(`lease ${name} has ended`);
      return renewedHold(seen.lease, client.now().wallMs, ttlSeconds);
    },
  };
  const { lease } = await firstBeat(client, writer, CLEAN_UP);
  await noteRenewal(client, lease);
}
