import { expect } from 'chai';
import { freePort } from '../../../scripts/control-plane/ports.js';
import { PRODUCT } from '../../../shared/product.js';
import {
  applyManifests,
  projectPath,
  start,
  until,
  untilStamping,
  useOwnPlane,
} from '../../support/index.js';
import { stuckPipe, untilRenewed } from './stuck-pipe.js';

describe('a server whose log nobody reads', () => {
  const own = useOwnPlane();

  it('admits, leads and steps down, and writes its log once it is read', async () => {
    const { host, port } = await applyManifests(own.plane);
    const pipe = stuckPipe();
    const server = start('sh', [
      '-c',
      `exec "$@" >${pipe.path} 2>&1`,
      'sh',
      process.execPath,
      projectPath('dist/webhook.cjs'),
      `--kubeconfig=${await own.plane.serviceAccountKubeconfig(PRODUCT, PRODUCT)}`,
      `--host=${host}`,
      `--port=${port}`,
      `--metrics-port=${await freePort()}`,
      '--drain=0s',
    ]);
    const leases = own.plane.client.leases(PRODUCT);
    const election = await until(async () => (await leases.list({})).items[0]);
    const { name } = election.metadata;
    await Promise.all([untilStamping(own.plane), untilRenewed(name, 2, leases)]);
    server.kill('SIGTERM');
    await until(async () => (await leases.get(name)).spec?.holderIdentity === '');
    await until(() => pipe.read() && !server.running);
    expect((await server.exited).code).to.equal(0);
    const lines = pipe.read().trimEnd().split('\n');
    const messages = lines.map((line) => JSON.parse(line).msg);
    expect(messages).to.include.members(['starting', 'became the leader', 'stopped']);
  });
});
