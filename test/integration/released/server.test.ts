// What the releases offered. A later version may add to it, and must take nothing away.

import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { request } from 'node:https';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { expect } from 'chai';
import {
  afterTest,
  applyManifests,
  events,
  kubectl,
  lease,
  projectPath,
  run,
  startServer,
  succeed,
  tempDirectory,
  until,
  untilStamping,
  useNamespace,
  useOwnPlane,
  type Endpoint,
  type Replica,
} from '../../support/index.js';
import { read, recordedSecret, recordOf, write } from './stored.js';

/** Each metric's type, and then its labels. */
const METRICS = {
  kubectl_lease_admissions_total: 'counter outcome',
  kubectl_lease_admission_duration_seconds: 'histogram le',
  kubectl_lease_certificate_expiry_timestamp_seconds: 'gauge',
  kubectl_lease_leader: 'gauge',
  kubectl_lease_reaping_held: 'gauge',
  kubectl_lease_reaping_holds_total: 'counter',
  kubectl_lease_pods_watched: 'gauge',
  kubectl_lease_reaps_total: 'counter reason action',
  kubectl_lease_reap_failures_total: 'counter cause',
  kubectl_lease_reap_lag_seconds: 'histogram le',
  kubectl_lease_late_stamps_total: 'counter',
  kubectl_lease_collections_total: 'counter action',
  kubectl_lease_watch_failures_total: 'counter resource',
  kubectl_lease_api_requests_total: 'counter method',
  process_cpu_seconds_total: 'counter',
  process_resident_memory_bytes: 'gauge',
  // Since d3de84a.
  kubectl_lease_pods_refused: 'gauge',
  kubectl_lease_brake_engaged: 'gauge',
  kubectl_lease_brake_engagements_total: 'counter',
  kubectl_lease_reaping_paused: 'gauge',
  kubectl_lease_dry_run: 'gauge',
  kubectl_lease_reaper_problems: 'gauge',
};

/** `startServer` adds --kubeconfig, --host, --port and --metrics-port. */
const FLAGS =
  `--dry-run --namespace kubectl-lease --leaf-validity 30d --drain 0s --watch-timeout 20s
  --leader-ttl 10s --stamp-label a=b --stamp-label c=d --max-skew 1s --missing-lease-grace 5m
  --grace-period 10s --gc-selector app=none --max-reaps-per-second 5`.split(/\s+/);

const LATER_FLAGS = `--namespaces default,kube-public --webhook-configuration kubectl-lease
  --service kubectl-lease --secret kubectl-lease-tls --mass-expiry-hold 5m`.split(/\s+/);

const scrape = async ({ metricsUrl }: Replica) => (await fetch(`${metricsUrl}/metrics`)).text();

