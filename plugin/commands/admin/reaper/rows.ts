// The rows of `reaper status`: what would become of each pod, Lease and Namespace, and when, or why not.

import { Discovery } from '../../../../shared/kube/discovery.js';
import { keyOf } from '../../../../shared/kube/objects.js';
import { isCollectable } from '../../../../shared/lease/garbage.js';
import { isKind } from '../../../../shared/lease/kind.js';
import {
  GC_LABEL,
  NODE_LEASE_NAMESPACE,
  PAUSE_LEASE,
  REAP_LABEL,
} from '../../../../shared/lease/labels.js';
import type { Lease } from '../../../../shared/lease/lease.js';
import { reasonOf } from '../../../../shared/lease/state.js';
import { SUBJECT_RULES } from '../../../../shared/reaping/decision.js';
import {
  objectOf,
  type ArmedNamespace,
  type Reapable,
} from '../../../../shared/reaping/forecast.js';
import type { Holdup } from '../../../../shared/reaping/holdups.js';
import type { Client } from '../../../../shared/store/client.js';
import { askTime } from '../../../../shared/store/server-time.js';
import { reaperFor, type ServerSearch } from '../../../../shared/store/servers.js';
import { namespaceUidOf } from '../../../../shared/subjects/namespace/rules/mark.js';
import { dependentNamesOf } from '../../../../shared/subjects/owner/rules/dependent-names.js';
import type { SubjectRules } from '../../../../shared/subjects/rules/reaping.js';
import { armedAmong, presumedFrom, withRights } from '../../../reaping/armed-namespace.js';
import { explain, listTitles, type Explanation } from '../../../reaping/explain.js';
import { holdupsOf } from '../../../reaping/holdups.js';
import {
  describeStaying,
  OwnerTree,
  titlesThatGo,
  type Owned,
} from '../../../reaping/owner-tree.js';
import type { Inventory } from './inventory.js';

export interface Row {
  readonly namespace: string;
  readonly kind: SubjectRules['deletes'];
  readonly name: string;
  readonly action: Explanation['action'];
  /** Unless it is renewed. 0 if it is overdue, and null if it is not going to happen. */
  readonly inSeconds: number | null;
  /** False if something that the caller cannot see, or that is still open, may change it. */
  readonly certain: boolean;
  readonly why: string;
  /** What its Lease was given with --reason. */
  readonly reason?: string | undefined;
  /** For a Lease that owns objects, or a Namespace: what goes with it, and what another owner keeps. */
  readonly dependents?: readonly string[];
  readonly staying?: Owned['staying'];
  /** For a Namespace: why it is stuck terminating, or will never go. */
  readonly holdups?: readonly Holdup[];
}

interface Entry {
  readonly subject: Reapable;
  readonly goesWith?: Lease | undefined;
  readonly owned?: Owned | undefined;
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
  return isCollectable(lease) && !isKind(lease, 'ticket');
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
    if (!object.metadata.labels?.[REAP_LABEL] && !(lease && isKind(lease, 'pod'))) continue;
    const goesWith = await trees.get(object.metadata.namespace)?.leaseOf(object);
    entries.push({ subject: { kind: 'pod', object, lease }, goesWith });
  }
  for (const lease of leases)
    if (isCollected(lease, inventory)) entries.push({ subject: { kind: 'collected', lease } });
  return entries;
}

function armedIn({ leases, namespaces, bindings }: Inventory): Omit<ArmedNamespace, 'right'>[] {
  const objects = namespaces ?? leases.filter((lease) => namespaceUidOf(lease)).map(presumedFrom);
  return armedAmong(objects, leases, bindings);
}

function rowOf({ subject, owned }: Entry, namespace: string, explanation: Explanation): Row {
  const { action, inMs, isCertain: certain, why } = explanation;
  const { kind, lease } = subject;
  const { name } = objectOf(subject).metadata;
  const inSeconds = inMs === undefined ? null : Math.ceil(inMs / 1000);
  const reason = lease && reasonOf(lease);
  const deletes = kind === 'collected' ? 'Lease' : SUBJECT_RULES[kind].deletes;
  const row = { namespace, kind: deletes, name, action, inSeconds, certain, why, reason };
  if (subject.kind === 'namespace')
    return {
      ...row,
      dependents: lease ? dependentNamesOf(lease) : [],
      holdups: holdupsOf(subject),
    };
  if (!owned) return row;
  const dependents = titlesThatGo(owned);
  const goes = listTitles(dependents) || (owned.titles.length > 0 ? 'nothing alone' : 'nothing');
  const { staying } = owned;
  return { ...row, why: `${why}; it owns ${goes}${describeStaying(owned)}`, dependents, staying };
}

/** The soonest come first. */
export async function readRows(
  client: Client,
  search: ServerSearch,
  inventory: Inventory,
): Promise<Row[]> {
  const { leases, namespaces = [], events = [], matching } = inventory;
  const leaseAt = new Map(leases.map((lease) => [keyOf(lease), lease]));
  const [entries, armed] = await Promise.all([
    readEntries(client, inventory, leaseAt),
    withRights(client, search, armedIn(inventory), inventory.bindings),
  ]);
  // This machine and a proxy may both be wrong, and a forecast must not promise time that is not there.
  await askTime(client);
  const now = client.now();
  const labelsOf = new Map(
    namespaces.map(({ metadata }) => [metadata.name, metadata.labels ?? {}]),
  );
  const armedAt = new Map(armed.map((subject) => [subject.object.metadata.name, subject]));
  const eventsOn = groupBy(events, ({ involvedObject }) => involvedObject?.uid);
  const rows = [...armed.map((subject): Entry => ({ subject })), ...entries].flatMap((entry) => {
    const { subject, goesWith } = entry;
    const { name, namespace = name, uid = '' } = objectOf(subject).metadata;
    if (matching && subject.kind !== 'pod' && !matching.has(uid)) return [];
    const status = {
      namespace,
      namespaceLabels: labelsOf.get(namespace),
      pause: leaseAt.get(`${namespace}/${PAUSE_LEASE}`),
      armed: armedAt.get(namespace),
      ...reaperFor(search, namespace),
    };
    const about = [uid, subject.lease?.metadata.uid ?? ''].flatMap(
      (key) => eventsOn.get(key) ?? [],
    );
    return rowOf(entry, namespace, explain(subject, status, now, { events: about, goesWith }));
  });
  const soonest = ({ inSeconds }: Row): number => inSeconds ?? Number.MAX_VALUE;
  return rows.sort((a, b) => soonest(a) - soonest(b));
}
