import { expect } from 'chai';
import { admin, lease, sleep, succeed, until, useNamespace } from '../support/index.js';
import { FAULTS, Fleet, PATIENCE } from '../integration/server/fleet.js';
import { logsOf, metric, useReplicas } from '../integration/server/replicas.js';

const TTL = 8;
const ENGAGED = 'the brake engaged: many heartbeats fell silent together';

async function heldEvents({ namespace }: Fleet) {
  const { items } = await admin().events(namespace).list({ fieldSelector: 'reason=ReapHeld' });
  return items.map(({ involvedObject }) => involvedObject?.name);
}

describe('the brake', function () {
  this.timeout(180_000);
  const { launch, launchLeader } = useReplicas();
  useNamespace({ user: 'admin' });
  const fleetOf = async (count: number, ttl = TTL) => (await Fleet.create()).add(count, ttl);

  it('costs no live pod under each fault, among healthy namespaces, though the leader is killed', async () => {
    const leader = await launchLeader({ flags: ['--leader-ttl=5s'] });
    const next = await launch();
    const healthy = await fleetOf(40);
    const faults = [...Object.values(FAULTS), FAULTS['a balancer is down']];
    const fleets = await Promise.all([
      ...Object.keys(FAULTS).map(() => fleetOf(5)),
      fleetOf(3).then((mixed) => mixed.add(2, 4 * TTL)),
    ]);
    const heals = await Promise.all(fleets.map((fleet, i) => faults[i](fleet)));
    const threeTtls = sleep(3 * TTL * 1000);
    for (const fleet of [healthy, ...fleets]) fleet.kill(1);

    expect(await healthy.survivors()).to.have.length(39);
    await until(async () => (await metric(leader, 'brake_engaged')) === fleets.length, PATIENCE);
    const holds = async () => JSON.parse(await succeed(lease('reaper status -A -o json'))).holds;
    await until(async () => (await holds()).length === fleets.length, PATIENCE);
    const published = JSON.stringify(
      await admin().leases('kubectl-lease').get('kubectl-lease-reaper'),
    );
    for (const { namespace } of fleets) expect(published).not.to.include(namespace);
    await leader.daemon.kill();
    await until(async () => (await metric(next, 'brake_engaged')) === fleets.length, PATIENCE);
    // The new leader's own wait, of one ttl, must not be what saves them.
    await Promise.all([threeTtls, sleep((TTL + 2) * 1000)]);
    for (const fleet of fleets) expect(await fleet.podNames()).to.have.length(5);
    expect(logsOf(next, ENGAGED)).to.eql([]);
    expect(await heldEvents(fleets[0])).to.have.members(await fleets[0].podNames());

    await Promise.all(heals.map((heal) => heal()));
    for (const fleet of fleets) {
      expect(await fleet.survivors())
        .to.have.members([...fleet.clients.keys()])
        .and.have.length(4);
    }
    expect(await metric(next, 'brake_engaged')).to.equal(0);
  });

  it('lets the pods of dead clients go when the hold ends, or sooner on a resume, and says why they stay', async () => {
    const [resumed, left] = await Promise.all([fleetOf(5, 3), fleetOf(5, 3)]);
    const flags = ['--mass-expiry-hold=20s', `--namespaces=${resumed.namespace},${left.namespace}`];
    const server = await launchLeader({ flags });
    resumed.kill(5);
    left.kill(5);
    await until(async () => (await heldEvents(resumed)).length === 5);
    // The leader's report follows its Events by up to half a second.
    const braked = ({ namespace }: Fleet) =>
      until(
        async () =>
          /^Reaper: braked.*/s.exec(await succeed(lease(`reaper status -n ${namespace}`)))?.[0],
      );
    const [status] = await Promise.all([braked(left), braked(resumed)]);
    const [seen, unseen] = await Promise.all([
      succeed(lease(`describe pod/pod-0 -n ${left.namespace}`)),
      succeed(lease('describe pod/pod-0', resumed)),
    ]);
    expect(status).to.match(/^pod\/pod-0 +delete +in \d+s +the brake is engaged/m);
    for (const text of [seen, unseen])
      expect(text).to.match(/^the heartbeat .*, but the brake is engaged/);

    const engagements = logsOf(server, ENGAGED);
    await succeed(lease('reaper resume', resumed));
    expect(await resumed.survivors()).to.eql([]);
    expect(await left.survivors()).to.eql([]);
    expect(logsOf(server, ENGAGED)).to.eql(engagements);
    // The fleet that falls silent first may be braked by itself, before the two are together.
    const scopes = engagements.map(({ namespace }) => namespace);
    expect(scopes).to.eql([...new Set(scopes)]);
    const [engaged] = engagements;
    const secondsTo = ({ namespace }: Fleet) =>
      logsOf(server, 'reaped a pod')
        .filter((line) => line.namespace === namespace)
        .map(({ time }) => (Date.parse(time) - Date.parse(engaged.time)) / 1000);
    expect(Math.min(...secondsTo(left))).to.be.at.least(19.9);
    expect(Math.max(...secondsTo(resumed))).to.be.below(Math.min(...secondsTo(left)));
  });
});
