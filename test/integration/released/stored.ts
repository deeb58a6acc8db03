// Puts back the objects that a release stored, as capture.ts recorded them. Only what belongs to
// one cluster or one day is changed: the namespace, UIDs, resourceVersions and dates.

import 'reflect-metadata';
import { createPrivateKey, webcrypto } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { X509Certificate, X509CertificateGenerator } from '@peculiar/x509';
import { kubectl, namespace, succeed, type Release } from '../../support/index.js';

/** Writes as the releases did, under their field manager, and returns what was stored. */
export async function write(verb: 'create' | 'replace', object: object) {
  const line = `${verb} -f - --validate=false --field-manager=kubectl-lease -o json`;
  return JSON.parse(await succeed(kubectl(line, { input: JSON.stringify(object) })));
}

export const read = async (what: string) =>
  JSON.parse(await succeed(kubectl(`get ${what} -o json`)));

export function recordOf(release: Release) {
  const text = readFileSync(new URL(`stored-${release}.json`, import.meta.url), 'utf8');
  const ageMs = () => Date.now() - Date.parse(JSON.parse(text).capturedAt);

  /** The first recorded object whose name matches, as if it had been recorded just now. */
  function recorded(kind: string, name: string | RegExp) {
    const shiftMs = ageMs();
    // Notes that name a hold by its time are shifted with it.
    const shifted = text.replace(/\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d/g, (time) =>
      new Date(Date.parse(`${time}Z`) + shiftMs).toISOString().slice(0, 19),
    );
    const pattern = typeof name === 'string' ? new RegExp(`^${name}$`) : name;
    const object = JSON.parse(shifted).objects.find(
      (each: { kind: string; metadata: { name: string } }) =>
        each.kind === kind && pattern.test(each.metadata.name),
    );
    delete object.metadata.uid;
    delete object.metadata.resourceVersion;
    if (object.metadata.namespace === 'default') object.metadata.namespace = namespace();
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

  return { ageMs, recorded, restore, restoreLease, restorePod };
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
