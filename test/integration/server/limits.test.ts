import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { connect } from 'node:tls';
import { expect } from 'chai';
import { POD_BACKED_LABEL } from '../../../shared/lease/labels.js';
import {
  afterTest,
  makePod,
  namespace,
  tempDirectory,
  until,
  untilStamping,
  useNamespace,
  admin,
  type Replica,
} from '../../support/index.js';
import { certify, rsa } from '../plugin/certificates.js';
import { certificateSecret, post, reviewOf, untilLogged, useReplicas } from './replicas.js';
import { REAP } from './scene.js';

const MiB = 1024 * 1024;

describe("the webhook's listener", () => {
  const { own, launch } = useReplicas();
  useNamespace();
  const review = (extra: string) =>
    reviewOf(namespace(), { name: 'web' }).replace(/}$/, `,"extra":${extra}}`);

  it('serves the last good pair while --tls-cert and --tls-key are of different types', async () => {
    const by = await certify('ca');
    const first = await certify('ec', { by });
    const second = await certify('rsa', { by, algorithm: rsa(2048) });
    const [cert, key] = ['crt', 'key'].map((name) => join(tempDirectory(), name));
    const presented = async ({ host, port }: Replica) => {
      const socket = connect({ host, port, ca: by.cert });
      await once(socket, 'secureConnect');
      const { subject } = new X509Certificate(socket.getPeerCertificate().raw);
      socket.destroy();
      return subject;
    };
    writeFileSync(cert, first.cert);
    writeFileSync(key, first.key);
    const server = await launch({ flags: [`--tls-cert=${cert}`, `--tls-key=${key}`] });
    writeFileSync(cert, second.cert);
    await untilLogged(server, 'kept the last certificate');
    expect(await presented(server)).to.equal('CN=ec');
    writeFileSync(key, second.key);
    await until(async () => (await presented(server)) === 'CN=rsa');
  });

  it('stamps a Lease that nearly fills etcd, though JSON escapes every byte of it', async () => {
    await launch({ serving: true });
    await untilStamping(own.plane);
    await makePod('web', { labels: REAP });
    const path = `/apis/coordination.k8s.io/v1/namespaces/${namespace()}/leases`;
    const body = { metadata: { name: 'web' }, spec: { holderIdentity: '<'.repeat(1.49 * MiB) } };
    const create = (query?: { dryRun: string }) =>
      admin().json<{ metadata: { labels?: Record<string, string> } }>({
        method: 'POST',
        path,
        query,
        body,
      });
    // On a busy machine the API server may give up on the webhook after its 2 s.
    await until(async () => (await create({ dryRun: 'All' })).metadata.labels?.[POD_BACKED_LABEL]);
    await create();
  });

  it('refuses a body that nests too deep or has too many values, but not such text', async () => {
    const server = await launch();
    const ca = (await certificateSecret())['ca.crt'];
    const nested = '['.repeat(64) + ']'.repeat(64);
    expect(await post(server, ca, review(nested))).to.include({
      status: 400,
      body: 'the body nests over 64 deep\n',
    });
    const wide = review(`[${'{},'.repeat(250_000)}0]`);
    expect((await post(server, ca, wide, { end: false })).status).to.equal(413);
    for (const extra of [nested.slice(1, -1), JSON.stringify(`\\"${'[,'.repeat(MiB)}\\`)]) {
      expect((await post(server, ca, review(extra))).status).to.equal(200);
    }
  });

  it('holds two large bodies at a time, and answers ordinary requests meanwhile', async () => {
    const server = await launch();
    const ca = (await certificateSecret())['ca.crt'];
    const leaving = new AbortController();
    afterTest(() => leaving.abort());
    const statuses: unknown[] = [];
    for (let i = 0; i < 3; i++) {
      post(server, ca, ' '.repeat(2 * MiB), { end: false, signal: leaving.signal }).then(
        ({ status }) => statuses.push(status),
        () => undefined,
      );
    }
    await until(() => statuses.length);
    expect((await post(server, ca, review('0'))).status).to.equal(200);
    expect(statuses).to.deep.equal([503]);
    leaving.abort();
    await until(async () => (await post(server, ca, review('0').padEnd(2 * MiB))).status === 200);
  });
});
