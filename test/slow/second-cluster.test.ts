// One bare control plane serves as the other cluster, and then as the doctor's patient.

import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { createAuthority } from '../../scripts/control-plane/authority.js';
import type { Cluster } from '../../scripts/control-plane/cluster.js';
import { DELETE_NAMESPACE_ROLE, PROBE_LEASE, REAP_LABEL } from '../../shared/lease/labels.js';
import { PRODUCT } from '../../shared/product.js';
import {
  admin,
  cluster,
  createSandbox,
  install,
  kubectl,
  lease,
  leases,
  makePod,
  namespace,
  startKubectl,
  startProxy,
  succeed,
  tempDirectory,
  until,
  useNamespace,
  useOwnPlane,
  type Replica,
  type Seen,
} from '../support/index.js';
import { exits, renewals } from '../integration/plugin/scenery.js';

const failures = (report: string) => report.match(/(?<=^FAIL {2})[^:]+/gm) ?? [];

describe('doctor, on a healthy install', () => {
  useNamespace({ user: 'admin' });

  it('passes every check', async () => {
    const report = await succeed(kubectl('lease doctor'));
    for (const subject of [
      'cluster',
      'clock',
      'install',
      'fence',
      'certificate',
      'webhook',
      'reaper',
    ]) {
      expect(report).to.include(`OK    ${subject}: `);
    }
    expect((await leases().list({})).items).to.eql([]);
  });

  it('prints its checks in order, after at most 8 round trips in a row', async () => {
    const proxy = await startProxy();
    // Each round lets go of the requests that have gathered, once no more are coming.
    let held = proxy.hold();
    let report: string | undefined;
    const done = exits(0, 'doctor', proxy).then(({ stdout }) => (report = stdout));
    let rounds = 0;
    for (; await until(() => report ?? held.caught.length > 0), report === undefined; rounds++) {
      for (let count = 0; count < held.caught.length; await sleep(300)) count = held.caught.length;
      const round = held;
      held = proxy.hold();
      round.release();
    }
    expect((await done).match(/(?<=^\w+ +)\w[^:]*/gm)?.join()).to.equal(
      "cluster,clock,your permissions,install,server's permissions,fence,certificate,webhook,reaper,consent,namespaces,stuck namespaces",
    );
    expect(rounds).to.be.within(2, 8);
    const reads = proxy.requests.filter(({ method }) => method === 'GET');
    expect(reads.filter(({ path }) => /webhookconfig/.test(path))).to.have.length(1);
  });

  it('skips what an editor may not see, and still tries the webhook', async () => {
    const { stdout } = await exits(0, 'doctor --context alice');
    for (const subject of ['install', 'webhook', 'reaper', 'namespaces'])
      expect(stdout).to.include(`OK    ${subject}: `);
    expect(stdout)
      .to.include('SKIP  consent: you may not list namespaces, so ask an admin')
      .and.not.match(/forbidden|API group/);
  });

  it('only warns when the webhook misses one dry run', async () => {
    const proxy = await startProxy({ user: 'admin' });
    const isProbe = ({ query, path }: Seen) => query.has('dryRun') && path.includes(namespace());
    proxy.answer(isProbe, 201, { body: { metadata: { name: PROBE_LEASE } } }).times(1);
    expect((await exits(0, 'doctor', proxy)).stdout).to.include('WARN  webhook: it answered only');
  });

  it('names the permissions that the caller lacks', async () => {
    const { stdout } = await exits(1, 'doctor --context alice -n default');
    expect(failures(stdout)).to.eql(['your permissions']);
    expect(stdout).to.match(
      /you may not get leases, .*\n +to fix it: .*create rolebinding .*--clusterrole kubectl-lease-user /,
    );
  });

  it('gives the same findings and exit code with -o json', async () => {
    const args = 'doctor --context alice -n default';
    const [text, json] = await Promise.all([exits(1, args), exits(1, `${args} -o json`)]);
    const { ok, checks } = JSON.parse(json.stdout);
    const heads = checks.map(({ status, name }: Record<string, string>) => `${status} ${name}`);
    expect(heads).to.eql(
      text.stdout
        .toLowerCase()
        .replace(/ +/g, ' ')
        .match(/^\w[^:]*/gm),
    );
    expect(ok).to.equal(false);
    expect(checks[0]).to.include({ name: 'cluster', fix: null });
    expect(text.stdout).to.include(`${checks[2].message}\n      to fix it: ${checks[2].fix}\n`);
    expect(JSON.parse((await exits(0, 'doctor -o json')).stdout).ok).to.equal(true);
  });

  it('stops at a cluster that it cannot log in to', async () => {
    const { stdout } = await exits(1, 'doctor --token wrong');
    expect(stdout).to.match(/^FAIL {2}cluster: you must be logged in.*\n.*\n$/);
  });
});

