// How the plugin finds the server among tenants' forgeries, and what it says when it cannot see.

import { expect } from 'chai';
import { DELETE_NAMESPACE_ROLE, LEADER_LEASE, PAUSE_ALL_LEASE } from '../../shared/lease/labels.js';
import { holderOf } from '../../shared/lease/state.js';
import { reportOf, withReport } from '../../shared/reaping/report.js';
import { PRODUCT } from '../../shared/product.js';
import {
  admin,
  afterTest,
  cluster,
  enterSandbox,
  events,
  kubectl,
  leases,
  makeLease,
  namespace,
  startServer,
  succeed,
  until,
  useOwnPlane,
} from '../support/index.js';
import { exits } from '../integration/plugin/scenery.js';
import { confine } from '../integration/server/confined.js';
import { Fleet } from '../integration/server/fleet.js';
import { untilLogged, useReplicas } from '../integration/server/replicas.js';
import {
  keepRenewing,
  leasedPod,
  untilReaped,
  useEmptyNamespace,
} from '../integration/server/scene.js';

const ADMIN = '--context admin';
const said = async (args: string) => (await exits(0, args)).stdout;
const summary = async (args: string) => (await said(`describe ${args}`)).split('\n')[0];
const status = async (args = '') => JSON.parse(await said(`reaper status -o json ${args}`));
const asAdmin = (args: string) => succeed(kubectl(`${ADMIN} ${args}`));

/** As alice, who has only `edit`: a namespace with a leader's Lease, and a report if one is given. */
async function forge(reportIn?: (home: string) => object) {
  const { namespace: home } = await enterSandbox();
  await said(`acquire ${LEADER_LEASE} --holder forger --ttl 1h`);
  if (!reportIn) return home;
  const rules = { maxSkewMs: 0, missingLeaseGraceMs: 0, holds: [], problems: [{ text: 'forged' }] };
  const report = JSON.stringify({ leader: 'forger', ...rules, ...reportIn(home) });
  await succeed(kubectl(['annotate', 'lease', LEADER_LEASE, `kubectl-lease.io/report=${report}`]));
  return home;
}

describe("a tenant's Lease with the leader's name", function () {
  this.timeout(180_000);
  const own = useOwnPlane();

  it('hides no confined server, misleads no command, and blocks no pause', async () => {
    const served = await enterSandbox();
    const { home, launch } = await confine(own.plane, [served.namespace]);
    await untilLogged(await launch(), 'became the leader');
    const plain = await forge();
    // With its annotations at the API server's limit, this pause cannot be given a reason.
    await makeLease(PAUSE_ALL_LEASE, {}, { annotations: { a: 'x'.repeat(256 * 1024 - 1) } });
    const impostor = await forge(() => ({ user: `system:serviceaccount:${home}:default` }));
    const outsider = await forge(() => ({ user: 'admin' }));
    // This account has real rights in its own namespace, as one for CI does.
    const boaster = await forge((name) => ({
      user: `system:serviceaccount:${name}:default`,
      namespaces: [served.namespace, name],
    }));
    await asAdmin(`create rolebinding ci --clusterrole edit --serviceaccount ${boaster}:default`);
    await said(`reaper pause -A --for 9h --server-namespace ${boaster}`);

    const there = `${ADMIN} -n ${served.namespace}`;
    const [here, everywhere, report] = await Promise.all([
      status(there),
      status(`${ADMIN} -A`),
      said(`doctor ${there}`),
    ]);
    for (const found of [here, everywhere]) {
      expect(found).to.deep.include({ state: 'running', serverNamespace: home, problems: [] });
      expect(found.pauses).to.eql([]);
      expect(found.unconfirmed).to.include.members([plain, impostor, outsider]);
    }
    expect(report).to.include(`OK    install: the server is in namespace ${home}`);
    expect(report.match(/^(?!OK| ).[^:]*/gm)).to.eql(['WARN  other servers']);

    const paused = await exits(0, `reaper pause -A --for 1h --reason x ${ADMIN}`);
    expect(paused.stderr).to.match(
      new RegExp(`^Warning: nothing was written in namespace ${plain}: .*\n$`),
    );
    expect(holderOf(await admin().leases(home).get(PAUSE_ALL_LEASE))).to.equal('admin');
    expect((await status(there)).state).to.equal('paused');

    // Someone who may list Leases, but may not ask about an account's rights, cannot tell them apart.
    await asAdmin('create clusterrole leases --verb * --resource leases');
    await asAdmin('create clusterrolebinding leases --clusterrole leases --user bob');
    await until(() =>
      cluster().allows('bob', { verb: 'list', group: 'coordination.k8s.io', resource: 'leases' }),
    );
    const bobs = `--context bob -n ${served.namespace}`;
    expect((await status(bobs)).state).to.equal('unknown');
    const inDoubt = await exits(0, `reaper pause -A --for 2h ${bobs}`);
    expect(inDoubt.stderr).to.include('this may have no effect');
    expect(holderOf(await admin().leases(home).get(PAUSE_ALL_LEASE))).to.equal('bob');
  });
});

