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
  leases,
  namespace,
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
import { age } from '../plugin/scenery.js';
import { read, recordedSecret, recordOf, RELEASES, write } from './stored.js';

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
  // Since c217f45.
  kubectl_lease_brake_waiting: 'gauge',
};

/** `startServer` adds --kubeconfig, --host, --port and --metrics-port. */
const FLAGS =
  `--dry-run --namespace kubectl-lease --leaf-validity 30d --drain 0s --watch-timeout 20s
  --leader-ttl 10s --stamp-label a=b --stamp-label c=d --max-skew 1s --missing-lease-grace 5m
  --grace-period 10s --gc-selector app=none --max-reaps-per-second 5`.split(/\s+/);

const LATER_FLAGS = `--namespaces default,kube-public --webhook-configuration kubectl-lease
  --service kubectl-lease --secret kubectl-lease-tls --mass-expiry-hold 5m`.split(/\s+/);

const scrape = async ({ metricsUrl }: Replica) => (await fetch(`${metricsUrl}/metrics`)).text();

const status = async (flags = '') =>
  JSON.parse(await succeed(lease(`reaper status -o json ${flags}`)));

const ARMED = 'kubectl-lease.io/armed';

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

  for (const release of RELEASES.slice(1)) {
    it(`takes over from a leader of ${release}, under its pause, and then deletes what it left`, async () => {
      const later = recordOf(release);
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
  }

  it('reads the holds and the doubts in the report of c217f45, and keeps its brake on', async () => {
    const { restore, restorePod } = recordOf('c217f45', 'braked');
    await succeed(kubectl('delete leases --all -n kubectl-lease'));
    await restore('Lease', 'kubectl-lease-reaper', { leaseDurationSeconds: 600 });
    const { state, holds, waits } = await status('-A');
    expect(state).to.equal('braked');
    expect(holds).to.have.length(1);
    expect(holds[0]).to.include({ namespace: namespace(), silent: 5 });
    expect(waits).to.have.length(1);
    expect(waits[0].namespace).to.equal('waiting');
    expect(waits[0].endsInSeconds).to.be.within(1, 33);

    const names = ['x-0', 'x-1', 'x-2', 'x-3', 'x-4'];
    // They fell silent before the brake engaged. A later write would be their return.
    const restoreSilent = async (name: string) => {
      await restorePod(name, { leaseDurationSeconds: 1 });
      await age(await leases().get(name), 120);
    };
    await Promise.all(names.map(restoreSilent));
    await succeed(lease('break kubectl-lease-reaper --now -n kubectl-lease --force'));
    const server = await launch(['--drain=0s', '--max-skew=0s', '--no-webhook']);
    await until(
      async () => (await events()).filter(({ reason }) => reason === 'ReapHeld').length === 5,
    );
    // The brake may engage for the whole cluster as well, since no heartbeat is left in it.
    expect(await scrape(server)).to.match(/^kubectl_lease_brake_engaged [12]$/m);
    // The recorded hold is of 10 minutes, where a new one would be of 15.
    const hold = await until(async () =>
      (await status()).holds.find((each) => each.namespace === namespace()),
    );
    expect(hold.endsInSeconds).to.be.within(400, 603);
    expect((await read('pods')).items).to.have.length(5);
    await succeed(lease('reaper resume'));
    await until(async () => (await read('pods')).items.length === 0, { intervalMs: 500 });
  });

  it('deletes a silent Namespace that c217f45 armed, with what it adopted, and not a kept one', async () => {
    const silent = { leaseDurationSeconds: 1 };
    const spared = await recordOf('c217f45', 'spared').restoreNamespace(silent);
    const armed = await recordOf('c217f45', 'armed').restoreNamespace(silent);
    await read('clusterrole/shop');
    await launch(['--drain=0s', '--max-skew=0s', '--no-webhook']);
    const found = (what: string) => succeed(kubectl(`get ${what} --ignore-not-found -o name`));
    await until(async () => !(await found(`namespace/${armed} clusterrole/shop`)), {
      intervalMs: 500,
    });
    expect((await read(`namespace/${spared}`)).status.phase).to.equal('Active');

    // A later push leaves it kept, unless it is forced.
    const armedLabel = async () => (await read(`namespace/${spared}`)).metadata.labels[ARMED];
    await succeed(lease(`create namespace/${spared} --ttl 1h`));
    expect(await armedLabel()).to.equal(undefined);
    await succeed(lease(`create namespace/${spared} --ttl 1h --force`));
    expect(await armedLabel()).to.equal((await read(`namespace/${spared}`)).metadata.uid);
  });

  it('forecasts, renews and keeps a Namespace that c217f45 armed', async () => {
    const name = await recordOf('c217f45', 'armed').restoreNamespace();
    afterTest(() => kubectl('delete clusterrole shop'));
    await launch(['--drain=0s', '--no-webhook']);
    const row = await until(async () =>
      (await status('-A -l app=shop')).items.find((item) => item.name === name && item.inSeconds),
    );
    expect(row).to.include({ kind: 'Namespace', action: 'delete', reason: 'pr-7' });
    expect(row.inSeconds).to.be.within(3000, 3700);
    expect(row.dependents).to.eql(['clusterrole.rbac.authorization.k8s.io/shop']);
    expect(await succeed(lease(`describe namespace/${name}`))).to.include('will be deleted in');
    expect((await lease(`acquire kubectl-lease-namespace -n ${name}`)).code).to.equal(1);

    const ownLease = () => read(`lease/kubectl-lease-namespace -n ${name}`);
    const before = await ownLease();
    await succeed(lease(`create namespace/${name} --ttl 2h`));
    await succeed(lease(`renew namespace/${name} --ttl 3h`));
    expect(await ownLease()).to.nested.include({
      'metadata.uid': before.metadata.uid,
      'spec.leaseDurationSeconds': 10_800,
    });
    await succeed(lease(`keep namespace/${name}`));
    expect((await read(`namespace/${name}`)).metadata.labels).to.not.have.property(ARMED);
    expect((await read(`rolebindings -n ${name}`)).items).to.eql([]);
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
