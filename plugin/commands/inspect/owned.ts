// What `describe` and `reaper status` say of a Lease that owns objects.

import { findDependents, titleOf } from '../../../shared/heartbeat/dependents.js';
import { Discovery } from '../../../shared/kube/discovery.js';
import type { Lease } from '../../../shared/lease/lease.js';
import { dependentKindsOf } from '../../../shared/heartbeat/rules/ownership.js';
import type { Client } from '../../../shared/store/client.js';

export interface Owned {
  readonly titles: readonly string[];
  /** The kinds that could not be listed. */
  readonly unread: readonly string[];
}

/** One search serves all the Leases of a namespace. */
export async function readOwned(
  client: Client,
  leases: readonly Lease[],
): Promise<Map<Lease, Owned>> {
  const owned = new Map<Lease, Owned>();
  const discovery = new Discovery(client);
  for (const namespace of new Set(leases.map(({ metadata }) => metadata.namespace ?? ''))) {
    const here = leases.filter(({ metadata }) => metadata.namespace === namespace);
    const { dependents, unread } = await findDependents({ client, discovery, namespace }, here);
    for (const lease of here) {
      const titles = (dependents.get(lease.metadata.uid) ?? []).map(titleOf);
      owned.set(lease, {
        titles,
        unread: dependentKindsOf(lease).filter((kind) => unread.has(kind)),
      });
    }
  }
  return owned;
}

export function ownedTitles({ titles, unread }: Owned): string[] {
  return [...titles, ...unread.map((kind) => `${kind}/<cannot list>`)];
}
