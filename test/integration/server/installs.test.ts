import { X509Certificate } from 'node:crypto';
import { expect } from 'chai';
import {
  DELETE_NAMESPACE_ROLE,
  LEADER_LEASE,
  SERVER_NAMESPACE_ANNOTATION,
} from '../../../shared/lease/labels.js';
import { holderOf } from '../../../shared/lease/state.js';
import { PRODUCT } from '../../../shared/product.js';
import {
  admin,
  afterTest,
  FaultProxy,
  startServer,
  createSandbox,
  enterSandbox,
  events,
  leases,
  makeLease,
  makePod,
  namespace,
  until,
  useOwnPlane,
} from '../../support/index.js';
import { exits } from '../plugin/scenery.js';
import { confine, READING } from './confined.js';
import { logsOf, metric, untilLogged, useReplicas } from './replicas.js';
import {
  expectPods,
  keepRenewing,
  lasting,
  leasedPod,
  REAP,
  untilReaped,
  useEmptyNamespace,
} from './scene.js';

const BESIDE = 'a real server is running, so this dry run only watches and logs';
const said = async (args: string, code = 0) =>
  (await exits(code, `--context admin ${args}`)).stdout;
const summary = async (args: string) => (await said(`describe ${args}`)).split('\n')[0];

describe('a server in another namespace, with only Roles and no webhook', function () {
  this.timeout(120_000);
  const own = useOwnPlane();

  it('is found by the plugin, reaps only in its namespaces, passes doctor, and can be paused', async () => {
    const outside = await enterSandbox({ user: 'admin' });
    await leasedPod('web', 1);
    const b = await enterSandbox({ user: 'admin' });
    await leasedPod('web', 1);
    await enterSandbox({ user: 'admin' });
    const { home, launch } = await confine(own.plane, [namespace(), b.namespace]);
    const server = await launch();
    await untilLogged(server, 'reaped a pod');
    await makePod('web');
    expect((await exits(0, 'create pod/web --ttl 1s')).stderr).to.match(
      /^pod\/web (will|is due to) be deleted/,
    );
    await untilReaped('web');
    expect(await admin().pods(b.namespace).find('web')).to.equal(undefined);
    const [report, alices, description] = await Promise.all([
      said('doctor'),
      said('doctor --context alice'),
      summary(`pod/web -n ${outside.namespace}`),
    ]);
    expect(report)
      .to.include(`OK    install: the server is in namespace ${home}`)
      .and.not.match(/^(?!OK)./m);
    expect(alices).to.include('you cannot see whether the server is meant to have one');
    expect(description).to.include(`no reaper is running for namespace ${outside.namespace}`);

    expect(await said('reaper pause --for 1h -A')).to.include('in every namespace');
    await leasedPod('held', 1);
    await until(async () => (await events()).some(({ reason }) => reason === 'ReapHeld'));
    expect(await metric(server, 'reaping_paused')).to.equal(1);
    expect(await said('doctor')).to.match(/^WARN {2}reaper: .* paused in every namespace/m);
    await said('reaper resume -A');
    await untilReaped('held');
    expect(logsOf(server).filter(({ level }) => level !== 'info')).to.eql([]);
  });

  it('says what it cannot list and may not delete, and goes on in its other namespaces', async () => {
    const readable = await enterSandbox({ user: 'admin' });
    await leasedPod('web', 1);
    await enterSandbox({ user: 'admin' });
    await leasedPod('web', 1);
    const { home, grant, launch } = await confine(own.plane, [namespace()]);
    await grant(readable.namespace, READING);
    const server = await launch(`--namespaces=typo,${readable.namespace}`);
    await untilReaped('web');
    await untilLogged(server, 'a request to remove a pod was refused, and will be tried again');
    const [report, description, alices] = await Promise.all([
      said('doctor', 1),
      summary(`pod/web -n ${readable.namespace}`),
      summary(`pod/web -n ${readable.namespace} --context alice`),
    ]);
    expect(report).to.match(
      new RegExp(
        `^FAIL  reaper: .*cannot read leases.*may not delete pods in namespace ${readable.namespace}`,
        'm',
      ),
    );
    expect(JSON.stringify(logsOf(server, 'the reaper cannot work'))).to.match(
      /cannot read leases: .*typo/,
    );
    const { annotations } = (await admin().leases(home).get(LEADER_LEASE)).metadata;
    for (const name of ['typo', readable.namespace, namespace()])
      expect(JSON.stringify(annotations)).not.to.include(name);
    expect(description).to.include('but the reaper cannot work: it may not delete pods');
    expect(alices).to.match(/request to delete it was refused: .*cannot delete resource "pods"/);
    expect(logsOf(server, 'the reaper cannot work')).to.have.length(
      await metric(server, 'reaper_problems'),
    );
    expect(await metric(server, 'pods_refused')).to.equal(1);
    expect(logsOf(server, 'a request to remove a pod may have been applied')).to.eql([]);
  });
});

