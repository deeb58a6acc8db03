// The programs of each release, side by side with this checkout's. They take its writes for another
// program's, since its field manager has another name.

import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { LEADER_LEASE } from '../../shared/lease/labels.js';
import { PRODUCT } from '../../shared/product.js';
import { holderOf, sh, untilQueued } from '../integration/lock/holders.js';
import { age, exits, leaseNames } from '../integration/plugin/scenery.js';
import { untilLogged } from '../integration/server/replicas.js';
import { podNames, REAP, untilReaped } from '../integration/server/scene.js';
import {
  admin,
  afterTest,
  applyManifests,
  isAlive,
  kubectl,
  leases,
  makeObject,
  makePod,
  released,
  releasedLease,
  RELEASES,
  sleep,
  startLease,
  startReleasedLease,
  startServer,
  succeed,
  tempDirectory,
  until,
  untilStamping,
  useNamespace,
  useOwnPlane,
  useReleases,
  type Args,
  type CommandOptions,
  type Release,
} from '../support/index.js';

type Start = (args: Args, options?: CommandOptions) => ReturnType<typeof startLease>;

const configMap = (name: string) =>
  makeObject({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name } });
const configMaps = () => succeed(kubectl('get configmaps -o jsonpath={.items[*].metadata.name}'));

async function hold(start: Start, flags: string) {
  const holder = start(['run', ...flags.split(' '), ...sh('echo up $$; read line')], {
    input: null,
  });
  const [, pid] = await holder.waitFor(/^up (\d+)\n/m);
  return Object.assign(holder, { commandPid: Number(pid) });
}

function testPlugin(release: Release) {
  const startOld: Start = (args, options) => startReleasedLease(release, args, options);
  const old = async (code: number, line: string) => {
    const result = await releasedLease(release, line);
    expect(result.code, `${line}: ${result.stderr}`).to.equal(code);
    return result;
  };
  const orders = [
    [startLease, startOld],
    [startOld, startLease],
  ];

  it('shares one queue, in the order of arrival, with no overlap and with growing tokens', async () => {
    const log = join(tempDirectory(), 'log');
    const first = await hold(startLease, 'x');
    const waiters = [];
    for (const start of [startOld, startLease, startOld, startLease]) {
      const index = waiters.length;
      const work = `echo in ${index} $KUBECTL_LEASE_TOKEN >>${log}; sleep 0.3; echo out >>${log}`;
      waiters.push(start(['run', 'x', ...sh(work)]));
      await untilQueued(index + 1);
    }
    first.write('\n');
    await Promise.all(waiters.map(({ exited }) => succeed(exited)));
    const text = readFileSync(log, 'utf8');
    expect(text.replace(/ \d+\n/g, ' ')).to.equal('in 0 out\nin 1 out\nin 2 out\nin 3 out\n');
    const tokens = [...text.matchAll(/in \d (\d+)/g)].map(([, token]) => Number(token));
    expect(tokens).to.eql([...new Set(tokens)].sort((a, b) => a - b));
  });

  it('takes over from a frozen holder only once its command is dead, in both directions', async () => {
    const handOvers = orders.map(async ([first, second], index) => {
      const holder = await hold(first, `x${index} --ttl 5s`);
      const waiter = second(`run x${index} -- echo ran`);
      await waiter.waitFor('Waiting');
      await sleep(6000);
      expect(waiter.stdout).to.equal('');
      holder.kill('SIGSTOP');
      await waiter.waitFor('ran');
      expect(isAlive(holder.commandPid)).to.equal(false);
    });
    await Promise.all(handOvers);
  });

  it('stops the other version by a break, and waits out the placeholder', async () => {
    for (const [index, [first, second]] of orders.entries()) {
      const holder = await hold(first, `x${index} --ttl 10m`);
      await succeed(second(`break x${index}`).exited);
      expect((await holder.exited).code).to.equal(76);
      expect((await first(`acquire x${index}`).exited).code).to.equal(75);
      expect((await leases().get(`x${index}`)).spec?.leaseDurationSeconds).to.be.at.least(600);
    }
  });

  it('renews and releases one hold in turn, and this version counts both as its own', async () => {
    await exits(0, 'acquire x --holder job --ttl 10m');
    await old(0, 'renew x --holder job');
    await exits(0, 'renew x --holder job');
    await old(75, 'acquire x --holder other');
    await old(0, 'release x --holder job');
    await old(0, 'acquire x --holder job --ttl 10m');
    await exits(0, 'renew x --holder job');
    await old(0, 'renew x --holder job');
    await exits(0, 'break x');
    // Another program's would get two ttls.
    expect((await leases().get('x')).spec?.leaseDurationSeconds).to.equal(600);
  });

  it('counts the slots that this version has acquired', async () => {
    const holder = await hold(startOld, 'x --slots 2');
    expect((await exits(0, 'acquire x --slots 2 --holder job -o slot')).stdout).to.equal('1\n');
    await old(75, 'run x --slots 2 --no-wait -- true');
    holder.write('\n');
    await succeed(holder.exited);
    expect((await releasedLease(release, 'run x --no-wait -- echo ran')).stdout).to.equal('');
    await exits(0, 'release x --holder job');
    await old(0, 'run x --no-wait -- true');
  });

  it("neither collects nor locks this version's owner, even when it has expired", async () => {
    await configMap('a');
    await exits(0, 'create env --ttl 60s');
    await exits(0, 'adopt env configmap/a');
    // Or the shared server would delete it.
    await exits(0, 'reaper pause --for 1h');
    await age(await leases().get('env'), 7200);
    await old(0, 'gc --all --free');
    expect((await releasedLease(release, 'run env --no-wait -- echo ran')).stdout).to.equal('');
    expect(await holderOf('env')).to.equal('env');
    expect(await configMaps()).to.equal('a');
  });

  if (release === 'eb79f05') return;

  it('adopts into and keeps from the same owner', async () => {
    await Promise.all(['a', 'b', 'c', 'd'].map(configMap));
    await exits(0, 'create env --ttl 1h');
    // Until it owns something, the old version cannot tell that it is a heartbeat of ours.
    await old(1, 'adopt env configmap/a');
    await exits(0, 'adopt env configmap/a configmap/b');
    await old(0, 'adopt env configmap/c configmap/d');
    await old(0, 'keep configmap/a');
    await exits(0, 'keep configmap/c');
    await exits(0, 'delete env --force');
    await until(async () => (await configMaps()) === 'a c');
  });

  it('shares records of --once, and steps', async () => {
    await exits(0, 'run m --once v1 -- true');
    await old(0, 'run m --once v2 -- true');
    expect((await old(0, 'run m --once v1 -- echo ran')).stdout).to.equal('');
    expect((await exits(0, 'run m --once v2 -- echo ran')).stdout).to.equal('');
    for (const [index, [first, second]] of orders.entries()) {
      await succeed(first(`acquire x${index} --holder job --ttl 10m`).exited);
      const step = await hold(second, `x${index} --reentrant --holder job --ttl 5m`);
      step.kill('SIGSTOP');
      await succeed(first(`release x${index} --holder job`).exited);
      expect(await holderOf(`x${index}`)).to.equal('released-by:job');
      step.kill('SIGCONT');
      expect((await step.exited).code).to.equal(76);
      expect(await holderOf(`x${index}`)).to.equal('');
    }
  });
}

