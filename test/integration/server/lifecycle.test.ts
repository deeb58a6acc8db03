import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { Agent } from 'node:https';
import { join } from 'node:path';
import { connect } from 'node:tls';
import { expect } from 'chai';
import { CERTIFICATE_SECRET, LEADER_LEASE } from '../../../shared/lease/labels.js';
import { blankLease } from '../../../shared/lease/lease.js';
import { holderOf } from '../../../shared/lease/state.js';
import { PRODUCT } from '../../../shared/product.js';
import { Client } from '../../../shared/store/client.js';
import {
  admin,
  afterTest,
  leases,
  makeLease,
  makePod,
  microTime,
  namespace,
  sleep,
  tempDirectory,
  until,
  untilStamping,
  type Endpoint,
} from '../../support/index.js';
import {
  certificateSecret,
  logsOf,
  metric,
  post,
  reviewOf,
  untilLogged,
  useReplicas,
} from './replicas.js';
import { outlast, useEmptyNamespace } from './scene.js';

/** The certificate that a new connection gets, which must be one that `ca` signed. */
async function presented({ host, port }: Endpoint, ca: string) {
  const socket = connect({ host, port, ca, servername: `${PRODUCT}.${PRODUCT}.svc` });
  await once(socket, 'secureConnect');
  const { fingerprint } = socket.getPeerX509Certificate()!;
  socket.destroy();
  return fingerprint;
}

const fingerprintOf = (pem: string) => new X509Certificate(pem).fingerprint;
const configuration = () => admin().webhookConfigurations().get(PRODUCT);
const caBundle = async () => atob((await configuration()).webhooks![0].clientConfig.caBundle ?? '');
const leader = async () => holderOf(await admin().leases(PRODUCT).get(LEADER_LEASE));

async function deleteSecret() {
  const secret = await admin().secrets(PRODUCT).find(CERTIFICATE_SECRET);
  if (secret) await admin().secrets(PRODUCT).delete(secret);
}

/** Whether the API server got a stamp for a new Lease of pod `web`. */
async function stamps() {
  const dry = new Client(admin().transport, true).leases(namespace());
  return (await dry.save(blankLease(namespace(), 'web'))).metadata.ownerReferences !== undefined;
}

