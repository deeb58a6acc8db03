// Owner references for objects that a program is about to create.

import type { HeartbeatLoop } from '../../heartbeat/loop.js';
import { Discovery } from '../../kube/discovery.js';
import type { Metadata, OwnerReference } from '../../kube/objects.js';
import { coalesced } from '../../kube/parallel.js';
import { isKind } from '../../lease/kind.js';
import { Refusal } from '../../store/errors.js';
import { InputError } from '../../text/input-error.js';
import { readNamespace } from '../namespace/veto.js';
import { keepMarkOf } from '../rules/keep-marks.js';
import { checkPlace } from './adoption.js';
import { titleOf, type ObjectScope } from './dependents.js';
import { makeOwner, nameOf } from './lease.js';
import { isNamespaceType, isRecorded, referenceTo } from './rules/ownership.js';

interface Manifest {
  readonly apiVersion?: string;
  readonly kind?: string;
  readonly metadata?: Partial<Metadata>;
}

type Referrer = (
  manifest: Manifest,
  options?: { readonly force?: boolean },
) => Promise<OwnerReference>;

/** The Lease is made an owner, and records the object, before its reference is given out. */
export function ownerReferences(
  scope: ObjectScope,
  loop: HeartbeatLoop,
  signal: AbortSignal,
): Referrer {
  const { client, namespace } = scope;
  const unrecorded = new Set<string>();
  const record = coalesced(async () => {
    const titles = [...unrecorded];
    unrecorded.clear();
    if (isKind(loop.lease, 'owner', 'namespace') && isRecorded(loop.lease, titles)) return;
    await readNamespace(client, namespace);
    loop.lease = await makeOwner(client, nameOf(loop.lease), titles, { signal });
  });
  return async (manifest, { force = false } = {}) => {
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
    const mark = force ? undefined : keepMarkOf(object.metadata);
    if (mark) {
      throw new Refusal(
        `${titleOf(object)} is marked "${mark}": create it with no owner, or pass { force: true }`,
      );
    }
    signal.throwIfAborted();
    unrecorded.add(titleOf(object));
    await record();
    return referenceTo(loop.lease);
  };
}