describe('what a user can see of the reaper', function () {
  this.timeout(180_000);
  const { launchLeader, own } = useReplicas();
  useEmptyNamespace();

  /** Narrows the install's role that every user has, until the test ends. */
  async function letUsersGet(...names: string[]) {
    const set = async (resourceNames: string[]) => {
      const patch = [{ op: 'replace', path: '/rules/0/resourceNames', value: resourceNames }];
      await own.plane.kubectl([
        'patch',
        'role',
        `${PRODUCT}-status`,
        '-n',
        PRODUCT,
        '--type=json',
        '-p',
        JSON.stringify(patch),
      ]);
      const may = () => kubectl(`auth can-i get leases/${LEADER_LEASE} -n ${PRODUCT}`);
      await until(async () => ((await may()).code === 0) === resourceNames.includes(LEADER_LEASE));
    };
    afterTest(() => set([LEADER_LEASE]));
    await set([...names, 'none']);
  }

  const publicText = () =>
    succeed(kubectl(`get lease ${LEADER_LEASE} -n ${PRODUCT} -o json --show-managed-fields`));

  it("is the cluster's pause, without who or why, or else that this cannot be seen", async () => {
    const server = await launchLeader();
    await said(`reaper pause -A --for 1h --reason breach ${ADMIN}`);
    afterTest(async () =>
      admin()
        .leases(PRODUCT)
        .delete({ metadata: { name: PAUSE_ALL_LEASE } }),
    );
    await leasedPod('web', 60);
    const pause = await until(async () => (await status()).pauses[0]);
    expect(pause).to.have.all.keys('endsInSeconds');
    expect(pause.endsInSeconds).to.be.within(3540, 3605);
    expect(await summary('pod/web')).to.include('reaping is paused for another');
    expect((await status(ADMIN)).pauses[0]).to.include({ by: 'admin', reason: 'breach' });
    expect(await publicText()).not.to.match(/admin|breach/);

    // A leader that cannot read the pause says nothing of it.
    const leader = await admin().leases(PRODUCT).get(LEADER_LEASE);
    await server.daemon.kill();
    afterTest(() =>
      admin()
        .leases(PRODUCT)
        .delete({ metadata: { name: LEADER_LEASE } }),
    );
    const { annotations } = withReport(leader, { ...reportOf(leader), pause: undefined }).metadata;
    await admin().leases(PRODUCT).patch(LEADER_LEASE, { metadata: { annotations } });
    keepRenewing(LEADER_LEASE, 0, {}, admin().leases(PRODUCT));
    const [found, sentence, created, report] = await Promise.all([
      status(),
      summary('pod/web'),
      exits(0, 'create pod/web'),
      exits(1, 'doctor'),
    ]);
    expect(found).to.deep.include({
      state: 'unknown',
      unknown: ['whether the whole cluster is paused'],
    });
    expect(found.items[0].certain).to.equal(false);
    for (const text of [sentence, created.stderr])
      expect(text).to.match(
        / may be \w+ in .*; you cannot see whether the whole cluster is paused/,
      );
    expect(report.stdout).to.match(/^SKIP {2}reaper: .*cannot see whether the whole cluster/m);
  });

  it('is an old Event only as the past', async () => {
    await letUsersGet();
    const dry = await launchLeader({ flags: ['--dry-run'] });
    await leasedPod('web', 1);
    await until(async () => (await events())[0]);
    await dry.daemon.stop();
    const [{ state, items }, sentence] = await Promise.all([status(), summary('pod/web')]);
    expect(state).to.equal('unknown');
    expect(items[0]).to.include({ action: 'delete', inSeconds: 0, certain: false });
    expect(sentence).to.match(
      /^pod web may be reaped: .*you cannot see whether a reaper is running; an Event said \w+ ago: The reaper is in a dry run/,
    );
    await launchLeader();
    await untilReaped('web');
  });

  it('is that it waits to see whether the brake will engage', async () => {
    await launchLeader({ flags: ['--mass-expiry-hold=15m'] });
    const fleet = await Fleet.create();
    await (await fleet.add(2, 3)).add(3, 85);
    fleet.kill(2);
    const there = `-n ${fleet.namespace}`;
    const { waits, items } = await until(async () => {
      const found = await status(there);
      return found.state === 'waiting' && found.items[1].why.includes('waiting') && found;
    });
    expect(waits[0].endsInSeconds).to.be.within(1, 30);
    expect(items[0]).to.include({ certain: false, inSeconds: waits[0].endsInSeconds });
    expect(items[2]).to.include({ certain: true, why: 'unless renewed' });
    expect(await fleet.podNames()).to.have.length(5);
    expect(await publicText())
      .to.include('doubts')
      .and.not.include(fleet.namespace);
  });

  it('is the server that the install names, and any other that a webhook points at', async () => {
    const point = (home: string) =>
      own.plane.kubectl([
        'annotate',
        'clusterrole',
        DELETE_NAMESPACE_ROLE,
        '--overwrite',
        `kubectl-lease.io/server-namespace=${home}`,
      ]);
    // It has no service account, so only the webhook's configuration shows that it is a server.
    const options = { kubeconfig: own.plane.writeKubeconfig(), flags: ['--drain=0s'] };
    const server = await startServer(own.plane, options);
    afterTest(() => server.daemon.stop());
    afterTest(() => point(PRODUCT));
    await point(namespace());
    expect((await status()).state).to.equal('absent');
    await said(`reaper pause -A --for 1h`);
    expect(holderOf(await leases().get(PAUSE_ALL_LEASE))).to.equal('alice');

    const found = await until(async () => {
      const seen = await status(ADMIN);
      return seen.state === 'running' && seen;
    });
    expect(found).to.include({ serverNamespace: PRODUCT });
    await exits(0, `reaper pause -A --for 1s ${ADMIN}`);
    expect(holderOf(await admin().leases(PRODUCT).get(PAUSE_ALL_LEASE))).to.equal('admin');
  });
});
