// The rows of `reaper status`: what would become of each pod and Lease, and when, or why not.

import { Discovery } from '../../../../shared/kube/discovery.js';
import type { Event } from '../../../../shared/kube/kinds.js';
import { keyOf, type KubeObject } from '../../../../shared/kube/objects.js';
import { unlessForbidden } from '../../../../shared/kube/retry.js';
import { whyRefused } from '../../../../shared/lease/guards.js';
import { isKind } from '../../../../shared/lease/kind.js';
import { GC_LABEL, NODE_LEASE_NAMESPACE, PAUSE_LEASE } from '../../../../shared/lease/labels.js';
import type { Lease } from '../../../../shared/lease/lease.js';
import { isFree } from '../../../../shared/lease/state.js';
import { PRODUCT } from '../../../../shared/product.js';
import { consentIn } from '../../../../shared/reaping/consent.js';
import { objectOf, type Reapable } from '../../../../shared/reaping/forecast.js';
import type { Client } from '../../../../shared/store/client.js';
import { askTime } from '../../../../shared/store/server-time.js';
import { reaperFor, type ServerSearch } from '../../../../shared/store/servers.js';
import { explain, listTitles, type Explanation } from '../../../reaping/explain.js';
import {
  describeStaying,
  OwnerTree,
  titlesThatGo,
  type Owned,
} from '../../../reaping/owner-tree.js';

export interface Row {
  readonly namespace: string;
  readonly kind: 'Pod' | 'Lease';
  readonly name: string;
  readonly action: Explanation['action'];
  /** Unless it is renewed. 0 if it is overdue, and null if it is not going to happen. */
  readonly inSeconds: number | null;
  /** False if something that the caller cannot see, or that is still open, may change it. */
  readonly certain: boolean;
  readonly why: string;
  /** For a Lease that owns objects: what goes with it, and what another owner keeps. */
  readonly dependents?: readonly string[];
  readonly staying?: Owned['staying'];
}

/** All that was read of one namespace, or of every one. What the caller may not list is undefined. */
export interface Inventory {
  readonly leases: readonly Lease[];
  readonly pods: readonly KubeObject[] | undefined;
  readonly namespaces: readonly KubeObject[] | undefined;
  readonly events: readonly Event[] | undefined;
  /** The keys of the Leases that match the server's --gc-selector. */
  readonly selected: ReadonlySet<string>;
}

interface Entry {
  readonly subject: Reapable;
  readonly goesWith?: Lease | undefined;
  readonly owned?: Owned | undefined;
}

export async function readInventory(
  client: Client,
  search: ServerSearch,
  wanted: string | undefined,
): Promise<Inventory> {
  const labelSelector = reaperFor(search, wanted).server?.report?.gcSelector;
  const readNamespaces = async (): Promise<readonly KubeObject[]> =>
    wanted ? [await client.namespaces().get(wanted)] : (await client.namespaces().list({})).items;
  const [leases, pods, namespaces, events, selected] = await Promise.all([
    client.leases(wanted).list({}),
    client.pods(wanted).list({}).catch(unlessForbidden),
    readNamespaces().catch(unlessForbidden),
    client
      .events(wanted)
      .list({ fieldSelector: `source=${PRODUCT}` })
      .catch(unlessForbidden),
    labelSelector ? client.leases(wanted).list({ labelSelector }) : undefined,
  ]);
  return {
    leases: leases.items,
    pods: pods?.items,
    namespaces,
    events: events?.items,
    selected: new Set(selected?.items.map(keyOf)),
  };
}

function groupBy<T>(
  items: readonly T[],
  keyFor: (item: T) => string | undefined,
): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const item of items) {
    const key = keyFor(item) ?? '';
    const group = groups.get(key) ?? [];
    groups.set(key, group);
    group.push(item);
  }
  return groups;
}

/** Tickets are collected too, but come and go too fast to show. */
function isCollected(lease: Lease, { selected }: Inventory): boolean {
  const { labels, namespace } = lease.metadata;
  const isWatched = labels?.[GC_LABEL] === 'true' || selected.has(keyOf(lease));
  if (!isWatched || namespace === NODE_LEASE_NAMESPACE) return false;
  return !whyRefused(lease, 'collect', true) && !isFree(lease) && !isKind(lease, 'ticket');
}

async function readEntries(
  client: Client,
  inventory: Inventory,
  leaseAt: ReadonlyMap<string, Lease>,
): Promise<Entry[]> {
  const { leases, pods = [] } = inventory;
  const discovery = new Discovery(client);
  const trees = new Map<string | undefined, OwnerTree>();
  const owners = leases.filter((lease) => isKind(lease, 'owner'));
  const entries: Entry[] = [];
  for (const [namespace, here] of groupBy(owners, ({ metadata }) => metadata.namespace)) {
    const tree = new OwnerTree({ client, namespace, discovery });
    trees.set(namespace, tree);
    const all = await tree.ownedBy(here);
    entries.push(
      ...here.map((lease, index) => ({
        subject: { kind: 'owner' as const, lease },
        owned: all[index],
      })),
    );
  }
  for (const object of pods) {
    const lease = leaseAt.get(keyOf(object));
    if (!consentIn(object.metadata.labels) && !(lease && isKind(lease, 'pod'))) continue;
    const goesWith = await trees.get(object.metadata.namespace)?.leaseOf(object);
    entries.push({ subject: { kind: 'pod', object, lease }, goesWith });
  }
  for (const lease of leases)
    if (isCollected(lease, inventory)) entries.push({ subject: { kind: 'collected', lease } });
  return entries;
}

/** The soonest come first. */
export async function readRows(
  client: Client,
  search: ServerSearch,
  inventory: Inventory,
): Promise<Row[]> {
  const { leases, namespaces = [], events = [] } = inventory;
  const leaseAt = new Map(leases.map((lease) => [keyOf(lease), lease]));
  const entries = await readEntries(client, inventory, leaseAt);
  // This machine and a proxy may both be wrong, and a forecast must not promise time that is not there.
  await askTime(client);
  const now = client.now();
  const labelsOf = new Map(
    namespaces.map(({ metadata }) => [metadata.name, metadata.labels ?? {}]),
  );
  const eventsOn = groupBy(events, ({ involvedObject }) => involvedObject?.uid);
  const rows = entries.map(({ subject, goesWith, owned }): Row => {
    const { namespace = '', name, uid = '' } = objectOf(subject).metadata;
    const pause = leaseAt.get(`${namespace}/${PAUSE_LEASE}`);
    const place = { namespace, namespaceLabels: labelsOf.get(namespace), pause };
    const status = { ...place, ...reaperFor(search, namespace) };
    const telling = { events: eventsOn.get(uid), goesWith };
    const { action, inMs, isCertain, why } = explain(subject, status, now, telling);
    const kind: Row['kind'] = subject.kind === 'pod' ? 'Pod' : 'Lease';
    const inSeconds = inMs === undefined ? null : Math.ceil(inMs / 1000);
    const row = { namespace, kind, name, action, inSeconds, certain: isCertain, why };
    if (!owned) return row;
    const dependents = titlesThatGo(owned);
    const goes = listTitles(dependents) || (owned.titles.length > 0 ? 'nothing alone' : 'nothing');
    return {
      ...row,
      why: `${why}; it owns ${goes}${describeStaying(owned)}`,
      dependents,
      staying: owned.staying,
    };
  });
  const soonest = ({ inSeconds }: Row): number => inSeconds ?? Number.MAX_VALUE;
  return rows.sort((a, b) => soonest(a) - soonest(b));
}
