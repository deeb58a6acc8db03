// This file's name sorts after uninstall.test.ts: the chart takes the place of the manifests.

import { expect } from 'chai';
import { VERSION } from '../../shared/product.js';
import {
  admin,
  cluster,
  helm,
  lease,
  pods,
  projectPath,
  recipe,
  startScript,
  succeed,
  until,
  untilStamping,
  useNamespace,
} from '../support/index.js';
import { everyObject, MANIFESTS } from './deployment.js';
import { API_ADDRESS, BUSYBOX_IMAGE, SERVER_REPOSITORY } from './names.js';
import { expectEveryLeaseStamped } from './stream.js';
import { runPod } from './workloads.js';

const RELEASE = ['corp', '--namespace=platform', '--wait', '--timeout=90s'];

function deploy(verb: 'install' | 'upgrade', ...values: string[]) {
  const all = [`image.repository=${SERVER_REPOSITORY}`, `image.tag=${VERSION}`, ...values];
  const chart = projectPath('manifests/chart');
  return succeed(helm([verb, ...RELEASE, chart, ...all.map((value) => `--set=${value}`)]));
}

const replicas = async () => (await admin().wholePods('platform').list({})).items;
const doctor = () => until(() => succeed(lease('doctor')));

/** Only the pause, and what every namespace has, may stay in the release's. */
async function uninstall() {
  await succeed(helm(['uninstall', ...RELEASE]));
  await until(async () => (await replicas()).length === 0);
  const left = (await everyObject()).filter((row) => /kubectl-lease|corp| platform /.test(row));
  expect(left).to.have.members([
    'ConfigMap platform kube-root-ca.crt',
    'Lease platform kubectl-lease-pause-all',
    'ServiceAccount platform default',
  ]);
}

describe('the Helm chart, in a namespace that is not its own', function () {
  this.timeout(180_000);
  this.bail(true);
  useNamespace({ user: 'admin' });

  before(async () => {
    await cluster().kubectl(['delete', '-k', MANIFESTS, '--ignore-not-found']);
    await cluster().kubectl(['create', 'namespace', 'platform']);
  });

  it('installs a server that passes doctor, and reaps', async () => {
    await deploy('install');
    await untilStamping(cluster());
    expect(await doctor())
      .to.match(/^OK +certificate/m)
      .and.match(/^OK +fence/m)
      .and.match(/^OK +reaper/m);
    await runPod('web', { image: BUSYBOX_IMAGE });
    await succeed(lease('create pod/web --ttl 2s'));
    await until(async () => !(await pods().find('web')));
  });

  it('upgrades to another port with no Lease failed or unstamped, and keeps the CA and a pause', async () => {
    await succeed(lease('reaper pause -A --for 1h'));
    const state = async () => [
      (await admin().secrets('platform').get('corp-kubectl-lease-tls')).data,
      await admin().leases('platform').get('kubectl-lease-pause-all'),
    ];
    const before = await state();
    await expectEveryLeaseStamped(async () => {
      await deploy('upgrade', 'webhook.port=10260');
      await until(async () => {
        const ports = (await replicas()).map(
          (pod) => pod.spec.containers[0].ports[0].containerPort,
        );
        return ports.join() === '10260,10260';
      });
    });
    expect(await state()).to.eql(before);
    await succeed(lease('reaper resume -A'));
  });

  it("uninstalls, deleting no user's pod and leaving neither its Secret nor the leader's Lease", async () => {
    const { metadata } = await runPod('web', { image: BUSYBOX_IMAGE });
    await succeed(lease('create pod/web --ttl 10m'));
    await uninstall();
    const pod = await pods().get('web');
    expect(pod.metadata)
      .to.include({ uid: metadata.uid })
      .and.not.have.property('deletionTimestamp');
    expect(pod.status.phase).to.equal('Running');
  });

  it("stamps from the host's network, beside the kubelet", async () => {
    await deploy('install', 'hostNetwork=true', 'webhook.port=10260', 'replicas=1');
    expect((await replicas()).map((pod) => pod.status.podIP)).to.eql([API_ADDRESS]);
    await untilStamping(cluster());
    await doctor();
    await uninstall();
  });

  it('installs as the docs say', async () => {
    const { stdout, stderr } = await startScript(recipe('install-server'), { cwd: projectPath() })
      .exited;
    expect(stdout, stderr).to.contain('STATUS: deployed').and.match(/^OK +/m);
    // The leader and the API server may each need a moment more.
    await doctor();
  });
});
