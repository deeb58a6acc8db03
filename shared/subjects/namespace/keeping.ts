// Calling a Namespace's deletion off.

import { withAnnotation, type KubeObject } from '../../kube/objects.js';
import { unlessForbidden } from '../../kube/retry.js';
import {
  ARMED_LABEL,
  DELETE_NAMESPACE_ROLE,
  KEPT_ANNOTATION,
  NAMESPACE_LEASE,
  REAP_LABEL,
} from '../../lease/labels.js';
import { Client } from '../../store/client.js';
import { LeaseError, Refusal } from '../../store/errors.js';
import { alteredError } from '../../store/intact.js';
import { retryConflicts, withLease } from '../../store/update.js';
import { consentIn } from '../rules/consent.js';
import { keptNote } from '../rules/note.js';
import { ROLE_BINDING } from './arming.js';
import { isArmed, namespaceUidOf, wasArmed } from './rules/mark.js';

/** So that no running heartbeat arms it again. Returns the UID that the Lease names. */
function recordKeep(client: Client, name: string): Promise<string | undefined> {
  const leases = client.leases(name);
  return withLease(leases, NAMESPACE_LEASE, async (seen) => {
    if (!seen) return undefined;
    await leases.save(withAnnotation(seen.lease, KEPT_ANNOTATION, 'true'));
    return namespaceUidOf(seen.lease);
  }).catch(unlessForbidden);
}

/** It changes the Namespace itself, so no deletion that was judged earlier can succeed afterwards. */
export async function keepNamespace(client: Client, name: string): Promise<KubeObject> {
  const bindings = client.resource(ROLE_BINDING, name);
  const [binding, namedUid] = await Promise.all([
    bindings.find(DELETE_NAMESPACE_ROLE).catch(() => undefined),
    recordKeep(client, name),
  ]);
  const kept = await retryConflicts(client.clock, async () => {
    const found = await client.namespaces().find(name);
    if (!found || found.metadata.deletionTimestamp)
      throw new LeaseError(
        'LOST',
        `namespace ${name} ${found ? 'is already terminating' : 'does not exist'}`,
      );
    const { metadata } = found;
    // Its label also speaks for its pods, so one that was never armed is left as it is.
    if (!wasArmed(metadata) && namedUid !== metadata.uid && !binding)
      throw new Refusal(`namespace ${name} was never armed, so no Lease deletes it`);
    const labels = {
      [ARMED_LABEL]: null,
      ...(consentIn(metadata.labels) !== 'none' && { [REAP_LABEL]: 'false' }),
    };
    const annotations = keptNote(metadata);
    const { resourceVersion } = metadata;
    return client.namespaces().patch(name, { metadata: { resourceVersion, labels, annotations } });
  });
  if (isArmed(kept.metadata)) throw alteredError('namespace', kept, 'as armed');
  // The server needs its right no longer, but could not use it either.
  if (binding) await bindings.delete(binding).catch(() => undefined);
  return kept;
}
