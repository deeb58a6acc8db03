// Calling a Namespace's deletion off.

import type { KubeObject } from '../../kube/objects.js';
import { ARMED_LABEL, DELETE_NAMESPACE_ROLE, REAP_LABEL } from '../../lease/labels.js';
import { Client } from '../../store/client.js';
import { LeaseError, Refusal } from '../../store/errors.js';
import { alteredError } from '../../store/intact.js';
import { retryConflicts } from '../../store/update.js';
import { consentIn } from '../rules/consent.js';
import { keptNote } from '../rules/note.js';
import { ROLE_BINDING } from './arming.js';
import { isArmed, wasArmed } from './rules/mark.js';

/** It changes the Namespace itself, so no deletion that was judged earlier can succeed afterwards. */
export async function keepNamespace(client: Client, name: string): Promise<KubeObject> {
  const kept = await retryConflicts(client.clock, async () => {
    const found = await client.namespaces().find(name);
    if (!found || found.metadata.deletionTimestamp)
      throw new LeaseError(
        'LOST',
        `namespace ${name} ${found ? 'is already terminating' : 'does not exist'}`,
      );
    const { metadata } = found;
    // Its label also speaks for its pods, so one that was never armed is left as it is.
    if (!wasArmed(metadata))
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
  const binding = { metadata: { name: DELETE_NAMESPACE_ROLE } };
  await client
    .resource(ROLE_BINDING, name)
    .delete(binding)
    .catch(() => undefined);
  return kept;
}
