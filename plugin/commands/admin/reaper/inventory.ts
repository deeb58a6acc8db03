// What `reaper status` reads, before it judges anything.

import { hasStatus } from '../../../../shared/kube/errors.js';
import type { Event } from '../../../../shared/kube/kinds.js';
import { keyOf, type KubeObject } from '../../../../shared/kube/objects.js';
import { byName } from '../../../../shared/kube/resource.js';
import { unlessForbidden } from '../../../../shared/kube/retry.js';
import { ARMED_LABEL } from '../../../../shared/lease/labels.js';
import type { Lease } from '../../../../shared/lease/lease.js';
import { PRODUCT } from '../../../../shared/product.js';
import type { Client } from '../../../../shared/store/client.js';
import { reaperFor, type ServerSearch } from '../../../../shared/store/servers.js';
import { ARMING, namespaceUidOf } from '../../../../shared/subjects/namespace/rules/mark.js';
import { readBindings, type Bindings } from '../../../reaping/armed-namespace.js';

/** All that was read of one namespace, or of every one. What the caller may not list is undefined. */
export interface Inventory {
  readonly leases: readonly Lease[];
  readonly pods: readonly KubeObject[] | undefined;
  readonly namespaces: readonly KubeObject[] | undefined;
  readonly events: readonly Event[] | undefined;
  readonly bindings: Bindings;
  /** The keys of the Leases that match the server's --gc-selector. */
  readonly selected: ReadonlySet<string>;
  /** With a selector: the UIDs of the Leases and Namespaces that match it. Only such pods are read. */
  readonly matching: ReadonlySet<string | undefined> | undefined;
}

async function readMatching(
  client: Client,
  wanted: string | undefined,
  labelSelector: string,
): Promise<Set<string | undefined>> {
  const [leases, namespaces] = await Promise.all([
    client.leases(wanted).list({ labelSelector }),
    client
      .namespaces()
      .list({ labelSelector, ...(wanted && byName(wanted)) })
      .catch(unlessForbidden),
  ]);
  // `create namespace/NAME --label` labels both, so the Lease stands in for a Namespace that is unlisted.
  const others =
    namespaces?.items.map(({ metadata }) => metadata.uid) ?? leases.items.map(namespaceUidOf);
  return new Set([...leases.items.map(({ metadata }) => metadata.uid), ...others]);
}

async function readContents(
  client: Client,
  search: ServerSearch,
  wanted: string | undefined,
  labelSelector: string | undefined,
): Promise<Inventory> {
  const gcSelector = reaperFor(search, wanted).server?.report?.gcSelector;
  const readNamespaces = async (): Promise<readonly KubeObject[]> =>
    wanted
      ? [await client.wholeNamespaces().get(wanted)]
      : (await client.wholeNamespaces().list({})).items;
  const [leases, pods, namespaces, events, bindings, selected, matching] = await Promise.all([
    client.leases(wanted).list({}),
    client.pods(wanted).list({ labelSelector }).catch(unlessForbidden),
    readNamespaces().catch(unlessForbidden),
    client
      .events(wanted)
      .list({ fieldSelector: `source=${PRODUCT}` })
      .catch(unlessForbidden),
    readBindings(client, wanted),
    gcSelector ? client.leases(wanted).list({ labelSelector: gcSelector }) : undefined,
    labelSelector ? readMatching(client, wanted, labelSelector) : undefined,
  ]);
  return {
    leases: leases.items,
    pods: pods?.items,
    namespaces,
    events: events?.items,
    bindings,
    selected: new Set(selected?.items.map(keyOf)),
    matching,
  };
}

export async function readInventory(
  client: Client,
  search: ServerSearch,
  wanted: string | undefined,
  labelSelector: string | undefined,
): Promise<Inventory> {
  return readContents(client, search, wanted, labelSelector).catch(async (error: unknown) => {
    if (!wanted || !hasStatus(error, 403)) throw error;
    // The rights inside a preview come after it is made, and go before it does.
    const selection = { ...byName(wanted), labelSelector };
    const listed = await client.wholeNamespaces().list(selection).catch(unlessForbidden);
    const namespaces = listed?.items.filter(
      ({ metadata }) => metadata.deletionTimestamp ?? metadata.labels?.[ARMED_LABEL] === ARMING,
    );
    if (!namespaces?.length) throw error;
    const matching = labelSelector
      ? new Set(namespaces.map(({ metadata }) => metadata.uid))
      : undefined;
    return {
      leases: [],
      pods: [],
      namespaces,
      events: [],
      bindings: new Map(),
      selected: new Set(),
      matching,
    };
  });
}

/** Several namespaces' inventories as one. */
export function mergeInventories(all: readonly Inventory[]): Inventory {
  const join = <T>(part: (one: Inventory) => Iterable<T> | undefined): T[] =>
    all.flatMap((one) => [...(part(one) ?? [])]);
  return {
    leases: join(({ leases }) => leases),
    pods: all.every(({ pods }) => pods) ? join(({ pods }) => pods) : undefined,
    namespaces: join(({ namespaces }) => namespaces),
    events: join(({ events }) => events),
    bindings: new Map(join(({ bindings }) => bindings)),
    selected: new Set(join(({ selected }) => selected)),
    matching: all.some(({ matching }) => matching)
      ? new Set(join(({ matching }) => matching))
      : undefined,
  };
}
