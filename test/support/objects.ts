// Direct API access as admin, in the test's namespace: quicker than kubectl for setting up.

import type { Pod } from '../../shared/kube/kinds.js';
import type { Metadata } from '../../shared/kube/objects.js';
import { blankLease, type LeaseSpec } from '../../shared/lease/lease.js';
import { namespace, sandbox } from './sandbox.js';

export const admin = () => sandbox().cluster.client;
export const leases = () => admin().leases(namespace());
export const pods = () => admin().wholePods(namespace());

/** A time as a Lease holds it, `offsetSeconds` from now. */
export function microTime(offsetSeconds = 0) {
  return new Date(Date.now() + offsetSeconds * 1000).toISOString().replace('Z', '000Z');
}

export function makePod(
  name: string,
  metadata: Partial<Metadata> = {},
  spec?: Partial<Pod['spec']>,
) {
  const containers = [{ name: 'main', image: 'busybox' }];
  return pods().save({ metadata: { name, ...metadata }, spec: { containers, ...spec } });
}

export function makeLease(name: string, spec: LeaseSpec = {}, metadata: Partial<Metadata> = {}) {
  const blank = blankLease(namespace(), name);
  return leases().save({ ...blank, metadata: { ...blank.metadata, ...metadata }, spec });
}

/** Creates any namespaced object whose plural is its kind with an s. */
export function makeObject(object: { apiVersion: string; kind: string; metadata: Metadata }) {
  const type = { ...object, plural: `${object.kind.toLowerCase()}s` };
  return admin().resource(type, namespace()).save(object);
}

// By name alone: a resourceVersion would be a precondition, which any renewal or label can break.
export const deleteLease = (name: string) => leases().delete({ metadata: { name } });
export const deletePod = (name: string) => pods().delete({ metadata: { name } });

export async function events() {
  return (await admin().events(namespace()).list({})).items;
}