function testServer(release: Release) {
  const own = useOwnPlane();
  useNamespace();

  it("reaps and collects what this version's clients left, nothing else, and hands over", async () => {
    const { server: program, manifests } = released(release);
    const endpoint = await applyManifests(own.plane, manifests);
    const server = await startServer(own.plane, { program, endpoint, flags: ['--drain=0s'] });
    afterTest(() => server.daemon.stop());
    await untilStamping(own.plane);

    await Promise.all([...['live', 'dead', 'locked'].map((name) => makePod(name)), configMap('a')]);
    const live = startLease('heartbeat pod/live --ttl 6s');
    await exits(0, 'acquire locked --ttl 1s');
    await exits(0, 'run once --once v --rm -- true');
    await exits(0, 'create member --ttl 1s --label kubectl-lease.io/gc=true');
    await exits(0, 'create configmap/a --ttl 2s');
    const { stderr } = await exits(0, 'create pod/dead --ttl 2s');
    expect(stderr + live.stderr).not.to.include('ownerReferences');
    await untilReaped('dead');
    // The first release knows nothing of owners, and leaves them alone.
    const owners = release === 'eb79f05' ? ['configmap.a'] : [];
    const left = [...owners, 'live', 'locked', 'once'];
    await until(async () => (await leaseNames()).join() === left.join());
    await sleep(7000);
    expect([await podNames(), await leaseNames()]).to.eql([['live', 'locked'], left]);
    await until(async () => (await configMaps()) === (owners.length > 0 ? 'a' : ''));

    if (release !== 'eb79f05') {
      await exits(0, 'reaper pause --for 1h');
      await makePod('paused', { labels: REAP });
      await exits(0, 'create pod/paused --ttl 1s');
      await sleep(5000);
      expect(await podNames()).to.include('paused');
      await exits(0, 'reaper resume');
      await untilReaped('paused');
    }

    // An upgrade, and then a rollback: there is one leader at a time.
    const leader = async () =>
      (await admin().leases(PRODUCT).get(LEADER_LEASE)).spec?.holderIdentity;
    await applyManifests(own.plane);
    const next = await startServer(own.plane, { flags: ['--drain=0s'] });
    afterTest(() => next.daemon.stop());
    expect(await leader()).to.include(server.name);
    await server.daemon.stop();
    await untilLogged(next, 'became the leader');
    const back = await startServer(own.plane, { program, flags: ['--drain=0s'] });
    afterTest(() => back.daemon.stop());
    expect(await leader()).to.include(next.name);
    await next.daemon.stop();
    await until(async () => (await leader())?.includes(back.name));
    expect(await podNames()).to.eql(['live', 'locked']);
  });
}

for (const release of RELEASES) {
  describe(`beside this version, the plugin of ${release}`, () => {
    useReleases();
    useNamespace();
    testPlugin(release);
  });

  describe(`beside this version, the server of ${release}`, function () {
    this.timeout(180_000);
    useReleases();
    testServer(release);
  });
}
