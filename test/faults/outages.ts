// Faults of the real control plane. They share the short run's, which has two API servers.

import { expect } from 'chai';
import type { ControlPlane } from '../../scripts/control-plane/control-plane.js';
import { startHolder } from '../integration/lock/holders.js';
import { logsOf, metric, untilLogged } from '../integration/server/replicas.js';
import { keepRenewing, leasedPod, podNames, untilReaped } from '../integration/server/scene.js';
import { BYSTANDERS } from '../support/bystanders.js';
import {
  afterTest,
  applyManifests,
  leases,
  makeLease,
  sandbox,
  sleep,
  startServer,
  until,
} from '../support/index.js';

/** The default of `run`. */
const TTL_MS = 15_000;

export function describeOutages(own: { plane: ControlPlane }) {
  it('are kept by all of 16 holders while one API server of two hangs', async () => {
    const { plane } = own;
    const holders = [];
    afterTest(() => (plane.balancer.only = undefined));
    for (const server of [0, 0, 0, 1]) {
      plane.balancer.only = server;
      const names = [0, 1, 2, 3].map((index) => `lock${holders.length + index}`);
      holders.push(...(await Promise.all(names.map((name) => startHolder(name)))));
    }
    plane.balancer.only = undefined;
    afterTest(() => plane.thawApiServer(0));
    plane.freezeApiServer(0);
    await sleep(TTL_MS);
    expect(holders.filter(({ running }) => !running).map(({ stderr }) => stderr)).to.eql([]);
    for (const { code, stderr } of await Promise.all(holders.map(({ finish }) => finish()))) {
      expect(code, stderr).to.equal(0);
    }
  });

  it('are still awaited, watched and renewed after every API server has restarted', async () => {
    const bystanders = await Promise.all(
      Object.entries(BYSTANDERS).map(([kind, start]) =>
        start(sandbox().kubeconfig, kind.toLowerCase()),
      ),
    );
    await own.plane.restartApiServer();
    await Promise.all(bystanders.map((bystander) => bystander.goesOn()));
  });

  it('leave the reaper at work after etcd is restored to an older revision', async () => {
    const { plane } = own;
    const revision = async () => Number((await leases().list({})).resourceVersion);
    await applyManifests(plane);
    // This leader outlasts the restore. A new term would begin with new caches.
    const server = await startServer(plane, { flags: ['--drain=0s', '--leader-ttl=5m'] });
    afterTest(() => server.daemon.stop());
    await untilLogged(server, 'became the leader');
    await makeLease('busy');
    const snapshot = await plane.snapshotEtcd();
    for (let count = 1; count <= 500; count++) {
      await leases().patch('busy', { spec: { leaseTransitions: count } });
    }
    await leasedPod('forgotten', 600);
    await until(async () => (await metric(server, 'pods_watched')) === 1);
    const lostRevision = await revision();

    await plane.restoreEtcd(snapshot);
    await leasedPod('alive', 5);
    keepRenewing('alive');
    await leasedPod('dead', 5);
    await untilReaped('dead');
    expect(await podNames()).to.eql(['alive']);
    expect(await revision()).to.be.below(lostRevision);
    expect(logsOf(server, 'became the leader')).to.have.length(1);
  });
}