describe('a second cluster', () => {
  let home: Cluster;
  before(() => (home = cluster()));
  const other = useOwnPlane();
  useNamespace({ user: 'alice' });

  it('takes a heartbeat with an owner there, through a restart, and leaves home alone', async () => {
    const here = await createSandbox({ user: 'alice' }, home);
    const { server, caFile, tokens } = other.plane;
    const file = join(tempDirectory(), 'other');
    const context = { cluster: 'other', user: 'other', namespace: namespace() };
    const config = {
      clusters: [{ name: 'other', cluster: { server, 'certificate-authority': caFile } }],
      users: [{ name: 'other', user: { token: tokens.alice } }],
      contexts: [{ name: 'other', context }],
    };
    writeFileSync(file, JSON.stringify(config));
    const uid = await succeed(
      kubectl('create deployment seed --image none --replicas 0 -o jsonpath={.metadata.uid}'),
    );
    const beating = startKubectl(
      'lease heartbeat agent --context other --owner deployment/seed --ttl 2s',
      { kubeconfig: `${here.kubeconfig}:${file}` },
    );
    await renewals('agent');
    await other.plane.restartApiServer();
    await renewals('agent', 2);
    const { metadata, spec } = await leases().get('agent');
    expect(spec).to.include({ holderIdentity: 'agent', leaseDurationSeconds: 2 });
    const owner = { apiVersion: 'apps/v1', kind: 'Deployment', name: 'seed', uid };
    expect(metadata.ownerReferences).to.eql([owner]);
    expect(beating.running).to.equal(true);
    expect((await home.client.leases(here.namespace).list({})).items).to.eql([]);
  }).timeout(120_000);

  describe('doctor', () => {
    let server: Replica;
    const doctor = async () => (await exits(1, 'doctor --context admin')).stdout;

    it('says that nothing is installed, as create does', async () => {
      const report = await doctor();
      expect(failures(report)).to.eql(['install']);
      expect(report).to.match(/not installed.*\n +to fix it: kubectl apply -k manifests/);
      await makePod('web');
      const { stderr } = await exits(0, 'create pod/web --context admin');
      expect(stderr).to.include('no reaper is running');
    });

    it('warns of a server that deletes nothing, and of a Namespace that consents', async () => {
      server = await install(other.plane, { flags: ['--dry-run'] });
      await admin()
        .namespaces()
        .patch(namespace(), { metadata: { labels: { [REAP_LABEL]: 'true' } } });
      const { stdout } = await exits(0, 'doctor --context admin');
      expect(stdout).to.match(/^WARN {2}reaper: .* deletes nothing$/m);
      expect(stdout).to.match(new RegExp(`^WARN  consent: anyone who .*${namespace()}$`, 'm'));
    }).timeout(120_000);

    it('checks the role for deleting a Namespace, with advice that fits Helm or an overlay', async () => {
      const change = (patch: object) =>
        other.plane.kubectl([
          'patch',
          'clusterrole',
          DELETE_NAMESPACE_ROLE,
          '-p',
          JSON.stringify(patch),
        ]);
      const finding = async (name: string, args = '--context admin') => {
        const { checks } = JSON.parse((await lease(`doctor -o json ${args}`)).stdout);
        return checks.find((check: { name: string }) => check.name === name);
      };
      const rule = { apiGroups: [''], resources: ['namespaces'], verbs: ['delete'] };
      await change({ rules: [{ ...rule, resources: ['namespaces', 'secrets'] }] });
      const widened = await finding('namespaces');
      expect(widened.message).to.include('and nothing else');
      expect([widened.status, widened.fix]).to.eql([
        'fail',
        'kubectl apply -k DIR, where DIR is the kustomization that you installed',
      ]);

      const labels = { 'app.kubernetes.io/instance': 'corp' };
      const account = 'kubectl-lease.io/server-account';
      const annotations = { 'meta.helm.sh/release-name': 'corp', [account]: 'corp-kubectl-lease' };
      await change({ rules: [rule], metadata: { labels, annotations } });
      const [misnamed, dry] = await Promise.all([finding('namespaces'), finding('reaper', '')]);
      expect(misnamed.message).to.include(
        'names the service account kubectl-lease/corp-kubectl-lease',
      );
      expect(dry.fix).to.equal(
        'helm upgrade corp CHART -n kubectl-lease --reuse-values --set dryRun=false',
      );

      await change({ metadata: { annotations: { [account]: PRODUCT } } });
      const bound = `create clusterrolebinding wide --clusterrole ${DELETE_NAMESPACE_ROLE} --serviceaccount ${PRODUCT}:${PRODUCT}`;
      await other.plane.kubectl(bound.split(' '));
      await until(async () => (await finding('namespaces')).message.includes('every Namespace'));
    }).timeout(120_000);

    it('says that the webhook is unreachable, and that there is no leader', async () => {
      await server.daemon.kill();
      const report = await doctor();
      expect(failures(report)).to.eql(['webhook', 'reaper']);
      expect(report).to.include('webhook unreachable').and.include('no leader');
    });

    it('says that the caBundle is wrong, and which permission the server lacks', async () => {
      const configurations = admin().webhookConfigurations();
      const { webhooks = [] } = await configurations.get(PRODUCT);
      const clientConfig = { caBundle: btoa((await createAuthority('another')).cert) };
      await configurations.patch(PRODUCT, {
        webhooks: [{ name: webhooks[0]?.name, clientConfig }],
      });
      await other.plane.kubectl(['delete', 'clusterrolebinding', PRODUCT]);
      const account = `system:serviceaccount:${PRODUCT}:${PRODUCT}`;
      const deletePods = { verb: 'delete', resource: 'pods' };
      await until(async () => !(await other.plane.allows(account, deletePods)));
      const report = await doctor();
      expect(report).to.include('FAIL  certificate: wrong caBundle: it did not sign');
      expect(report).to.match(/missing permission: the server may not .*delete pods/);
    });
  });
});
