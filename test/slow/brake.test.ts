// Whom the brake protects, with real clients of each kind, and what tenants can do to each other.

import { expect } from 'chai';
import { withLabels } from '../../shared/kube/objects.js';
import { blankLease } from '../../shared/lease/lease.js';
import { Fleet, PATIENCE } from '../integration/server/fleet.js';
import { logsOf, metric, untilLogged, useReplicas } from '../integration/server/replicas.js';
import { lasting, ownedBy, POD_BACKED, REAP } from '../integration/server/scene.js';
import {
  admin,
  afterTest,
  cleanUp,
  events,
  kubectl,
  lease,
  makeObject,
  microTime,
  sleep,
  startLease,
  succeed,
  until,
  useNamespace,
} from '../support/index.js';

const TTL = 15;
const ENGAGED = 'the brake engaged: many heartbeats fell silent together';
const FIVE = [0, 1, 2, 3, 4].map((index) => `x-${index}`);

/** Calls `renew` at a steady pace until the test ends, whatever becomes of each call. */
function repeat(renew: () => Promise<unknown>) {
  const timer = setInterval(() => void renew().catch(() => undefined), (1000 * TTL) / 4);
  afterTest(() => clearInterval(timer));
}

/** Waits for three renewals of each Lease, far enough apart to count. A busy machine misses some. */
async function untilSteady(fleets: Fleet[]) {
  for (let round = 0; round < 3; round++) {
    await sleep((1000 * TTL) / 6);
    const since = microTime();
    for (const { namespace } of fleets)
      await until(async () => {
        const { items } = await admin().leases(namespace).list({});
        return items.filter(({ spec }) => spec!.renewTime! > since).length === FIVE.length;
      }, PATIENCE);
  }
}

type Start = (fleet: Fleet, pod, kubeconfig: string) => Promise<unknown>;

/** Each keeps one pod alive through the fleet's proxy, and none lists itself. */
const UNLISTED: Record<string, Start> = {
  async 'renew loops'(_, { metadata: { name } }, kubeconfig) {
    await succeed(lease(`create pod/${name} --ttl ${TTL}s`, { kubeconfig }));
    repeat(() => lease(`renew pod/${name} --request-timeout 2s`, { kubeconfig }));
  },
  async 'another program'({ namespace }, pod, kubeconfig) {
    const blank = withLabels(blankLease(namespace, pod.metadata.name), POD_BACKED);
    const metadata = { ...blank.metadata, ...ownedBy(pod) };
    const write = (verb: string) => {
      const input = JSON.stringify({ ...blank, metadata, spec: lasting(TTL) });
      return kubectl(`${verb} --validate=false -f -`, { kubeconfig, input });
    };
    await succeed(write('create'));
    repeat(() => write('replace'));
  },
};