describe('the life of a server', () => {
  const { own, launch, launchLeader, launchProxied } = useReplicas();
  useEmptyNamespace();

  it('shares one certificate between replicas that start together, and makes a new CA if the Secret is deleted', async () => {
    await deleteSecret();
    const replicas = await Promise.all([launch({ serving: true }), launch()]);
    const first = await certificateSecret();
    expect(first).to.have.keys('ca.crt', 'ca.key', 'tls.crt', 'tls.key');
    for (const replica of replicas) {
      expect(await presented(replica, first['ca.crt'])).to.equal(fingerprintOf(first['tls.crt']));
      const expiresMs = Date.parse(new X509Certificate(first['tls.crt']).validTo);
      expect(await metric(replica, 'certificate_expiry')).to.equal(expiresMs / 1000);
    }
    expect(replicas.flatMap((replica) => logsOf(replica, 'issued a certificate'))).to.have.length(
      1,
    );
    expect(await caBundle()).to.equal(first['ca.crt']);

    await deleteSecret();
    const second = await until(certificateSecret);
    expect(second['ca.crt']).not.to.equal(first['ca.crt']);
    for (const replica of replicas) await until(() => presented(replica, second['ca.crt']));
    expect(await caBundle()).to.equal(second['ca.crt']);
    await untilStamping(own.plane);
  });

  it('restores a wiped caBundle and a damaged leaf, and changes nothing else', async () => {
    await launch({ serving: true });
    const [{ webhooks }, before] = [await configuration(), await certificateSecret()];
    const wiped = [{ name: webhooks![0].name, clientConfig: { caBundle: null } }];
    await admin().webhookConfigurations().patch(PRODUCT, { webhooks: wiped });
    await until(caBundle);
    expect((await configuration()).webhooks).to.deep.equal(webhooks);

    const data = { 'tls.crt': btoa('damaged') };
    await admin().secrets(PRODUCT).patch(CERTIFICATE_SECRET, { data });
    await until(async () => fingerprintOf((await certificateSecret())['tls.crt']));
    expect((await certificateSecret())['ca.crt']).to.equal(before['ca.crt']);
    await untilStamping(own.plane);
  });

  it('renews its leaf with no failed admission', async () => {
    await makePod('web');
    const server = await launch({ serving: true, flags: ['--leaf-validity=9s'] });
    await until(stamps);
    const ca = (await certificateSecret())['ca.crt'];
    const seen = new Set<string>();
    const first = await presented(server, ca);
    for (const endMs = performance.now() + 10_000; performance.now() < endMs || seen.size < 2;) {
      expect(await stamps()).to.equal(true);
      seen.add(await presented(server, ca));
      await sleep(20);
    }
    expect(await presented(server, ca)).not.to.equal(first);
    expect(await caBundle()).to.equal(ca);
  });

  it('serves --tls-cert, reloads it, and keeps the last good pair while the files disagree', async () => {
    await deleteSecret();
    const directory = tempDirectory();
    const [cert, key] = [join(directory, 'tls.crt'), join(directory, 'tls.key')];
    const subject = { name: PRODUCT, hosts: [`${PRODUCT}.${PRODUCT}.svc`] };
    const [first, second] = await Promise.all(
      [1, 2].map(() => own.plane.issueCertificate(subject)),
    );
    const ca = own.plane.read('ca.crt');
    writeFileSync(cert, first.cert);
    writeFileSync(key, first.key);
    const server = await launch({ flags: [`--tls-cert=${cert}`, `--tls-key=${key}`] });

    writeFileSync(cert, second.cert);
    await untilLogged(server, 'kept the last certificate');
    expect(await presented(server, ca)).to.equal(fingerprintOf(first.cert));
    writeFileSync(key, second.key);
    await until(async () => (await presented(server, ca)) === fingerprintOf(second.cert));
    expect(await admin().secrets(PRODUCT).find(CERTIFICATE_SECRET)).to.equal(undefined);
  });

  it('slows a creation by its 2 s timeout when it hangs, and a renewal not at all', async () => {
    await makePod('web');
    const server = await launch({ serving: true });
    await until(stamps);
    await makeLease('renewed');
    const admissions = await metric(server, 'admissions_total');
    for (let i = 0; i < 5; i++)
      await leases().patch('renewed', { spec: { renewTime: microTime() } });
    expect(await metric(server, 'admissions_total')).to.equal(admissions);

    server.daemon.signal('SIGSTOP');
    const startMs = performance.now();
    const creation = makeLease('web').then(() => 'creation');
    const renewal = leases().patch('renewed', { spec: { renewTime: microTime() } });
    expect(await Promise.race([creation, renewal.then(() => 'renewal')])).to.equal('renewal');
    await creation;
    expect(performance.now() - startMs).to.be.within(1900, 3500);
  });

  it('answers by its own deadline, with no stamp, when its read of the pod hangs', async () => {
    await makePod('web');
    const { server, proxy } = await launchProxied();
    proxy.hold(({ path }) => path.endsWith('/pods/web'));
    const ca = (await certificateSecret())['ca.crt'];
    const { body } = await post(server, ca, reviewOf(namespace(), { name: 'web' }));
    expect(JSON.parse(body).response).to.deep.equal({ uid: 'u', allowed: true });
    expect((await until(() => logsOf(server, 'admitted a Lease unstamped')[0])).error).to.match(
      /within 1.5s/,
    );
    expect(await metric(server, 'admissions_total{outcome="error"}')).to.equal(1);
  });

  it('on SIGTERM goes unready, hands over, and fails no admission on its kept-alive connections', async () => {
    await makePod('web');
    const old = await launchLeader({ serving: true, flags: ['--drain=5s', '--leader-ttl=5m'] });
    const next = await launch();
    await until(stamps);
    const ca = (await certificateSecret())['ca.crt'];
    const agent = new Agent({ keepAlive: true });
    afterTest(() => agent.destroy());
    const ask = () => post(old, ca, reviewOf(namespace(), { name: 'web' }), { agent });
    expect(await ask()).to.include({ connection: 'keep-alive', keepAlive: 'timeout=120' });

    // Like a Service, the load goes on for a while after the replica has gone unready.
    const routed = new AbortController();
    const load = Promise.all(
      [1, 2, 3].map(async () => {
        while (!routed.signal.aborted) expect(await stamps()).to.equal(true);
      }),
    );
    old.daemon.signal('SIGTERM');
    await until(async () => (await fetch(`${old.metricsUrl}/readyz`)).status === 503);
    expect(await ask()).to.include({ status: 200, connection: 'close' });
    await Promise.race([load, sleep(1000)]).finally(() => routed.abort());
    await load;

    await until(async () => (await leader()).startsWith(`${next.name}_`));
    await outlast(1);
    expect(await old.daemon.exited).to.equal(0);
  });
});
