import { expect } from 'chai';
import { GC_LABEL, PAUSE_LEASE, REAP_LABEL } from '../../../shared/lease/labels.js';
import {
  admin,
  createSandbox,
  deletePod,
  events,
  leases,
  makeLease,
  makeObject,
  makePod,
  namespace,
  pods,
  until,
  useNamespace,
} from '../../support/index.js';
import { cellsOf, exits, snapshot } from '../plugin/scenery.js';
import {
  expectPods,
  labelNamespace,
  lasting,
  leasedPod,
  ownedBy,
  REAP,
  untilReaped,
} from './scene.js';

const said = async (args: string) => (await exits(0, args)).stdout;
const untilEvent = (reason: string) =>
  until(async () => (await events()).find((event) => event.reason === reason));

describe('someone with edit in one namespace', () => {
  useNamespace({ user: 'alice' });

  it('pauses all deletion there and nowhere else, and resumes it', async () => {
    const paused = await exits(0, 'reaper pause --for 2h --reason VPN');
    expect(paused.stdout).to.equal(`reaping paused in namespace ${namespace()} for 120m\n`);
    await makeLease(
      'member',
      { ...lasting(1), holderIdentity: 'm' },
      { labels: { [GC_LABEL]: 'true' } },
    );
    await leasedPod('web', 2);
    const other = await createSandbox({ user: 'alice' });
    const spec = { containers: [{ name: 'main', image: 'busybox' }] };
    await admin()
      .wholePods(other.namespace)
      .save({ metadata: { name: 'web' }, spec });
    await exits(0, 'create pod/web --ttl 2s', other);
    await until(async () => !(await admin().pods(other.namespace).find('web')));

    expect((await untilEvent('ReapHeld')).message).to.include('paused');
    const [status, description, shorter, created] = await Promise.all([
      said('reaper status'),
      said('describe pod/web'),
      exits(0, 'reaper pause --for 1s'),
      makePod('db').then(() => exits(0, 'create pod/db --ttl 1h')),
    ]);
    expect(status).to.match(/^Reaper: paused\n.*the server is in.*\n.*by "alice" \(VPN\)\n/);
    expect(status).to.match(/^lease\/member +delete +in \w+ +reaping is paused for another/m);
    expect(description).to.match(/^the heartbeat of pod web expired .*, but reaping is paused/);
    expect(shorter.stderr).to.include('a longer pause stays in force');
    expect(created.stderr).to.include('Warning: reaping is paused');
    await expectPods('web', 'db');

    const resumeMs = performance.now();
    expect((await exits(0, 'reaper resume')).stderr).to.equal('');
    await untilReaped('web');
    expect(performance.now() - resumeMs).to.be.above(2000);
    expect((await untilEvent('Collected')).involvedObject).to.include({
      kind: 'Lease',
      name: 'member',
    });
  });

  it('is refused a pause of the cluster, or with a bad length, and nothing is written', async () => {
    await Promise.all(
      (
        [
          [1, '--for 1h -A', "-A needs the right to read and write Leases in the server's"],
          [2, '', '--for is required'],
          [2, '--for 0s', '--for: '],
          [2, '--for soon', 'not a duration'],
        ] as const
      ).map(async ([code, args, message]) => {
        expect((await exits(code, `reaper pause ${args}`)).stderr)
          .to.match(/^error: .*\n$/)
          .and.include(message);
      }),
    );
    expect(await said('reaper pause --for 1h --dry-run')).to.include('(server dry run)');
    expect(await leases().find(PAUSE_LEASE)).to.equal(undefined);
  });

  it('sees what would go and when', async () => {
    await Promise.all([
      leasedPod('web', 100),
      leasedPod('kept', 100, { [REAP_LABEL]: 'false' }),
      makePod('bare', { labels: REAP }),
      makePod('plain'),
    ]);
    const [table, json] = await Promise.all([said('reaper status'), said(`reaper status -o json`)]);
    expect(table).to.match(/^Reaper: running\n/);
    expect(
      cellsOf(table)
        .slice(3)
        .map(([name, action, , why]) => [name, action, why]),
    ).to.eql([
      ['pod/web', 'delete', 'unless renewed'],
      ['pod/bare', 'delete', 'it is labelled, and has no Lease of its own'],
      ['pod/kept', 'none', 'it does not consent'],
    ]);
    const { state, items } = JSON.parse(json);
    expect(state).to.equal('running');
    expect(items[0].inSeconds).to.be.within(60, 101);
    expect(items[1].inSeconds).to.be.within(560, 601);
  });

  it('cannot arm a pod under a veto, which also saves one that was armed, and is warned under false', async () => {
    await labelNamespace({ [REAP_LABEL]: 'never' });
    await Promise.all([leasedPod('armed', 1), makePod('web')]);
    const before = await snapshot();
    await Promise.all(
      ['create pod/web', 'heartbeat pod/web -- true', 'shell --image busybox'].map(async (args) => {
        expect((await exits(1, args)).stderr).to.include(`${REAP_LABEL}=never`);
      }),
    );
    expect(await said('describe pod/armed')).to.match(/^pod armed will not be reaped: .*=never\n/);
    await until(
      async () => Date.now() - Date.parse((await leases().get('armed')).spec!.renewTime!) > 3000,
    );
    expect(await snapshot()).to.eql(before);

    await labelNamespace({ [REAP_LABEL]: 'false' });
    await untilReaped('armed');
    expect((await exits(0, 'create pod/web')).stderr).to.include('only "never" is a veto');
  });

  it("is told at once that a pod is not evicted without its Namespace's word", async () => {
    await makePod('web', { labels: { [REAP_LABEL]: 'evict' } });
    const obstacle = `may not evict until namespace ${namespace()} is labelled ${REAP_LABEL}=evict`;
    expect((await exits(0, 'create pod/web --ttl 1s')).stderr).to.include(obstacle);
    expect((await untilEvent('ReapRefused')).message).to.include('may evict only in a Namespace');
    expect(await said('describe pod/web')).to.include(obstacle);
    expect(await said('reaper status')).to.include(obstacle);
    await expectPods('web');
    await labelNamespace({ [REAP_LABEL]: 'evict' });
    await untilReaped('web');
  });

  it('is told once why a pod under two disruption budgets stays', async () => {
    await labelNamespace({ [REAP_LABEL]: 'evict' });
    const pod = await makePod('web', { labels: { app: 'web', [REAP_LABEL]: 'evict' } });
    await admin().send({
      method: 'PATCH',
      path: `${pods().path('web')}/status`,
      contentType: 'application/merge-patch+json',
      body: { status: { phase: 'Running' } },
    });
    const spec = { minAvailable: 0, selector: { matchLabels: { app: 'web' } } };
    for (const name of ['a', 'b']) {
      const budget = {
        apiVersion: 'policy/v1',
        kind: 'PodDisruptionBudget',
        metadata: { name },
        spec,
      };
      await makeObject(budget);
    }
    await makeLease('web', lasting(1), ownedBy(pod));
    const cause = /request to evict it was refused: .*more than one PodDisruptionBudget/;
    expect((await untilEvent('ReapRefused')).message).to.match(cause);
    await until(async () => cause.test((await said('describe pod/web')).split('\n')[0]));
    expect(await said('reaper status')).to.match(cause);
    expect((await events()).filter(({ reason }) => reason === 'ReapRefused')).to.have.length(1);
    await deletePod('web');
  });
});
