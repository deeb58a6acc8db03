// Keeps the note on a pod or a Namespace up to date: see rules/note.ts.

import { lossOf, lost } from '../../heartbeat/loop.js';
import type { KubeObject, Metadata } from '../../kube/objects.js';
import type { Resource } from '../../kube/resource.js';
import { unlessForbidden } from '../../kube/retry.js';
import type { Lease } from '../../lease/lease.js';
import { retryConflicts } from '../../store/update.js';
import { armedNote, hasNote, isNotedKept, mayShorten, type Retiming } from '../rules/note.js';

/** Call this after a renewal. Throws LOST if it came too late. A caller who may not patch changes nothing. */
export async function renewNote(
  resource: Resource<KubeObject>,
  { name, uid }: Pick<Metadata, 'name' | 'uid'>,
  lease: Lease,
  retiming?: Retiming,
): Promise<void> {
  const title = `${resource.type.kind.toLowerCase()} ${name}`;
  await retryConflicts(resource.client.clock, async () => {
    const { metadata } = (await resource.find(name)) ?? {};
    if (!metadata || metadata.uid !== uid) throw lossOf(title, metadata?.uid);
    if (metadata.deletionTimestamp) throw lost(`${title} is already terminating`);
    if (!hasNote(metadata) || isNotedKept(metadata)) return;
    const shortens = retiming !== undefined && mayShorten(metadata, retiming);
    const annotations = armedNote(metadata, lease, shortens);
    await resource.patch(name, {
      metadata: { resourceVersion: metadata.resourceVersion, annotations },
    });
  }).catch(unlessForbidden);
}
