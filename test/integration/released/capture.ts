// Records what a release stores in a cluster, by running the programs of its built checkout:
//   node --import tsx test/integration/released/capture.ts CHECKOUT >stored-COMMIT.json
// The keys in the record were made for a throwaway control plane, and protect nothing.

import { resolve } from 'node:path';
import {
  applyManifests,
  run,
  start,
  startPlane,
  startServer,
  succeed,
  until,
  untilStamping,
} from '../../support/index.js';

const LINGER = '-- sh -c echo\tstarted;sleep\t600';
/** A free lock with no duration, as Terraform leaves its own. */
const UNTIMED = {
  apiVersion: 'coordination.k8s.io/v1',
  kind: 'Lease',
  metadata: { name: 'untimed' },
};

const built = (path: string) => resolve(process.argv[2], path);
const plane = await startPlane();
const env = plane.environment(plane.writeKubeconfig({ namespace: 'default' }));
const plugin = (line: string) => [built('dist/kubectl-lease.cjs'), ...line.split(' ')];
const lease = (line: string) => succeed(run(process.execPath, plugin(line), { env }));
const startLease = (line: string) => start(process.execPath, plugin(line), { env });
const kubectl = (line: string) => plane.kubectl(line.split(' '));
const get = async (line: string) =>
  JSON.parse(await kubectl(`get ${line} --show-managed-fields -o json`));

const endpoint = await applyManifests(plane, built('manifests'));
// Not the default, so that a test can tell the recorded hold from a new one.
const flags = ['--mass-expiry-hold=10m'];
await startServer(plane, { program: built('dist/webhook.cjs'), endpoint, flags });
await untilStamping(plane);

for (const name of ['held', 'released', 'broken']) {
  await lease(`acquire ${name} --holder first`);
  await lease(`release ${name} --holder first`);
  await lease(`acquire ${name} --holder carol --ttl 1h --reason release-4.2`);
}
await lease('release released --holder carol');
await lease('break broken --reason stuck');
await lease('create member --ttl 1h --label app=agent');
await lease('create dead-member --ttl 1h --label kubectl-lease.io/gc=true');
for (const name of ['backed', 'silent', 'kept']) {
  await kubectl(`run ${name} --image busybox`);
  await lease(`create pod/${name} --ttl 1h`);
}
await lease('keep pod/kept');

for (const holder of ['dave', 'erin']) {
  const line = `run slots --slots 2 --ttl 1h --holder ${holder} ${LINGER}`;
  await startLease(line).waitFor('started');
}
// The label of this lock's tickets is cut, and ends in a hash.
const long = `long-${'x'.repeat(70)}`;
await lease(`acquire ${long} --holder carol --ttl 1h`);
for (const name of ['held', long])
  startLease(`acquire ${name} --wait --holder frank --reason next`);
await until(async () => {
  const tickets = await kubectl('get leases -l kubectl-lease.io/ticket -o json');
  return tickets.match(/"kubectl-lease.io\/arrival"/g)?.length === 2;
});

for (const name of ['owned', 'saved', 'alone']) await kubectl(`create configmap ${name}`);
await kubectl('create deployment web --image busybox --replicas 0');
await lease('create env --ttl 1h');
await lease('adopt env configmap/owned configmap/saved deployment/web');
await lease('keep configmap/saved');
await lease('create configmap/alone --ttl 1h');

for (const value of ['v1', 'v2']) await lease(`run migrate --once ${value} --holder ci -- true`);
await startLease('run migrate --holder ci --reason v3 -- sh -c exit\t7').exited;
await lease('acquire preview --key Feature/X --holder carol --ttl 1h');
await lease('acquire frozen --next --holder carol --ttl 1h --reason incident');
await startLease(`run passing --rm --holder ci --ttl 1h ${LINGER}`).waitFor('started');
for (const name of ['stepping', 'stopping']) {
  await lease(`acquire ${name} --holder job --ttl 1h`);
  const step = startLease(`run ${name} --reentrant --holder job --ttl 10m ${LINGER}`);
  await step.waitFor('started');
  step.kill('SIGKILL');
}
await lease('release stopping --holder job');
await plane.kubectl(['create', '-f', '-'], JSON.stringify(UNTIMED));
await lease('acquire untimed --holder carol --ttl 1h');

await kubectl('run beating --image busybox');
await startLease(`heartbeat pod/beating --ttl 1h ${LINGER}`).waitFor('started');

await lease('create namespace/armed --ttl 1h --label app=shop --reason pr-7');
await kubectl('create clusterrole shop --verb get --resource pods');
await lease('adopt namespace/armed clusterrole/shop');
await lease('create namespace/spared --ttl 1h');
await lease('keep namespace/spared');

/** Leaves a client listed on the pod's Lease, and returns what kills it. */
async function beat(pod: string, flags: string) {
  const heartbeat = startLease(`heartbeat pod/${pod} ${flags} ${LINGER}`);
  await heartbeat.waitFor('started');
  return () => heartbeat.kill('SIGKILL');
}

for (const name of ['shared', 'ended']) await kubectl(`run ${name} --image busybox`);
await beat('shared', '--ttl 1h');
await beat('shared', '--ttl 1h');
await lease('heartbeat pod/ended --ttl 1h -- true');

/** A namespace of heartbeating pods. The clients of those with the first ttl die together. */
async function silence(namespace: string, ttls: number[]) {
  await kubectl(`create namespace ${namespace}`);
  for (const index of ttls.keys())
    await until(() => kubectl(`run x-${index} --image busybox -n ${namespace}`));
  const kills = await Promise.all(
    ttls.map((ttl, index) => beat(`x-${index}`, `--ttl ${ttl} -n ${namespace}`)),
  );
  for (const [index, kill] of kills.entries()) if (ttls[index] === ttls[0]) kill();
}

const leaderWith = (field: string) =>
  until(async () => {
    const leader = await get('lease kubectl-lease-reaper -n kubectl-lease');
    const report = JSON.parse(leader.metadata.annotations['kubectl-lease.io/report']);
    return report[field].length > 0 && leader;
  });

await silence('braked', [8, 8, 8, 8, 8]);
await leaderWith('holds');
await silence('waiting', [6, 6, 85, 85, 85]);
const leader = await leaderWith('doubts');
await lease('reaper pause --for 1h --reason maintenance');
await lease('reaper pause --for 1h --reason upgrade -A');

const objects = [leader];
for (const line of [
  'configmaps,deployments --field-selector metadata.name!=kube-root-ca.crt',
  'pods,leases',
  'pods,leases -n braked',
  'namespace/armed namespace/spared clusterrole/shop',
  'leases,rolebindings -n armed',
  'leases,rolebindings -n spared',
  'lease/kubectl-lease-pause-all secret/kubectl-lease-tls -n kubectl-lease',
])
  objects.push(...(await get(line)).items);
console.log(JSON.stringify({ capturedAt: new Date(), objects }, null, 2));
await plane.stop();
process.exit();
