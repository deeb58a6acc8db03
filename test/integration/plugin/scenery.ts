// Leases in the states that the tests need, users with odd rights, and ways to read the output.

import { expect } from 'chai';
import type { Labels, Metadata } from '../../../shared/kube/objects.js';
import { REAP_LABEL } from '../../../shared/lease/labels.js';
import { blankLease, type Lease, type LeaseSpec } from '../../../shared/lease/lease.js';
import { stamped } from '../../../shared/subjects/pod/rules/stamp.js';
import {
  admin,
  cluster,
  lease,
  leases,
  makeLease,
  makeObject,
  makePod,
  microTime,
  namespace,
  pods,
  until,
  type Args,
  type CommandOptions,
} from '../../support/index.js';

const RBAC = 'rbac.authorization.k8s.io';

export function makeLive(name: string, spec: LeaseSpec = {}, metadata?: Partial<Metadata>) {
  const held = { holderIdentity: 'bob', leaseDurationSeconds: 600, renewTime: microTime() };
  return makeLease(name, { ...held, ...spec }, metadata);
}

/** Writes as another program would, since the client's own writes count as the plugin's. */
export function writeAsOther(object: Lease, where = namespace()) {
  const { uid, name } = object.metadata;
  return admin().json<Lease>({
    method: uid ? 'PUT' : 'POST',
    path: admin()
      .leases(where)
      .path(uid && name),
    query: { fieldManager: 'another-program' },
    body: object,
  });
}

/** Moves the last renewal into the past, by the holder's clock and the API server's stamp. */
export async function age(current: Lease, seconds: number) {
  const { name, namespace: where } = current.metadata;
  const patch = (fieldManager: string | undefined, body: object) =>
    admin().json<Lease>({
      method: 'PATCH',
      path: admin().leases(where).path(name),
      contentType: 'application/merge-patch+json',
      query: { fieldManager },
      body,
    });
  const renewTime = microTime(-seconds);
  const { metadata } = await patch(current.metadata.managedFields?.[0]?.manager, {
    metadata: { annotations: { aging: 'true' } },
    spec: { renewTime },
  });
  const time = renewTime.replace(/\.\d+/, '');
  const managedFields = metadata.managedFields?.map((entry) => ({ ...entry, time }));
  // The API server ignores a write that changes nothing but stamps. A removal gets no stamp.
  return patch('test', { metadata: { managedFields, annotations: { aging: null } } });
}

/** Last renewed just over an hour ago, for a minute. */
export async function makeExpired(name: string, spec?: LeaseSpec, metadata?: Partial<Metadata>) {
  return age(await makeLive(name, { leaseDurationSeconds: 60, ...spec }, metadata), 3630);
}

/** Pod web and its live Lease, stamped with no help from the webhook. */
export async function makeBackedPod(labels: Labels = {}) {
  const pod = await makePod('web', { labels });
  const { metadata } = stamped(blankLease(namespace(), 'web'), pod.metadata.uid!);
  await makeLive('web', { holderIdentity: undefined }, metadata);
  return pod;
}

export function renew(name: string, offsetSeconds = 0) {
  return leases().patch(name, { spec: { renewTime: microTime(offsetSeconds) } });
}

/** Waits for `count` more renewals. */
export async function renewals(name: string, count = 1) {
  const times = new Set<string | undefined>();
  await until(async () => times.add((await leases().get(name)).spec?.renewTime).size > count);
}

export async function leaseNames() {
  return (await leases().list({})).items.map(({ metadata }) => metadata.name);
}

/** `its UID` stands for the pod's own. */
export async function reapLabelOf(pod: string) {
  const { uid, labels } = (await pods().get(pod)).metadata;
  return labels?.[REAP_LABEL] === uid ? 'its UID' : labels?.[REAP_LABEL];
}

export async function isNotedKept(pod: string) {
  const { uid, annotations } = (await pods().get(pod)).metadata;
  return annotations?.['kubectl-lease.io/armed-by'] === `${uid} kept`;
}

/** Changes whenever a Lease or a pod in the namespace does. */
export async function snapshot() {
  const lists = [await leases().list({}), await pods().list({})];
  return lists.flatMap(({ items }) => items.map(({ metadata }) => metadata.resourceVersion));
}

/** Gives carol these verbs in the namespace, and returns the flags that act as her. */
export async function asCarol(verbs: { leases: string; pods?: string }) {
  const rules = Object.entries(verbs).map(([resource, list]) => ({
    apiGroups: [resource === 'leases' ? 'coordination.k8s.io' : ''],
    resources: [resource],
    verbs: list.split(' '),
  }));
  const common = { apiVersion: `${RBAC}/v1`, metadata: { name: 'carol' } };
  const role = { ...common, kind: 'Role', rules };
  const binding = {
    ...common,
    kind: 'RoleBinding',
    roleRef: { apiGroup: RBAC, kind: 'Role', name: 'carol' },
    subjects: [{ apiGroup: RBAC, kind: 'User', name: 'carol' }],
  };
  await makeObject(role);
  await makeObject(binding);
  const attributes = { group: 'coordination.k8s.io', resource: 'leases', namespace: namespace() };
  await until(() => cluster().allows('carol', { ...attributes, verb: rules[0]?.verbs[0] }));
  return '--context admin --as carol';
}

/** Runs the plugin, and checks its exit code. */
export async function exits(code: number, args: Args, options?: CommandOptions) {
  const result = await lease(args, options);
  expect(result.code, `${args}\n${result.stdout}${result.stderr}`).to.equal(code);
  return result;
}

export function cellsOf(table: string) {
  const lines = table.split('\n').filter(Boolean);
  return lines.map((line) => line.split(/ {3,}/));
}

/** A table with a header, as one record a name. */
export function rowsOf(table: string) {
  const [header = [], ...rows] = cellsOf(table);
  const records = rows.map((row) => Object.fromEntries(header.map((key, i) => [key, row[i]])));
  return Object.fromEntries(records.map((record) => [record.NAME, record]));
}
