// One row of `reaper status`: what would become of a pod or a Lease, and when, or why not.

import type { Event } from '../../../../shared/kube/kinds.js';
import type { KubeObject } from '../../../../shared/kube/objects.js';
import type { Lease } from '../../../../shared/lease/lease.js';
import {
  forecastCollection,
  forecastOwner,
  forecastPod,
  type Due,
  type Forecast,
} from '../../../../shared/reaping/forecast.js';
import type { Now } from '../../../../shared/time/now.js';
import {
  describeDelay,
  lastWordOn,
  obstacleIn,
  SPARED,
  type Outlook,
} from '../../../reaping/outlook.js';
import { listTitles } from '../../heartbeat/arming.js';
import { ownedTitles, type Owned } from '../../inspect/owned.js';

export interface Row {
  readonly namespace: string;
  readonly kind: 'Pod' | 'Lease';
  readonly name: string;
  readonly action: Due['action'] | 'none';
  /** Unless it is renewed. 0 if it is overdue, and null if it is not going to happen. */
  readonly inSeconds: number | null;
  readonly why: string;
  /** For a Lease that owns objects: what goes with it. */
  readonly dependents?: readonly string[];
}

interface Subject {
  readonly kind: Row['kind'];
  readonly object: KubeObject;
  readonly lease: Lease | undefined;
  readonly events: readonly Event[];
}

function rowFor(subject: Subject, forecast: Forecast, outlook: Outlook, now: Now): Row {
  const { kind, object, lease, events } = subject;
  const about = { namespace: outlook.namespace, kind, name: object.metadata.name };
  if (forecast.kind === 'spare') {
    return { ...about, action: 'none', inSeconds: null, why: SPARED[forecast.why] };
  }
  const { action, reason, inMs } = forecast;
  const word = inMs === 0 ? lastWordOn(object, lease, events, outlook.reaper) : undefined;
  const obstacle = obstacleIn(outlook);
  const silence =
    reason === 'missing-lease'
      ? 'it is labelled, and has no Lease of its own'
      : inMs > 0
        ? 'unless renewed'
        : 'its Lease has expired';
  // A dry run is there to show when things would go.
  const isOff = word ?? (outlook.reaper.state !== 'dry run' && obstacle);
  return {
    ...about,
    action,
    inSeconds: isOff || inMs === Infinity ? null : Math.ceil(inMs / 1000),
    why: obstacle ?? word ?? describeDelay(forecast, outlook, now) ?? silence,
  };
}

export function podRow(
  pod: KubeObject,
  lease: Lease | undefined,
  events: readonly Event[],
  outlook: Outlook,
  now: Now,
): Row {
  const subject = { kind: 'Pod', object: pod, lease, events } as const;
  return rowFor(subject, forecastPod(pod, lease, outlook, now), outlook, now);
}

export function leaseRow(lease: Lease, outlook: Outlook, now: Now): Row {
  const subject = { kind: 'Lease', object: lease, lease, events: [] } as const;
  return rowFor(subject, forecastCollection(lease, outlook, now), outlook, now);
}

export function ownerRow(
  lease: Lease,
  owned: Owned,
  events: readonly Event[],
  outlook: Outlook,
  now: Now,
): Row {
  const subject = { kind: 'Lease', object: lease, lease, events } as const;
  const row = rowFor(subject, forecastOwner(lease, outlook, now), outlook, now);
  const dependents = ownedTitles(owned);
  return { ...row, dependents, why: `${row.why}; it owns ${listTitles(dependents) || 'nothing'}` };
}
