// What `describe` and `reaper status` say of a Lease that owns objects.

import { findDependents, titleOf } from '../../../shared/heartbeat/dependents.js';
import { dependentKindsOf } from '../../../shared/heartbeat/rules/ownership.js';
import { Discovery } from '../../../shared/kube/discovery.js';
import type { Event } from '../../../shared/kube/kinds.js';
import type { Lease } from '../../../shared/lease/lease.js';
import { statusOf, type ObservedLease } from '../../../shared/lease/state.js';
import { forecastOwner } from '../../../shared/reaping/forecast.js';
import type { Client } from '../../../shared/store/client.js';
import { describeExpiry } from '../../../shared/store/wording.js';
import { formatWait } from '../../../shared/text/duration.js';
import type { Now } from '../../../shared/time/now.js';
import {
  describeDelay,
  lastWordOn,
  obstacleIn,
  SPARED,
  UNKNOWN_REAPER,
  type Outlook,
} from '../../reaping/outlook.js';
import { listTitles } from '../heartbeat/arming.js';
import { willOrMay } from './summary.js';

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

export function ownerSummary(
  seen: ObservedLease,
  { owned, outlook }: { readonly owned: Owned; readonly outlook: Outlook },
  events: readonly Event[],
  now: Now,
): string {
  const { lease } = seen;
  const { name } = lease.metadata;
  const what = listTitles(ownedTitles(owned)) || `lease ${name}, which owns nothing now,`;
  const timing = `lease ${name} ${describeExpiry(statusOf(seen, now).remainingMs)}`;
  const forecast = forecastOwner(lease, outlook, now);
  if (forecast.kind === 'spare') {
    if (forecast.why === 'terminating') return `lease ${name} is being deleted`;
    return `${what} will not be reaped: ${SPARED[forecast.why]}`;
  }
  const { inMs } = forecast;
  const obstacle =
    obstacleIn(outlook) ??
    describeDelay(forecast, outlook, now) ??
    (inMs === 0 && lastWordOn(lease, lease, events, outlook.reaper));
  if (obstacle) return `${timing}, but ${obstacle}`;
  const caveat = outlook.reaper.state === 'unknown' ? `; ${UNKNOWN_REAPER}` : '';
  const when = inMs > 0 ? `in ${formatWait(inMs)} unless renewed` : `now: ${timing}`;
  return `${what} ${willOrMay(outlook)} be deleted ${when}${caveat}`;
}
