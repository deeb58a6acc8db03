// Runs in the node's network: starts the rest of the cluster, and installs the manifests.

import { renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Daemon } from '../../scripts/control-plane/daemon.js';
import { untilStamping } from '../../scripts/control-plane/installation.js';
import { apiServerFlags, layOut } from '../../scripts/control-plane/layout.js';
import { scratchDirectory } from '../../scripts/control-plane/lifeline.js';
import { findHelm, findTools } from '../../scripts/control-plane/tools.js';
import { apply, untilRolledOut } from './deployment.js';
import { API_ADDRESS, SERVICE_RANGE } from './names.js';

const daemons: Daemon[] = [];

export async function mochaGlobalSetup() {
  const home = process.env.KUBECTL_LEASE_NODE;
  if (!home) throw new Error('run these tests with `npm run test:node`');
  const { path } = scratchDirectory('cluster');
  const address = { server: `https://${API_ADDRESS}`, etcdUrl: 'http://127.0.0.1:2379' };
  const cluster = await layOut(path, { ...(await findTools()), ...(await findHelm()) }, address);
  process.env.KUBECTL_LEASE_TEST_PLANE = path;
  const start = (name: string, ...args: string[]) => {
    daemons.push(new Daemon(join(cluster.tools, name), args, cluster.file(`${name}.log`)));
    return daemons.at(-1)!;
  };
  const get = (path: string) => cluster.client.send({ method: 'GET', path, once: true });

  start('etcd', `--data-dir=${cluster.file('etcd')}`, '--unsafe-no-fsync');
  await start(
    'kube-apiserver',
    ...apiServerFlags(cluster),
    `--service-cluster-ip-range=${SERVICE_RANGE}`,
    '--enable-aggregator-routing',
    '--kubelet-preferred-address-types=InternalIP',
  ).until('the API server to be ready', () => get('/readyz'));

  const kubeconfig = await cluster.kubectl(['config', 'view', '--flatten', '--minify']);
  writeFileSync(join(home, 'kubeconfig.new'), kubeconfig, { mode: 0o644 });
  renameSync(join(home, 'kubeconfig.new'), join(home, 'kubeconfig'));
  const flags = [`--kubeconfig=${cluster.kubeconfig}`, '--secure-port=0', '--leader-elect=false'];
  start('kube-scheduler', ...flags);
  await start(
    'kube-controller-manager',
    ...flags,
    `--root-ca-file=${cluster.caFile}`,
    '--kube-api-qps=200',
  ).until('the node to take pods', async () => {
    await get('/api/v1/namespaces/default/serviceaccounts/default');
    return !JSON.parse(await get('/api/v1/nodes/node')).spec.taints;
  });

  console.error('Applying the manifests');
  await apply();
  await untilRolledOut();
  await untilStamping(cluster);
}

export async function mochaGlobalTeardown() {
  await Promise.all(daemons.map((daemon) => daemon.kill()));
}