describe('a second server', function () {
  this.timeout(120_000);
  const { launch, launchLeader, own } = useReplicas();
  useEmptyNamespace();
  const leader = async () => holderOf(await admin().leases(PRODUCT).get(LEADER_LEASE));

  it('that is real takes over from a dry run, which describe and create own up to', async () => {
    const dry = await launchLeader({ flags: ['--dry-run'] });
    await leasedPod('web', 1);
    await until(async () => (await events())[0]);
    await makePod('db');
    const [sentence, created] = await Promise.all([
      summary('pod/web --context alice'),
      exits(0, 'create pod/db --ttl 1h'),
    ]);
    for (const text of [sentence, created.stderr])
      expect(text).to.include('the reaper is in a dry run');
    const real = await launchLeader();
    await untilReaped('web');
    expect(await leader()).to.include(real.name);
    expect(await metric(dry, 'leader')).to.equal(0);
  });

  it('with --dry-run changes nothing, in any namespace, even between two real leaders', async () => {
    const real = await launchLeader();
    const elsewhere = await createSandbox();
    const proxy = await FaultProxy.start(own.plane);
    afterTest(() => proxy.close());
    const dryRuns = await Promise.all(
      [PRODUCT, elsewhere.namespace].map(async (home) => {
        // As admin, so that it is not for lack of rights that it writes nothing.
        const options = {
          kubeconfig: proxy.writeKubeconfig(),
          flags: ['--dry-run', '--drain=0s', `--namespace=${home}`],
        };
        const replica = await startServer(own.plane, options);
        afterTest(() => replica.daemon.stop());
        return replica;
      }),
    );
    await real.daemon.stop();
    await makePod('unstamped', { labels: REAP });
    await makeLease('unstamped', lasting(60));
    keepRenewing('unstamped');
    await leasedPod('web', 2);
    for (const dry of dryRuns) await untilLogged(dry, 'would reap a pod, but this is a dry run');
    expect(await leader()).to.equal('');
    await expectPods('web', 'unstamped');
    expect(proxy.requests.filter(({ write }) => write).map(({ path }) => path)).to.eql([]);
    await launch();
    await untilReaped('web');
    await until(async () => (await leases().get('unstamped')).metadata.ownerReferences);
  });

  it("with --dry-run believes a leader's Lease only where the install says that the server is", async () => {
    await exits(0, `acquire ${LEADER_LEASE} --holder forger --ttl 1h`);
    const dry = await launchLeader({ flags: ['--dry-run'] });
    expect(logsOf(dry, BESIDE)).to.eql([]);
    const annotate = (home: string) =>
      own.plane.kubectl([
        ...['annotate', '--overwrite', `clusterrole/${DELETE_NAMESPACE_ROLE}`],
        `${SERVER_NAMESPACE_ANNOTATION}=${home}`,
      ]);
    afterTest(() => annotate(PRODUCT));
    await annotate(namespace());
    await untilLogged(dry, BESIDE);
  });

  it("leaves the caBundle of another Service's webhook alone, and says so", async () => {
    const configurations = admin().webhookConfigurations();
    const [webhook] = (await configurations.get(PRODUCT)).webhooks!;
    const named = (name: string, service: string) => ({
      ...webhook,
      name,
      rules: [],
      clientConfig: { service: { name: service, namespace: namespace() } },
    });
    await configurations.save({
      metadata: { name: 'corp' },
      webhooks: [named('a.b.io', 'corp'), named('c.b.io', 'other')],
    });
    const start = async (...flags: string[]) => {
      const names = [
        `--namespace=${namespace()}`,
        '--service=corp',
        '--secret=corp-tls',
        '--drain=0s',
      ];
      const replica = await startServer(own.plane, {
        kubeconfig: own.plane.kubeconfig,
        flags: [...names, ...flags],
      });
      afterTest(() => replica.daemon.stop());
      return replica;
    };
    const [stranger] = await Promise.all([
      start(`--webhook-configuration=absent`),
      start('--webhook-configuration=corp'),
    ]);
    expect(logsOf(stranger, 'cannot set the caBundle')[0].error).to.include(
      'see --webhook-configuration',
    );
    const { data } = await admin().secrets(namespace()).get('corp-tls');
    const { webhooks } = await configurations.get('corp');
    expect(webhooks!.map(({ clientConfig }) => clientConfig.caBundle)).to.eql([
      data!['ca.crt'],
      undefined,
    ]);
    expect(new X509Certificate(atob(data!['tls.crt'])).subjectAltName).to.include(
      `corp.${namespace()}.svc`,
    );
  });
});
