// Puts back the objects that a release stored, as capture.ts recorded them. Only what belongs to
// one cluster or one day is changed: the namespace, UIDs, resourceVersions and dates.

import 'reflect-metadata';
import { createPrivateKey, webcrypto } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { X509Certificate, X509CertificateGenerator } from '@peculiar/x509';
import { afterTest, kubectl, namespace, succeed } from '../../support/index.js';

/** Oldest first. They go by their commits, because the first two share a version number. */
export const RELEASES = ['eb79f05', 'd3de84a', 'c217f45'] as const;
export type Release = (typeof RELEASES)[number];

/** The chart as it was released. c217f45's rendered manifests are beside it, in install.yaml. */
export const chartOf = (release: 'd3de84a' | 'c217f45') =>
  join(import.meta.dirname, release, 'chart');

/** Writes as the release did, under its field manager, and returns what was stored. */
export async function write(verb: 'create' | 'replace', object) {
  const managers = object.metadata.managedFields?.map(({ manager }) => manager) ?? [];
  const manager = managers.find((name) => name.endsWith('kubectl-lease')) ?? 'kubectl-lease';
  const line = `${verb} -f - --validate=false --field-manager=${manager} -o json`;
  return JSON.parse(await succeed(kubectl(line, { input: JSON.stringify(object) })));
}

export const read = async (what: string) =>
  JSON.parse(await succeed(kubectl(`get ${what} -o json`)));

/** What was recorded in the namespace `from` is put in the test's. */
export function recordOf(release: Release, from = 'default') {
  const text = readFileSync(new URL(`stored-${release}.json`, import.meta.url), 'utf8');
  const ageMs = () => Date.now() - Date.parse(JSON.parse(text).capturedAt);

  /** The first recorded object whose name matches, as if it had been recorded just now. */
  function recorded(kind: string, name: string | RegExp) {
    const shiftMs = ageMs();
    // Notes that name a hold by its time are shifted with it.
    const shifted = text
      .replace(/\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d/g, (time) =>
        new Date(Date.parse(`${time}Z`) + shiftMs).toISOString().slice(0, 19),
      )
      // The lists of clients and the report are JSON inside JSON, with times in milliseconds.
      .replace(/(?<=\\":)\d{13}\b/g, (ms) => String(Number(ms) + shiftMs))
      .replaceAll(`\\"namespace\\":\\"${from}\\"`, `\\"namespace\\":\\"${namespace()}\\"`);
    const pattern = typeof name === 'string' ? new RegExp(`^${name}$`) : name;
    const object = JSON.parse(shifted).objects.find(
      ({ kind: its, metadata }) =>
        its === kind &&
        pattern.test(metadata.name) &&
        [from, 'kubectl-lease', undefined].includes(metadata.namespace),
    );
    delete object.metadata.uid;
    delete object.metadata.resourceVersion;
    if (object.metadata.namespace === from) object.metadata.namespace = namespace();
    return object;
  }

  /** Its owners must have been restored. `spec` is laid over its own. */
  async function restore(kind: string, name: string | RegExp, spec?: object) {
    const object = recorded(kind, name);
    for (const owner of object.metadata.ownerReferences ?? []) {
      if (owner.kind === 'Namespace') owner.name = namespace();
      owner.uid = (await read(`${owner.kind}/${owner.name}`)).metadata.uid;
    }
    return write('create', spec ? { ...object, spec: { ...object.spec, ...spec } } : object);
  }

  const restoreLease = (name: string | RegExp) => restore('Lease', name);

  /** A pod and the Lease that it owns, with `spec` laid over the Lease's. */
  async function restorePod(name: string, spec?: object) {
    await restore('Pod', name);
    return restore('Lease', name, spec);
  }

  /**
   * Makes the Namespace `from` under a new name, which it returns, with all that was recorded in it
   * or owned by it. `spec` is laid over its Lease's. It takes the admin.
   */
  async function restoreNamespace(spec?: object) {
    const name = `${namespace()}-${from}`;
    const { objects } = JSON.parse(text);
    const oldUid = objects.find(
      ({ kind, metadata }) => kind === 'Namespace' && metadata.name === from,
    ).metadata.uid;
    const blank = await write('create', {
      apiVersion: 'v1',
      kind: 'Namespace',
      metadata: { name },
    });
    afterTest(() => kubectl(`delete namespace ${name} --wait=false`));
    const moved = (kind: string, its: string) =>
      JSON.parse(
        JSON.stringify(recorded(kind, its))
          .replaceAll(oldUid, blank.metadata.uid)
          .replaceAll(`"${namespace()}"`, `"${name}"`)
          .replaceAll(`"${from}"`, `"${name}"`),
      );
    for (const { kind, metadata } of objects) {
      const isOwned = metadata.ownerReferences?.some(({ uid }) => uid === oldUid);
      if (metadata.namespace !== from && !isOwned) continue;
      const object = moved(kind, metadata.name);
      if (kind === 'Lease') Object.assign(object.spec, spec);
      await write('create', object);
    }
    await write('replace', moved('Namespace', from));
    return name;
  }

  return { ageMs, recorded, restore, restoreLease, restorePod, restoreNamespace };
}

/** The Secret, with its certificates signed again by the same key, to be as young as they were. */
export async function recordedSecret(release: Release) {
  const { recorded, ageMs } = recordOf(release);
  const secret = recorded('Secret', 'kubectl-lease-tls');
  const algorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
  const key = createPrivateKey(atob(secret.data['ca.key'])).export({
    type: 'pkcs8',
    format: 'der',
  });
  const signingKey = await webcrypto.subtle.importKey('pkcs8', key, algorithm, false, ['sign']);
  for (const file of ['ca.crt', 'tls.crt']) {
    const old = new X509Certificate(atob(secret.data[file]));
    const fresh = await X509CertificateGenerator.create({
      serialNumber: old.serialNumber,
      subject: old.subjectName,
      issuer: old.issuerName,
      publicKey: old.publicKey,
      extensions: old.extensions,
      notBefore: new Date(old.notBefore.getTime() + ageMs()),
      notAfter: new Date(old.notAfter.getTime() + ageMs()),
      signingAlgorithm: algorithm,
      signingKey,
    });
    secret.data[file] = btoa(`${fresh.toString('pem')}\n`);
  }
  return secret;
}