describe('the brake, with real clients', function () {
  this.timeout(240_000);
  const { launch, launchLeader } = useReplicas();
  useNamespace();
  afterEach('leave no heartbeat to the next test', async () => {
    await cleanUp();
    for (const each of (await admin().leases(undefined).list({})).items) {
      const { namespace, name } = each.metadata;
      const path = admin().leases(namespace).path(name);
      if (namespace!.startsWith('test-')) await admin().send({ method: 'DELETE', path });
    }
  });

  it('protects clients that do not list themselves, under one leader and under the next', async () => {
    const first = await launchLeader();
    // So many stay well that no fleet is saved by a brake on the whole cluster.
    await (await Fleet.create()).add(30, TTL);
    const fleets: Record<string, Fleet> = {};
    for (const [who, start] of Object.entries(UNLISTED)) {
      const fleet = (fleets[who] = await Fleet.create());
      const { namespace } = fleet;
      const kubeconfig = fleet.proxy.writeKubeconfig({ user: 'alice', namespace });
      for (const name of FIVE) {
        const spec = { containers: [{ name: 'main', image: 'busybox' }] };
        const metadata = { name, labels: REAP };
        await start(fleet, await admin().wholePods(namespace).save({ metadata, spec }), kubeconfig);
      }
    }
    const all = Object.values(fleets);
    const next = await launch();

    for (const leader of [first, next]) {
      await untilSteady(all);
      const heals = all.map((fleet) => fleet.answerAll(503, { body: 'no healthy upstream' }));
      if (leader === next) await first.daemon.stop();
      const braked = () =>
        logsOf(leader, ENGAGED).map((line) =>
          Object.keys(fleets).find((who) => fleets[who].namespace === line.namespace),
        );
      await until(() => expect(braked()).to.have.members(Object.keys(fleets)), PATIENCE);
      await sleep(TTL * 1000);
      for (const [who, fleet] of Object.entries(fleets))
        expect(await fleet.podNames(), who).to.eql(FIVE);
      for (const heal of heals) heal();
      await until(async () => (await metric(leader, 'brake_engaged')) === 0, PATIENCE);
    }
  });

  it('loses none of 20 clients that are cut off one by one, and reaps a lone dead one on time', async () => {
    const server = await launchLeader();
    const fleet = await (await Fleet.create()).add(21, 10);
    fleet.kill(1);
    const [{ lagMs }] = await until(() => {
      const lines = logsOf(server, 'reaped a pod');
      return lines.length > 0 && lines;
    }, PATIENCE);
    expect(lagMs, 'it did not wait for the brake').to.be.below(2000);

    const names = [...fleet.clients.keys()];
    const cutOff = new Set<string>();
    const heal = fleet.answerAll(503, { body: 'no healthy upstream' }, cutOff);
    for (const name of names) {
      cutOff.add(name);
      await sleep(1000);
    }
    // The last one's ttl, and the longest wait.
    await sleep(10_000 + 30_000);
    expect(await fleet.podNames()).to.have.members(names);
    heal();
    expect(await fleet.survivors()).to.have.members(names);
    await until(async () => (await metric(server, 'brake_engaged')) === 0, PATIENCE);
  });

  it('takes neither timers nor clean exits for a mass expiry, and names what each owned', async () => {
    const server = await launchLeader();
    const own = async (name: string) => {
      await makeObject({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name } });
      await succeed(lease(`adopt ${name} configmap/${name}`));
    };
    const tests = FIVE.map((name) => startLease(`heartbeat test-${name} --ttl ${TTL}s`));
    await Promise.all(tests.map((test) => test.waitFor('Renewing')));
    await Promise.all(FIVE.map((name) => own(`test-${name}`)));
    await Promise.all(
      FIVE.map(async (name) => {
        await succeed(lease(`create pr-${name} --ttl ${2 * TTL}s`));
        await sleep(1000);
        await own(`pr-${name}`);
      }),
    );
    for (const test of tests) test.kill('SIGTERM');
    const other = await (await Fleet.create()).add(1, TTL + 3);
    other.kill(1);

    await until(() => logsOf(server, 'reaped a lease').length === 10, PATIENCE);
    expect(await other.podNames()).to.eql([]);
    expect(await metric(server, 'brake_engagements_total')).to.equal(0);
    const recorded = await until(async () => ((await events()).length === 10 ? events() : false));
    for (const { reason, message, involvedObject } of recorded) {
      expect(reason).to.equal('Reaped');
      expect(message).to.include(`; it owned configmap/${involvedObject!.name}`);
    }
    for (const line of logsOf(server, 'reaped a lease'))
      expect(line.dependents).to.equal(`configmap/${line.lease}`);
  });

  it("keeps one tenant's pods when another resumes", async () => {
    const server = await launchLeader();
    const [a, b, c] = await Promise.all([Fleet.create(), Fleet.create(), Fleet.create()]);
    await Promise.all([a.add(8, 6), b.add(3, 6), c.add(4, 6)]);
    for (const fleet of [a, b]) fleet.answerAll(503, { body: 'no healthy upstream' });
    await untilLogged(server, ENGAGED);
    await until(() => logsOf(server, ENGAGED).some(({ namespace }) => !namespace));
    await succeed(lease('reaper resume', a));
    await until(async () => (await a.podNames()).length === 0);
    await sleep(2 * 6000);
    expect([await b.podNames(), await c.podNames()].map(({ length }) => length)).to.eql([3, 4]);
  });
});
