// Calling a Namespace's deletion off.

import { whileRenewing } from '../../heartbeat/loop.js';
import { withAnnotation, type KubeObject } from '../../kube/objects.js';
import { unlessForbidden } from '../../kube/retry.js';
import { ARMED_LABEL, KEPT_ANNOTATION, NAMESPACE_LEASE, REAP_LABEL } from '../../lease/labels.js';
import type { Lease } from '../../lease/lease.js';
import { Client } from '../../store/client.js';
import { LeaseError, Refusal } from '../../store/errors.js';
import { alteredError } from '../../store/intact.js';
import { retryConflicts, withLease } from '../../store/update.js';
import { consentIn } from '../rules/consent.js';
import { keptNote } from '../rules/note.js';
import { findBinding, ROLE_BINDING } from './arming.js';
import { isArmed, namespaceUidOf, wasArmed } from './rules/mark.js';

/** So that no running heartbeat arms it again. */
function recordKeep(client: Client, name: string): Promise<Lease | undefined> {
  const leases = client.leases(name);
  return withLease(
    leases,
    NAMESPACE_LEASE,
    async (seen) => seen && leases.save(withAnnotation(seen.lease, KEPT_ANNOTATION, 'true')),
  ).catch(unlessForbidden);
}

/** It changes the Namespace itself, so no deletion that was judged earlier can succeed afterwards. */
export async function keepNamespace(client: Client, name: string): Promise<KubeObject> {
  const finding = findBinding(client, name).catch(() => undefined);
  const lease = await recordKeep(client, name);
  const namedUid = lease && namespaceUidOf(lease);
  const keep = async (): Promise<KubeObject> => disarm(client, name, namedUid, await finding);
  return lease && namedUid ? whileRenewing(client, lease, keep) : keep();
}

async function disarm(
  client: Client,
  name: string,
  namedUid: string | undefined,
  binding: KubeObject | undefined,
): Promise<KubeObject> {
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
  if (binding)
    await client
      .resource(ROLE_BINDING, name)
      .delete(binding)
      .catch(() => undefined);
  return kept;
}
