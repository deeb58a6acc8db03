// The chart's whole life with each major version of Helm. There is no kubelet, so the server runs as
// a local process, with the Deployment's flags and account.

import { expect } from 'chai';
import { loadAll } from 'js-yaml';
import { HELM_VERSIONS } from '../../scripts/control-plane/releases.js';
import { findHelm } from '../../scripts/control-plane/tools.js';
import { CHART, flagsOf } from '../integration/distribution/rendering.js';
import { chartOf } from '../integration/released/stored.js';
import {
  admin,
  afterTest,
  events,
  kubectl,
  lease,
  makePod,
  pods,
  startCommand,
  startServer,
  succeed,
  until,
  useNamespace,
  useOwnPlane,
} from '../support/index.js';

const NAME = 'corp-kubectl-lease';
const SECRET = `${NAME}-tls`;
const PAUSE = 'kubectl-lease-pause-all';
const LEADER = 'kubectl-lease-reaper';

describe('a release of the chart', function () {
  this.timeout(240_000);
  const own = useOwnPlane();
  useNamespace({ user: 'admin' });

  for (const version of HELM_VERSIONS) {
    describe(`with Helm ${version}`, () => {
      const isHelm3 = version.startsWith('3.');
      const force = isHelm3 ? '--force' : '--force-replace --server-side=false';
      let program: string;
      let home: string;
      let count = 0;

      const tryHelm = (line: string, namespace = home) =>
        startCommand(program, `${line} -n ${namespace}`).exited;
      const helm = (line: string, namespace?: string) => succeed(tryHelm(line, namespace));
      const secret = () => admin().secrets(home).find(SECRET);
      const find = (name: string) => admin().leases(home).find(name);
      const webhook = () => admin().webhookConfigurations().get(NAME);
      const untilTrusted = () =>
        until(async () => {
          const { caBundle } = (await webhook()).webhooks[0].clientConfig;
          return caBundle && caBundle === (await secret()).data['ca.crt'];
        });

      before(async () => ({ helm: program } = await findHelm({ version })));

      beforeEach(async () => {
        home = `platform-${version[0]}-${count++}`;
        await admin()
          .namespaces()
          .save({ metadata: { name: home } });
        afterTest(() => helm('uninstall corp --ignore-not-found'));
      });

      async function serve() {
        const { daemon } = await startServer(own.plane, {
          flags: ['--drain=0s', ...flagsOf(loadAll(await helm('get manifest corp')))],
          kubeconfig: await own.plane.serviceAccountKubeconfig(home, NAME),
        });
        afterTest(() => daemon.stop());
        await untilTrusted();
        await until(
          async () => (await find(LEADER)).metadata.annotations['kubectl-lease.io/report'],
        );
        return daemon;
      }

      /** Pauses the cluster, and waits until only the pause keeps the pod `web`. */
      async function pause() {
        await succeed(lease(`reaper pause -A --for 1h --reason VPN --server-namespace ${home}`));
        await makePod('web');
        await succeed(lease('create pod/web --ttl 1s'));
        await until(async () => (await events()).some(({ reason }) => reason === 'ReapHeld'));
      }

      async function expectResumeToReap() {
        expect(await pods().find('web'), 'the paused pod').not.to.equal(undefined);
        await succeed(lease(`reaper resume -A --server-namespace ${home}`));
        await until(async () => !(await pods().find('web')));
      }

      async function liveState() {
        const [{ spec }, leader, { data }] = await Promise.all([
          find(PAUSE),
          find(LEADER),
          secret(),
        ]);
        return { pause: spec, term: [leader.metadata.uid, leader.spec.acquireTime], data };
      }

      it('keeps a pause, the leader and the CA through every upgrade and rollback, and the pause through a reinstall', async () => {
        await helm(`install corp ${CHART}`);
        const server = await serve();
        await pause();
        const before = await liveState();
        for (const step of [
          `upgrade corp ${CHART} --set replicas=3`,
          `upgrade corp ${CHART} ${force}`,
          'rollback corp 2',
          `rollback corp 1 ${force}`,
        ]) {
          await helm(step);
          expect(await liveState(), step).to.eql(before);
          await untilTrusted();
        }

        // The server is still running, as one that drains would be.
        await helm('uninstall corp');
        await server.stop();
        const kinds = 'leases,secrets,roles,rolebindings,services,deployments';
        expect(await succeed(kubectl(`get ${kinds} -o name -n ${home}`))).to.equal(
          `lease.coordination.k8s.io/${PAUSE}\n`,
        );
        await helm(`install corp ${CHART}`);
        await serve();
        expect((await find(PAUSE)).spec).to.eql(before.pause);
        await expectResumeToReap();
      });

      it('upgrades after its Secret was deleted, and beside the enforcer of AKS', async () => {
        await helm(`install corp ${CHART}`);
        await serve();
        await succeed(kubectl(`delete secret ${SECRET} -n ${home}`));
        await untilTrusted();
        const { data } = await secret();

        // The enforcer adds to the selector of each configuration that has not opted out.
        if ((await webhook()).metadata.annotations['admissions.enforcer/disabled'] !== 'true') {
          const path = '/webhooks/0/namespaceSelector/matchExpressions/-';
          const value = { key: 'control-plane', operator: 'DoesNotExist' };
          const patch = JSON.stringify([{ op: 'add', path, value }]);
          const flags = `--field-manager=admissionsenforcer --type=json -p ${patch}`;
          await succeed(kubectl(`patch mutatingwebhookconfiguration ${NAME} ${flags}`));
        }
        const { webhooks } = await webhook();
        await helm(`upgrade corp ${CHART}`);
        expect((await secret()).data).to.eql(data);
        expect((await webhook()).webhooks).to.eql(webhooks);
        expect(JSON.stringify(webhooks)).not.to.contain('control-plane');
      });

      it('takes over from the chart of 0.3.0 with its state, and can go back', async () => {
        await helm(`install corp ${chartOf('c217f45')}`);
        await serve();
        await pause();
        const before = await liveState();
        for (const step of [`upgrade corp ${CHART} --reuse-values`, 'rollback corp 1']) {
          await helm(step);
          expect(await liveState(), step).to.eql(before);
        }
        await expectResumeToReap();
      });

      it('takes over from the chart of 0.1.0 with its state, and can go back', async () => {
        await helm(`install corp ${chartOf('d3de84a')}`);
        await serve();
        const state = async () => ({ ...(await liveState()), pause: undefined });
        const before = await state();
        for (const step of [`upgrade corp ${CHART}`, 'rollback corp 1']) {
          await helm(step);
          expect(await state(), step).to.eql(before);
        }

        await pause();
        const endOf = ({ spec }) => Date.parse(spec.renewTime) + spec.leaseDurationSeconds * 1000;
        const paused = await find(PAUSE);
        for (const flags of ['--reuse-values', force]) {
          await helm(`upgrade corp ${CHART} ${flags}`);
          expect(await state(), flags).to.eql(before);
          const now = await find(PAUSE);
          expect(now.spec.holderIdentity).to.equal(paused.spec.holderIdentity);
          expect(now.metadata.annotations).to.include({ 'kubectl-lease.io/reason': 'VPN' });
          expect(endOf(now) - endOf(paused)).to.be.within(0, 3000);
          // What is new is on, although the reused values do not have it.
          await succeed(kubectl('get clusterrole kubectl-lease-delete-namespace --as bob'));
        }
        await expectResumeToReap();
      });

      it('keeps a pause when the first upgrade from the chart of 0.1.0 is forced', async () => {
        await helm(`install corp ${chartOf('d3de84a')}`);
        const server = await serve();
        await pause();
        // This one upgrade empties the Secret, so the server's new caBundle can race with Helm.
        const { code, stderr } = await tryHelm(`upgrade corp ${CHART} ${force}`);
        if (code !== 0) {
          expect(stderr).to.match(/mutatingwebhookconfigurations.*has been modified/);
          await untilTrusted();
          await helm(`upgrade corp ${CHART} ${force}`);
        }
        await server.stop();
        await serve();
        expect(await succeed(lease(`reaper status --server-namespace ${home}`))).to.match(/paused/);
        await expectResumeToReap();
      });

      it('leaves the role for Namespaces to the first of two releases, and refuses a second in one namespace', async () => {
        const serverOfRole = async () => {
          const role = await succeed(
            kubectl('get clusterrole kubectl-lease-delete-namespace -o json'),
          );
          const { annotations } = JSON.parse(role).metadata;
          return ['namespace', 'account'].map(
            (key) => annotations[`kubectl-lease.io/server-${key}`],
          );
        };
        await helm(`install corp ${CHART}`);
        const second = await tryHelm(`install other ${CHART} --set reapNamespaces=false`);
        expect(second.stderr).to.contain('kubectl-lease-status');
        afterTest(() => helm('uninstall trial --ignore-not-found', 'default'));
        expect(await helm(`install trial ${CHART}`, 'default')).to.contain(
          `The install in namespace ${home} is the one that reaps Namespaces`,
        );
        await helm(`upgrade corp ${CHART}`);
        expect(await serverOfRole()).to.eql([home, NAME]);

        await helm(`upgrade corp ${CHART} --set reapNamespaces=false`);
        await helm(`upgrade trial ${CHART}`, 'default');
        expect(await serverOfRole()).to.eql(['default', 'trial-kubectl-lease']);
      });
    });
  }
});
