// Owner references for objects that a program is about to create.

import type { HeartbeatLoop } from '../../heartbeat/loop.js';
import { Discovery } from '../../kube/discovery.js';
import type { Metadata, OwnerReference } from '../../kube/objects.js';
import { coalesced } from '../../kube/parallel.js';
import { unlessForbidden } from '../../kube/retry.js';
import { isKind } from '../../lease/kind.js';
import { Refusal } from '../../store/errors.js';
import { InputError } from '../../text/input-error.js';
import { readNamespace } from '../namespace/veto.js';
import { resourceOf, titleOf, type Dependent, type ObjectScope } from '../objects/dependents.js';
import { keptMarkOf } from '../rules/consent.js';
import { keepMarksOf } from '../rules/keep-marks.js';
import { checkPlace, referenceForManifest } from './adoption.js';
import { makeOwner, nameOf } from './lease.js';
import {
  isHeartbeatType,
  isNamespaceType,
  isRecorded,
  overrulings,
  referenceTo,
} from './rules/ownership.js';

interface Manifest {
  readonly apiVersion?: string;
  readonly kind?: string;
  readonly metadata?: Partial<Metadata>;
}

type Referrer = (
  manifest: Manifest,
  options?: { readonly existing?: boolean; readonly force?: boolean },
) => Promise<OwnerReference>;

/** A program that applies its manifest would give the owner to an object that was there before. */
async function checkLive(
  scope: ObjectScope,
  object: Dependent,
  owner: OwnerReference,
  existing: boolean,
): Promise<void> {
  const { type, metadata } = object;
  if (!metadata.name || (type.namespaced && isNamespaceType(owner))) return;
  const found = await resourceOf(scope, type).find(metadata.name).catch(unlessForbidden);
  if (!found || found.metadata.ownerReferences?.some(isHeartbeatType)) return;
  const mark = keptMarkOf(found.metadata) ?? keepMarksOf(found.metadata)[0];
  if (existing && !mark) return;
  throw new Refusal(
    mark
      ? `${titleOf(object)} exists, and is kept (${mark}): leave it alone, or pass { force: true }`
      : `${titleOf(object)} exists, and no heartbeat owns it: leave it alone, or pass { existing: true }`,
  );
}

/** The Lease is made an owner, and records the object, before its reference is given out. */
export function ownerReferences(
  scope: ObjectScope,
  loop: HeartbeatLoop,
  signal: AbortSignal,
): Referrer {
  const { client, namespace } = scope;
  const unrecorded = new Set<string>();
  const forced = new Set<string>();
  const record = coalesced(async () => {
    const titles = [...unrecorded];
    const overruled = [...forced];
    unrecorded.clear();
    forced.clear();
    const isOwner = isKind(loop.lease, 'owner', 'namespace');
    if (isOwner && isRecorded(loop.lease, titles) && overruled.length === 0) return;
    await readNamespace(client, namespace);
    loop.lease = await makeOwner(client, nameOf(loop.lease), { titles, overruled }, { signal });
  });
  return async (manifest, { existing = false, force = false } = {}) => {
    if (!manifest.apiVersion || !manifest.kind)
      throw new InputError('the object needs its apiVersion and kind');
    // The program may have installed the kind since the last call.
    const type =
      (await scope.discovery.lookUpExactly(manifest)) ??
      (await new Discovery(client).findExactly(manifest));
    const object = {
      type,
      metadata: { ...manifest.metadata, name: manifest.metadata?.name ?? '' },
    };
    checkPlace(scope, object, isNamespaceType(referenceTo(loop.lease)));
    const [mark] = keepMarksOf(object.metadata);
    if (mark && !force) {
      throw new Refusal(
        `${titleOf(object)} is marked "${mark}": create it with no owner, or pass { force: true }`,
      );
    }
    if (!force) await checkLive(scope, object, referenceTo(loop.lease), existing);
    signal.throwIfAborted();
    for (const overruled of overrulings(titleOf(object), object.metadata)) forced.add(overruled);
    unrecorded.add(titleOf(object));
    await record();
    return referenceForManifest(client, object, loop.lease);
  };
}
