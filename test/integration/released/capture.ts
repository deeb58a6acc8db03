// Records what a release stores in a cluster, by running its built programs:
//   node --import tsx test/integration/released/capture.ts DIST >FILE.json
// The keys in the record were made for a throwaway control plane, and protect nothing.

import { join, resolve } from 'node:path';
import { freePort } from '../../../scripts/control-plane/ports.js';
import {
  applyManifests,
  run,
  start,
  startPlane,
  succeed,
  until,
  untilStamping,
} from '../../support/index.js';

const dist = resolve(process.argv[2]!);
const plane = await startPlane();
const env = plane.environment(plane.writeKubeconfig({ namespace: 'default' }));
const plugin = (line: string) => [join(dist, 'kubectl-lease.cjs'), ...line.split(' ')];
const lease = (line: string) => succeed(run(process.execPath, plugin(line), { env }));
const startLease = (line: string) => start(process.execPath, plugin(line), { env });
const kubectl = (line: string) => plane.kubectl(line.split(' '));
const get = async (line: string) =>
  JSON.parse(await kubectl(`get ${line} --show-managed-fields -o json`));

const { host, port } = await applyManifests(plane);
const serverFlags = [
  `--kubeconfig=${await plane.serviceAccountKubeconfig('kubectl-lease', 'kubectl-lease')}`,
  `--host=${host}`,
  `--port=${port}`,
  `--metrics-port=${await freePort()}`,
];
plane.spawn('server', [join(dist, 'webhook.cjs'), ...serverFlags], process.execPath);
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
  const line = `run slots --slots 2 --ttl 1h --holder ${holder} -- sh -c echo\tstarted;sleep\t600`;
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

const objects = [
  ...(await get('pods,leases')).items,
  await get('secret kubectl-lease-tls -n kubectl-lease'),
];
console.log(JSON.stringify({ capturedAt: new Date(), objects }, null, 2));
await plane.stop();
process.exit();
