// Makes a used control plane bare again. It deletes in etcd, since through the API one Namespace
// takes longer to go than a new plane takes to start. Kubernetes sees each deletion by its watches.

import type { ControlPlane } from '../../scripts/control-plane/control-plane.js';
import { sleep } from '../../scripts/control-plane/until.js';

/** The revision of each key. */
export type Contents = ReadonlyMap<string, string>;

/** What Kubernetes rewrites by itself: its own Lease, its allocations and the aggregated roles. */
const SELF_MAINTAINED =
  /^\/registry\/(leases\/kube-system\/|ranges\/|clusterroles\/(admin|edit|view)$)/;
/** Time for the controllers to react to one round of deletions. */
const SETTLE_MS = 200;
const ROUNDS = 10;

async function callEtcd({ etcdUrl }: ControlPlane, method: string, request: object) {
  const reply = await fetch(`${etcdUrl}/v3/kv/${method}`, {
    method: 'POST',
    body: JSON.stringify(request),
    signal: AbortSignal.timeout(10_000),
  });
  if (!reply.ok) throw new Error(`etcd refused ${method}: ${await reply.text()}`);
  return (await reply.json()) as { kvs: { key: string; mod_revision: string }[] };
}

export async function contentsOf(plane: ControlPlane): Promise<Contents> {
  const range = { key: btoa('/registry/'), range_end: btoa('/registry0'), keys_only: true };
  const { kvs } = await callEtcd(plane, 'range', range);
  return new Map(kvs.map(({ key, mod_revision }) => [atob(key), mod_revision]));
}

/** Kubernetes' own objects in a Namespace would be made again, so the Namespaces go first. */
const namespacesFirst = (a: string, b: string) =>
  Number(b.startsWith('/registry/namespaces/')) - Number(a.startsWith('/registry/namespaces/'));

/**
 * Ends its servers, and deletes all that `bare` lacks. Returns false if that cannot make it as good
 * as new: after a restart, a change to what it began with, or a CRD, which leaves its mark on
 * discovery and on the garbage collector.
 */
export async function wipe(plane: ControlPlane, bare: Contents) {
  if (!plane.isUndisturbed) return false;
  plane.thawEtcd();
  plane.thawApiServer();
  await plane.killGuests();
  for (let round = 0; round < ROUNDS; round++) {
    const contents = await contentsOf(plane);
    const added = [...contents.keys()].filter((key) => !bare.has(key));
    const isChanged = [...bare].some(
      ([key, revision]) => contents.get(key) !== revision && !SELF_MAINTAINED.test(key),
    );
    if (isChanged || added.some((key) => key.includes('/customresourcedefinitions/'))) return false;
    if (added.length === 0) return true;
    for (const key of added.sort(namespacesFirst)) {
      await callEtcd(plane, 'deleterange', { key: btoa(key) });
    }
    await sleep(SETTLE_MS);
  }
  return false;
}
