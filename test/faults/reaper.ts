// `npm run faults:reaper`: the brake at full size. Two fleets run side by side, each under a server
// that is confined to it, so that neither's heartbeats speak for the other.

import { expect } from 'chai';
import { confine } from '../integration/server/confined.js';
import { startEnvironment } from '../integration/server/environment.js';
import { FAULTS, Fleet } from '../integration/server/fleet.js';
import { metric, untilLogged } from '../integration/server/replicas.js';
import { enterSandbox, sleep, useOwnPlane } from '../support/index.js';

const [PODS, DEATHS] = [100, 5];

describe(`${PODS} heartbeating pods whose clients are cut off for three ttls`, () => {
  const own = useOwnPlane();

  before(() => enterSandbox());

  async function start() {
    const fleet = await Fleet.create();
    const { launch } = await confine(own.plane, [fleet.namespace]);
    const leader = await launch('--leader-ttl=10s');
    await untilLogged(leader, 'became the leader');
    return { fleet, leader, launch };
  }

  async function endure(
    title: string,
    fleet: Fleet,
    fault: string,
    during: () => Promise<unknown>,
  ) {
    const heal = await FAULTS[fault](fleet);
    fleet.kill(DEATHS);
    await during();
    expect(await fleet.podNames(), title).to.have.length(PODS);
    await heal();
    expect(await fleet.survivors(), title).to.have.length(PODS - DEATHS);
    console.log(`    ${title}: 0 live pods lost, ${DEATHS} dead ones reaped afterwards`);
  }

  async function eachFault() {
    const { fleet, leader } = await start();
    const kubeconfig = fleet.proxy.writeKubeconfig({ user: 'alice', namespace: fleet.namespace });
    const expectEnvironment = await startEnvironment(15, { kubeconfig });
    for (const [index, fault] of Object.keys(FAULTS).entries()) {
      await fleet.add(PODS - fleet.clients.size, 15);
      await endure(fault, fleet, fault, () => sleep(45_000));
      await expectEnvironment();
      expect(await metric(leader, 'brake_engagements_total')).to.equal(index + 1);
    }
  }

  async function mixedTtls() {
    const { fleet, leader, launch } = await start();
    await launch('--leader-ttl=10s');
    await fleet.add(PODS / 2, 60);
    await fleet.add(PODS / 2, 15);
    await sleep(10_000);
    await endure(
      'ttls of 15 s and 60 s, and the leader killed',
      fleet,
      'a balancer is down',
      async () => {
        await sleep(60_000);
        expect(await metric(leader, 'brake_engaged')).to.equal(1);
        await leader.daemon.kill();
        await sleep(120_000);
      },
    );
  }

  it('cost no live pod, under any fault or mix of ttls', () =>
    Promise.all([eachFault(), mixedTtls()])).timeout(420_000);
});
