// Objects to adopt, and the Leases that own them.

import { kubectl, lease, succeed, until } from '../../support/index.js';

export function manifest(kind: string, name: string, more: object = {}, metadata: object = {}) {
  return { apiVersion: 'v1', kind, metadata: { name, ...metadata }, ...more };
}

export function workload(kind: 'Deployment' | 'Job', name: string) {
  const labels = { app: name };
  const containers = [{ name: 'main', image: 'busybox' }];
  const spec =
    kind === 'Job'
      ? { template: { spec: { containers, restartPolicy: 'Never' } } }
      : {
          selector: { matchLabels: labels },
          template: { metadata: { labels }, spec: { containers } },
        };
  return manifest(kind, name, { apiVersion: kind === 'Job' ? 'batch/v1' : 'apps/v1', spec });
}

/** It starts with a separator, or kubectl 1.30 would read it as JSON alone. */
export const stream = (...objects: object[]) =>
  objects.map((object) => `---\n${JSON.stringify(object)}\n`).join('');

export const create = (...objects: object[]) =>
  succeed(kubectl('create -f -', { input: stream(...objects) }));

export async function names(kinds: string) {
  return (await succeed(kubectl(`get ${kinds} -o name`))).split('\n').filter(Boolean);
}

export async function read(what: string) {
  return JSON.parse(await succeed(kubectl(`get ${what} -o json`)));
}

export async function ownersOf(what: string) {
  return ((await read(what)).metadata.ownerReferences ?? []).map(({ name }) => name);
}

/** A Lease that owns new Secrets of these names. */
export async function owningSecrets(name: string, ttl: string, ...secrets: string[]) {
  await create(...secrets.map((secret) => manifest('Secret', secret)));
  await succeed(lease(`create ${name} --ttl ${ttl}`));
  await succeed(lease(['adopt', name, ...secrets.map((secret) => `secret/${secret}`)]));
}

export const untilOnly = (kinds: string, ...left: string[]) =>
  until(async () => (await names(kinds)).join() === left.join(), {
    what: `only [${left}] among ${kinds}`,
    intervalMs: 200,
  });
