// The 200 clients share this process's one thread. On a machine with no CPU to spare they really do
// miss their ttl, and are reaped for it. So this file runs apart from the suites that fill every core.

import { setMaxListeners } from 'node:events';
import { expect } from 'chai';
import { createOrRenew } from '../support/heartbeats.js';
import { withHeartbeat } from '../support/heartbeats.js';
import { Transport } from '../../shared/kube/http/transport.js';
import { Client } from '../../shared/store/client.js';
import {
  admin,
  afterTest,
  enterSandbox,
  makePod,
  namespace,
  sleep,
  until,
} from '../support/index.js';
import { startEnvironment } from '../integration/server/environment.js';
import { logsOf, metric, untilLogged, useReplicas } from '../integration/server/replicas.js';
import { podNames, REAP } from '../integration/server/scene.js';

const PODS = 200;
const DEATHS = 20;
const TTL_SECONDS = 6;
const OUTAGE_MS = 3 * TTL_SECONDS * 1000;
/** This leader outlasts an outage, so it is the hold that is tested, and not a new term. */
const STAYS = { flags: ['--leader-ttl=2m'] };
const HASTY = { flags: ['--leader-ttl=5s'] };

describe(`${PODS} heartbeating pods: every pod whose client died is reaped, and no other`, function () {
  this.timeout(180_000);
  const { own, launch, launchLeader, launchProxied } = useReplicas();
  const clients = new Map<string, { stop: AbortController; renewedMs: number }>();
  let made = 0;
  let expectEnvironment: () => Promise<unknown>;

  async function startClient(name: string) {
    await makePod(name, { labels: REAP });
    const want = { namespace: namespace(), name, forPod: true, ttlSeconds: TTL_SECONDS };
    // A transport each, as the library's calls have.
    const client = new Client(new Transport(admin().transport.connection));
    const first = await createOrRenew(client, want);
    const state = { stop: new AbortController(), renewedMs: performance.now() };
    clients.set(name, state);
    const onRenewed = () => (state.renewedMs = performance.now());
    const untilStopped = (signal: AbortSignal) => sleep(Infinity, signal);
    void withHeartbeat(client, want, first, { signal: state.stop.signal, onRenewed }, untilStopped)
      // A client whose pod was reaped ends here, and `expectOnlyTheLiving` reports it.
      .catch(() => undefined)
      .finally(() => client.transport.close());
  }

  before(async () => {
    setMaxListeners(0);
    await enterSandbox();
  });

  beforeEach('fill up', async () => {
    while (clients.size < PODS) {
      const count = Math.min(10, PODS - clients.size);
      await Promise.all(Array.from({ length: count }, () => startClient(`pod-${made++}`)));
    }
    expectEnvironment = await startEnvironment(TTL_SECONDS);
  });

  after(() => {
    for (const { stop } of clients.values()) stop.abort();
  });

  function killClients() {
    for (const [name, { stop }] of [...clients].slice(0, DEATHS)) {
      stop.abort();
      clients.delete(name);
    }
  }

  /** Waits for the dead to go, and for each of the others to renew or go. */
  async function expectOnlyTheLiving() {
    const patience = { timeoutMs: 90_000, intervalMs: 500 };
    await until(async () => (await podNames()).every((name) => clients.has(name)), patience);
    const sinceMs = performance.now();
    const hasRenewed = (name: string) => clients.get(name)!.renewedMs > sinceMs;
    await until(async () => (await podNames()).every(hasRenewed), patience);
    expect(await podNames()).to.have.members([...clients.keys()]);
    await expectEnvironment();
  }

  it('when the API server is down for three ttls', async () => {
    await launchLeader();
    const downMs = performance.now();
    await own.plane.killApiServer();
    killClients();
    // Starting takes it some seconds more.
    await sleep(downMs + OUTAGE_MS - performance.now());
    await own.plane.startApiServer();
    await expectOnlyTheLiving();
  });

  it('when etcd is frozen for three ttls', async () => {
    await launchLeader(STAYS);
    afterTest(() => own.plane.thawEtcd());
    own.plane.freezeEtcd();
    killClients();
    await sleep(OUTAGE_MS);
    own.plane.thawEtcd();
    await expectOnlyTheLiving();
  });

  it('when writes to Leases are refused for three ttls, while reads and deletes work', async () => {
    const server = await launchLeader(STAYS);
    const apiVersion = 'admissionregistration.k8s.io/v1';
    const metadata = { name: 'refuse' };
    const rule = {
      apiGroups: ['*'],
      apiVersions: ['*'],
      resources: ['leases'],
      operations: ['UPDATE'],
    };
    const input = JSON.stringify({
      apiVersion: 'v1',
      kind: 'List',
      items: [
        {
          apiVersion,
          kind: 'ValidatingAdmissionPolicy',
          metadata,
          spec: {
            matchConstraints: { resourceRules: [rule] },
            validations: [{ expression: 'false' }],
          },
        },
        {
          apiVersion,
          kind: 'ValidatingAdmissionPolicyBinding',
          metadata,
          spec: { policyName: 'refuse', validationActions: ['Deny'] },
        },
      ],
    });
    const lift = () => own.plane.kubectl(['delete', '--ignore-not-found', '-f', '-'], input);
    afterTest(lift);
    await own.plane.kubectl(['create', '-f', '-'], input);
    await untilLogged(server, 'reaping is held');
    killClients();
    await sleep(OUTAGE_MS);
    expect(await podNames()).to.have.length(PODS);
    await lift();
    await expectOnlyTheLiving();
  });

  it("when the leader's watches stall without a sign", async () => {
    const { server, proxy } = await launchProxied({ flags: ['--max-reaps-per-second=100'] });
    await until(async () => (await metric(server, 'pods_watched')) === PODS);
    proxy.stallWatches();
    killClients();
    await expectOnlyTheLiving();
    // To the cache, every client fell silent at once. A fresh list must have shown otherwise.
    expect(await metric(server, 'brake_engagements_total')).to.equal(0);
  });

  it('when the leader is killed', async () => {
    const leader = await launchLeader(HASTY);
    const next = await launch();
    await leader.daemon.kill();
    killClients();
    await expectOnlyTheLiving();
    expect(logsOf(next, 'reaped a pod')).to.have.length(DEATHS);
  });

  it('when the leader is frozen, and resumes after another took over', async () => {
    const leader = await launchLeader(HASTY);
    const next = await launch();
    await until(async () => (await metric(leader, 'pods_watched')) === PODS);
    leader.daemon.signal('SIGSTOP');
    killClients();
    await untilLogged(next, 'reaped a pod');
    // By now, every deadline that the frozen leader knows has passed.
    leader.daemon.signal('SIGCONT');
    await untilLogged(leader, 'lost the leadership');
    await expectOnlyTheLiving();
    expect(logsOf(leader, 'reaped a pod')).to.deep.equal([]);
  });
});
