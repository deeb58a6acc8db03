// Pods and Leases in the test's namespace, as the reaper meets them.

import { randomUUID } from 'node:crypto';
import { expect } from 'chai';
import type { KubeObject, Labels } from '../../../shared/kube/objects.js';
import { POD_BACKED_LABEL, REAP_LABEL } from '../../../shared/lease/labels.js';
import type { LeaseSpec } from '../../../shared/lease/lease.js';
import {
  admin,
  afterTest,
  cleanUp,
  deletePod,
  leases,
  makeLease,
  makePod,
  microTime,
  namespace,
  pods,
  sleep,
  until,
  useNamespace,
} from '../../support/index.js';

export const REAP = { [REAP_LABEL]: 'true' };
export const POD_BACKED = { [POD_BACKED_LABEL]: 'true' };

export function ownedBy({ metadata: { name, uid } }: KubeObject) {
  return { ownerReferences: [{ apiVersion: 'v1', kind: 'Pod', name, uid: uid! }] };
}

export function lasting(ttlSeconds: number): LeaseSpec {
  return { leaseDurationSeconds: ttlSeconds, renewTime: microTime() };
}

/** A pod with a stamped Lease that nobody renews. */
export async function leasedPod(name: string, ttlSeconds: number, labels: Labels = REAP) {
  const pod = await makePod(name, { labels });
  await makeLease(name, lasting(ttlSeconds), { labels: POD_BACKED, ...ownedBy(pod) });
  return pod;
}

/** Renews twice a second until the test ends, or the returned function is called. */
export function keepRenewing(
  name: string,
  clockOffsetSeconds = 0,
  metadata: object = {},
  resource = leases(),
) {
  const stop = new AbortController();
  const loop = (async () => {
    while (!stop.signal.aborted) {
      const spec = { renewTime: microTime(clockOffsetSeconds) };
      await resource.patch(name, { metadata, spec });
      await sleep(500, stop.signal);
    }
  })();
  loop.catch(() => undefined);
  const end = () => {
    stop.abort();
    return loop;
  };
  afterTest(end);
  return end;
}

export async function podNames() {
  const { items } = await pods().list({});
  return items.filter((pod) => !pod.metadata.deletionTimestamp).map((pod) => pod.metadata.name);
}

export async function expectPods(...names: string[]) {
  expect(await podNames()).to.have.members(names);
}

export function untilReaped(...names: string[]) {
  return until(async () => !(await podNames()).some((name) => names.includes(name)), {
    what: `the reaper to remove ${names.join(', ')}`,
  });
}

/** Returns once the reaper has removed a pod that fell silent now, so it has had its chance. */
export async function outlast(ttlSeconds: number) {
  const name = `canary-${randomUUID()}`;
  await leasedPod(name, ttlSeconds);
  await untilReaped(name);
}

export function labelNamespace(labels: Record<string, string | null>) {
  return admin().namespaces().patch(namespace(), { metadata: { labels } });
}

/** As a StatefulSet does. */
export async function replacePod(name: string, labels: Labels = REAP) {
  await deletePod(name);
  return makePod(name, { labels });
}

/** A namespace that is emptied after each test, so that a later test's server finds nothing there. */
export function useEmptyNamespace() {
  useNamespace();
  afterEach('empty the namespace', async () => {
    await cleanUp();
    for (const path of [leases().path(), pods().path()]) {
      await admin().send({ method: 'DELETE', path });
    }
  });
}
