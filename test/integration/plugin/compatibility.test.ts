import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer, type ServerOptions } from 'node:https';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { expect } from 'chai';
import {
  afterTest,
  cluster,
  kubectl,
  lease,
  leases,
  makeObject,
  startProxy,
  succeed,
  tempDirectory,
  useNamespace,
} from '../../support/index.js';
import { certify, rsa } from './certificates.js';

function write(content: string | Buffer) {
  const path = join(tempDirectory(), 'config');
  writeFileSync(path, content);
  return path;
}

const configOf = (cluster: object, user: object = {}) => ({
  kubeconfig: write(
    JSON.stringify({
      'current-context': 'a',
      contexts: [{ name: 'a', context: { cluster: 'a', user: 'a' } }],
      clusters: [{ name: 'a', cluster }],
      users: [{ name: 'a', user }],
    }),
  ),
});

/** A server that has no Leases, and the kubeconfig's entry for it. */
async function serve(ca: string, options: ServerOptions, host = '127.0.0.1') {
  const server = createServer({ ...options, ca, ciphers: 'DEFAULT@SECLEVEL=0' }, (_, response) =>
    response.end('{"metadata":{},"items":[]}'),
  );
  await once(server.listen(0, host), 'listening');
  afterTest(() => void server.close().closeAllConnections());
  const { port } = server.address() as AddressInfo;
  const address = host.includes(':') ? `[${host}]` : host;
  return { server: `https://${address}:${port}`, 'certificate-authority-data': btoa(ca) };
}

const userOf = ({ cert, key }: { cert: string; key: string }) => ({
  'client-certificate-data': btoa(cert),
  'client-key-data': btoa(key),
});

async function refusal(options: { kubeconfig: string }) {
  const { code, stderr } = await lease('list', options);
  expect(code, stderr).to.equal(1);
  return stderr;
}

describe('what kubectl accepts', () => {
  useNamespace({ user: 'alice' });

  it('connects to an IPv6 address, and still checks it against the certificate', async () => {
    const by = await certify('ca');
    const entry = await serve(by.cert, await certify('server', { by }), '::1');
    await succeed(lease('list', configOf(entry)));
    expect(await refusal(configOf({ ...entry, 'tls-server-name': '::2' }))).to.include('::2');
  });

  it('refuses a certificate that has its host only as common name, as kubectl does', async () => {
    const by = await certify('ca');
    const configFor = async (names?) => {
      const entry = await serve(by.cert, await certify('api.test', { by, names }));
      return configOf({ ...entry, 'tls-server-name': 'api.test' }, { token: 'secret' });
    };
    await succeed(lease('list', await configFor([{ type: 'dns', value: 'api.test' }])));
    for (const [config, message] of [
      [await configFor([]), 'no subject alternative name: reissue it with one for api.test'],
      [await configFor(), 'not for api.test'],
    ] as const) {
      expect((await kubectl('get --raw /', config)).stderr).to.include('x509: certificate');
      expect(await refusal(config)).to.include(message);
    }
  });

  it('refuses a kubeconfig that is not UTF-8, as kubectl does', async () => {
    const kubeconfig = write(Buffer.from('current-context: caf\xe9 a\n', 'latin1'));
    expect((await kubectl('config view', { kubeconfig })).stderr).to.include('UTF-8');
    expect(await refusal({ kubeconfig })).to.include('it is not UTF-8');
  });

  it('logs in with a key that is labelled ED25519 PRIVATE KEY', async () => {
    const by = await certify('ca');
    const entry = await serve(by.cert, { ...(await certify('server', { by })), requestCert: true });
    const { cert, key } = await certify('me', { by, algorithm: { name: 'Ed25519' } });
    const user = userOf({ cert, key: key.replaceAll('PRIVATE', 'ED25519 PRIVATE') });
    await succeed(lease('list', configOf(entry, user)));
  });

  it('says which key is too short', async () => {
    // Node 20 takes 1024 bits, and Node 24 does not.
    const algorithm = rsa(parseInt(process.versions.node) >= 24 ? 1024 : 768);
    const [by, weak] = [await certify('ca'), await certify('ca', { algorithm })];
    const short = await certify('short', { by, algorithm });
    const good = await serve(by.cert, await certify('server', { by }));
    for (const [config, cause] of [
      [configOf(await serve(weak.cert, await certify('server', { by: weak }))), 'authority is'],
      [configOf(await serve(by.cert, short)), "server's certificate is"],
      [configOf(good, userOf(short)), "client certificate and key: the certificate's key is"],
    ] as const) {
      expect(await refusal(config)).to.include(`${cause} too short: reissue it`);
    }
  });

  it("says that a certificate has its authority's subject", async () => {
    const by = await certify('same');
    const entry = await serve(by.cert, await certify('same', { by }));
    expect(await refusal(configOf(entry))).to.include('the same subject as its authority');
  });

  it('finds a kind by the old form of discovery, past a group that is down', async () => {
    const proxy = await startProxy({ user: 'alice' });
    for (const root of ['/api', '/apis']) {
      const body = await cluster().client.json<object>({ method: 'GET', path: root });
      proxy.answer(({ path }) => path === root, 200, { body });
    }
    proxy.answer(({ path }) => path === '/apis/apps/v1', 503);
    const owner = await makeObject({
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { name: 'o' },
    });
    await succeed(lease('create a --owner cm/o', proxy));
    expect((await leases().get('a')).metadata.ownerReferences?.[0].uid).to.equal(
      owner.metadata.uid,
    );
    await succeed(lease('create b --owner lease/a', proxy));
    await succeed(lease('create c --owner leases.v1.coordination.k8s.io/a', proxy));
    expect((await lease('create d --owner nope/a', proxy)).stderr).to.include('resource type');
  });
});

describe('the limits of a kubeconfig', () => {
  useNamespace({ user: 'alice' });
  const local = () => ({ server: cluster().server, 'certificate-authority': cluster().caFile });
  const MiB = 1024 * 1024;

  it('refuse a file over 8 MiB, and one over 4 MiB that it names', async () => {
    const kubeconfig = write(`#${' '.repeat(8 * MiB)}`);
    expect(await refusal({ kubeconfig })).to.include('over the limit of 8 MiB');
    const big = write(' '.repeat(4 * MiB + 1));
    for (const config of [
      configOf({ ...local(), 'certificate-authority': big }),
      configOf(local(), { tokenFile: big }),
      configOf(local(), { 'client-certificate': big, 'client-key': big }),
    ]) {
      expect(await refusal(config)).to.include(`"${big}": it is over the limit of 4 MiB`);
    }
  });

  it('refuse aliases that expand past them, in a value, in a key or without end', async () => {
    const levels = Array.from({ length: 30 }, (_, i) => `a${i + 1}: &a${i + 1} [*a${i}, *a${i}]`);
    for (const yaml of [
      `a0: &a0 x\n${levels.join('\n')}`,
      `a: &a ${'x'.repeat(MiB)}\n? [${'*a, '.repeat(600)}]\n: b`,
      'a: &a [*a]',
    ]) {
      expect(await refusal({ kubeconfig: write(yaml) })).to.include('with its aliases expanded');
    }
  });

  it('stop an exec plugin that prints over 1 MiB', async () => {
    const apiVersion = 'client.authentication.k8s.io/v1beta1';
    const exec = { apiVersion, command: 'head', args: ['-c', '2000000', '/dev/zero'] };
    expect(await refusal(configOf(local(), { exec }))).to.include(
      'the exec plugin "head" printed over the limit of 1 MiB',
    );
  });
});