describe('the released server', () => {
  const { recorded, restoreLease, restorePod } = recordOf('eb79f05');
  const own = useOwnPlane();
  useNamespace({ user: 'admin' });
  let endpoint: Endpoint;
  before(async () => (endpoint = await applyManifests(own.plane)));

  async function launch(flags: string[]) {
    const replica = await startServer(own.plane, { flags, endpoint });
    afterTest(() => replica.daemon.stop());
    return replica;
  }

  it('keeps its flags and its routes', async () => {
    const { data } = await recordedSecret('eb79f05');
    const [cert, key] = [join(tempDirectory(), 'crt'), join(tempDirectory(), 'key')];
    writeFileSync(cert, atob(data['tls.crt']));
    writeFileSync(key, atob(data['tls.key']));
    const { metricsUrl } = await launch([
      ...FLAGS,
      ...LATER_FLAGS,
      '--tls-cert',
      cert,
      '--tls-key',
      key,
    ]);
    for (const path of ['/healthz', '/readyz', '/metrics']) {
      expect((await fetch(metricsUrl + path)).status, path).to.equal(200);
    }
    const tls = { ca: atob(data['ca.crt']), servername: 'kubectl-lease.kubectl-lease.svc' };
    const review = {
      apiVersion: 'admission.k8s.io/v1',
      kind: 'AdmissionReview',
      request: { uid: 'u', operation: 'CREATE', object: recorded('Lease', 'held') },
    };
    const post = request({ ...endpoint, ...tls, method: 'POST', path: '/mutate', agent: false });
    const [reply] = await once(post.end(JSON.stringify(review)), 'response');
    expect(await json(reply)).to.nested.include({ 'response.uid': 'u', 'response.allowed': true });
  });

  it('keeps --help and --version, and exits 2 for a bad flag', async () => {
    const server = (flag: string) => run(process.execPath, [projectPath('dist/webhook.cjs'), flag]);
    expect(await succeed(server('--help'))).to.include('--metrics-port');
    expect(await succeed(server('--version'))).to.match(/^\d+\.\d+\.\d+/);
    expect((await server('--no-such-flag')).code).to.equal(2);
  });

  it('serves from the Secret that it stored, and keeps its CA', async () => {
    const secret = await write('create', await recordedSecret('eb79f05'));
    await launch(['--drain=0s']);
    await untilStamping(own.plane);
    const { webhooks } = await read('mutatingwebhookconfiguration kubectl-lease');
    expect(webhooks[0].clientConfig.caBundle).to.equal(secret.data['ca.crt']);
    expect((await read('secret kubectl-lease-tls -n kubectl-lease')).data).to.include(secret.data);
  });

  it('takes over from a leader of d3de84a, under its pause, and then deletes what it left', async () => {
    const later = recordOf('d3de84a');
    const status = async () => JSON.parse(await succeed(lease('reaper status -o json')));
    await succeed(kubectl('delete leases --all -n kubectl-lease'));
    await later.restoreLease('kubectl-lease-pause-all');
    await later.restore('Lease', 'kubectl-lease-reaper', { leaseDurationSeconds: 600 });
    await later.restore('Lease', 'env', { leaseDurationSeconds: 1 });
    await later.restore('Lease', 'passing', { leaseDurationSeconds: 1 });
    await later.restorePod('beating', { leaseDurationSeconds: 1 });
    await Promise.all(['owned', 'saved'].map((name) => later.restore('ConfigMap', name)));
    const before = await status();
    expect(before).to.include({ state: 'paused', serverNamespace: 'kubectl-lease' });
    expect(before.pauses[0]).to.include({ by: 'admin', reason: 'upgrade' });

    await succeed(lease('break kubectl-lease-reaper --now -n kubectl-lease --force'));
    const server = await launch(['--drain=0s', '--max-skew=0s', '--no-webhook']);
    await until(async () => (await events()).some(({ reason }) => reason === 'ReapHeld'));
    expect(await scrape(server)).to.match(/^kubectl_lease_reaping_paused 1$/m);
    const names = () =>
      succeed(kubectl('get pods,leases,configmaps -o jsonpath={.items[*].metadata.name}'));
    expect(await names()).to.equal('beating beating env passing owned saved');
    await succeed(lease('reaper resume -A'));
    await until(async () => (await names()) === 'saved', { intervalMs: 500 });
  });

  it('acts on the labels that it stored, and keeps its metrics', async () => {
    const server = await launch(['--drain=0s', '--max-skew=0s']);
    const member = recorded('Lease', 'dead-member');
    await Promise.all([
      restoreLease('member'),
      restoreLease('released'),
      restorePod('backed'),
      write('create', recorded('Pod', 'kept')),
    ]);
    // The record has a ttl of an hour, which a test cannot wait for.
    await restorePod('silent', { leaseDurationSeconds: 1 });
    await write('create', { ...member, spec: { ...member.spec, leaseDurationSeconds: 1 } });
    const names = () => succeed(kubectl('get pods,leases -o jsonpath={.items[*].metadata.name}'));
    await until(async () => !/silent|dead-member/.test(await names()), { intervalMs: 500 });
    expect(await names()).to.equal('backed kept backed member released');

    // A label shows only on a series, and this one has none until a watch fails.
    await own.plane.killApiServer();
    await until(async () =>
      /^kubectl_lease_watch_failures_total\{.* [1-9]/m.test(await scrape(server)),
    );
    const page = await scrape(server);
    for (const [name, description] of Object.entries(METRICS)) {
      const [type, ...labels] = description.split(' ');
      expect(page).to.include(`# TYPE ${name} ${type}\n`);
      for (const label of labels) {
        expect(page).to.match(new RegExp(`^${name}(_bucket)?\\{(.*,)?${label}="`, 'm'));
      }
    }
    await server.daemon.kill();
  });
});
