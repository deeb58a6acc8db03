// Previews and test runs from the first push to the last: the recipes word for word, with real Helm
// and the shipped RBAC, as an account that has only the cluster-wide role of an older manual. teams.test.ts has a team's.

import { mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { expect } from 'chai';
import { HELM_VERSIONS } from '../../scripts/control-plane/releases.js';
import { findHelm } from '../../scripts/control-plane/tools.js';
import {
  admin,
  afterTest,
  environment,
  install,
  kubectl,
  lease,
  projectPath,
  recipe,
  startCommand,
  startScript,
  succeed,
  tempDirectory,
  until,
  useNamespace,
  useOwnPlane,
  writeFiles,
} from '../support/index.js';
import { makeOldCiAccount } from '../support/old-ci-role.js';

const DAY_SECONDS = 86_400;
/** Kubernetes takes at least 5 s to empty a Namespace. */
const PATIENTLY = { timeoutMs: 90_000, intervalMs: 200 };

const NAME = '{{ .Release.Name }}';
const POD = { containers: [{ name: 'main', image: 'none' }] };
const CLAIM = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };

const object = (apiVersion: string, kind: string, name: string, rest = {}, annotations = {}) => ({
  apiVersion,
  kind,
  metadata: { name, labels: { 'app.kubernetes.io/instance': NAME }, annotations },
  ...rest,
});

const hookJob = (hook: string) =>
  object(
    'batch/v1',
    'Job',
    `${NAME}-${hook}`,
    { spec: { template: { spec: { ...POD, restartPolicy: 'Never' } } } },
    { 'helm.sh/hook': hook },
  );

function statefulSet(volumeClaimTemplates = []) {
  const labels = { app: NAME };
  const template = { metadata: { labels }, spec: POD };
  const spec = {
    serviceName: NAME,
    selector: { matchLabels: labels },
    template,
    volumeClaimTemplates,
  };
  return object('apps/v1', 'StatefulSet', NAME, { spec });
}

function checkoutWithChart(...objects: object[]) {
  return writeFiles(tempDirectory(), {
    'chart/Chart.yaml': { apiVersion: 'v2', name: 'shop', version: '1.0.0' },
    ...Object.fromEntries(objects.map((each, index) => [`chart/templates/${index}.yaml`, each])),
  });
}

describe('the recipes for environments', function () {
  this.timeout(300_000);
  const own = useOwnPlane();
  useNamespace();
  let ci: string;
  let helms: string[];

  const asAdmin = (line: string) => own.plane.kubectl(line.split(' '));
  const findNamespace = (name: string) => admin().namespaces().find(name);
  const untilGone = (name: string) => until(async () => !(await findNamespace(name)), PATIENTLY);
  const isGoing = async (name: string) => {
    const found = await findNamespace(name);
    return !found || found.metadata.deletionTimestamp !== undefined;
  };
  const withHelm = (helm: string) => ({
    PATH: [dirname(helm), environment().PATH].join(delimiter),
  });

  before(async () => {
    helms = await Promise.all(
      HELM_VERSIONS.map(async (version) => (await findHelm({ version })).helm),
    );
  });

  beforeEach('make the CI account, once', async () => {
    if (ci) return;
    await makeOldCiAccount(own.plane);
    ci = await own.plane.serviceAccountKubeconfig('ci', 'ci');
  });

  /** Two test files. Each logs its Namespace, and when it starts and ends its work. */
  function startMocha({ hang = false } = {}) {
    const spec = `
      import { execFileSync } from 'node:child_process';
      import { appendFileSync, readFileSync } from 'node:fs';
      import { setTimeout as sleep } from 'node:timers/promises';
      const log = (text) => appendFileSync('log', text + '\\n');
      before(async function () {
        this.timeout(0);
        execFileSync('kubectl', ['create', 'configmap', 'x', '-n', process.env.TEST_NAMESPACE]);
        log(process.env.TEST_NAMESPACE);
        while (${hang} || readFileSync('log', 'utf8').match(/^shop-test-/gm).length < 2) await sleep(50);
      });
      ${recipe('mocha-lock')}
      it('works', async () => {
        log('start');
        await sleep(500);
        log('end');
      });`;
    const cwd = writeFiles(tempDirectory(), {
      'package.json': {},
      log: '',
      'test/hooks.mjs': recipe('mocha-hooks'),
      'test/a.spec.mjs': spec,
      'test/b.spec.mjs': spec,
    });
    mkdirSync(join(cwd, 'node_modules'));
    symlinkSync(projectPath(), join(cwd, 'node_modules/kubectl-lease'));
    const flags = '--parallel --jobs 2 --require test/hooks.mjs test/*.spec.mjs';
    const program = projectPath('node_modules/mocha/bin/mocha.js');
    const mocha = startCommand(process.execPath, `${program} ${flags}`, { cwd, kubeconfig: ci });
    const log = () => readFileSync(join(cwd, 'log'), 'utf8');
    return { mocha, log, namespaces: () => log().match(/^shop-test-.*/gm) ?? [] };
  }

  async function expectPassingRunToLeaveNothing() {
    const { mocha, log, namespaces } = startMocha();
    expect(await succeed(mocha.exited)).to.contain('2 passing');
    expect(log()).to.match(/^start\nend\nstart\nend\n/m);
    expect(new Set(namespaces()).size).to.equal(2);
    for (const name of namespaces()) expect(await isGoing(name), name).to.equal(true);
    await Promise.all(namespaces().map(untilGone));
    expect(await asAdmin('get leases -n ci -o name')).to.equal('');
  }

  describe('with no server', () => {
    it('leave nothing after a mocha run that passes', expectPassingRunToLeaveNothing);

    it('leave nothing after a test in another language, even one that is killed', async () => {
      const python = (name: string, body: string) => {
        const program = `${recipe('heartbeat-from-python')}\nwith namespace("${name}"):\n    ${body}`;
        return startCommand('python3', ['-uc', program], { kubeconfig: ci, input: null });
      };
      const cwd = writeFiles(tempDirectory(), {
        'e2e.sh': '#!/bin/sh\nkubectl create configmap x -n "$KUBECTL_LEASE_NAMESPACE"\n',
      });
      const env = { CI_JOB_ID: '7' };
      const around = startScript(recipe('heartbeat-around-tests'), { cwd, env, kubeconfig: ci });
      const passing = python('passing', 'subprocess.check_call("kubectl get ns passing".split())');
      const killed = python('killed', 'print("testing"); input()');
      await killed.waitFor('testing');
      expect(await isGoing('killed')).to.equal(false);
      killed.kill('SIGKILL');
      expect(await succeed(around.exited)).to.contain('configmap/x created');
      await succeed(passing.exited);
      await Promise.all(['shop-e2e-7', 'passing', 'killed'].map(untilGone));
    });

    it('fail a test in another language whose Namespace is deleted under it', async () => {
      const program = `${recipe('heartbeat-from-python')}\nwith namespace("doomed"):\n    print("testing"); input()`;
      const test = startCommand('python3', ['-uc', program], { kubeconfig: ci, input: null });
      await test.waitFor('testing');
      await asAdmin('delete namespace doomed --wait=false');
      test.write('\n');
      const { code, stderr } = await test.exited;
      expect(code, stderr).to.equal(1);
      expect(stderr).to.contain('doomed was lost');
    });

    it('leave none of the manifests that a script adopted, and then applied plainly', async () => {
      const cwd = writeFiles(tempDirectory(), {
        'e2e.sh': `#!/bin/bash\n${recipe('adopt-local')}kubectl apply -f manifests`,
        'manifests/a.yaml': { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'a' } },
      });
      expect(await succeed(lease('heartbeat pr-42 --rm -- ./e2e.sh', { cwd }))).to.contain(
        'secret/a created',
      );
      await until(async () => (await succeed(kubectl('get secrets -o name'))) === '');
    });
  });

  describe('with the server', () => {
    before(() => install(own.plane));

    /** There is no kubelet, so this ends each pod of a Job as if it had run. Returns the Jobs. */
    function runJobs() {
      const jobs = new Set<string>();
      const timer = setInterval(async () => {
        const pods = admin().wholePods(undefined);
        const { items } = await pods.list({
          labelSelector: 'job-name',
          fieldSelector: 'status.phase=Pending',
        });
        for (const pod of items) {
          jobs.add(pod.metadata.labels['job-name']);
          const path = `${admin().wholePods(pod.metadata.namespace).path(pod.metadata.name)}/status`;
          const body = { ...pod, status: { phase: 'Succeeded' } };
          // After a conflict, the next round tries again.
          await admin()
            .send({ method: 'PUT', path, body })
            .catch(() => undefined);
        }
      }, 300);
      afterTest(() => clearInterval(timer));
      return jobs;
    }

    it('take previews from the first push to the last', async () => {
      const jobs = runJobs();
      const rules = [{ apiGroups: [''], resources: ['configmaps'], verbs: ['get'] }];
      const cwd = checkoutWithChart(
        hookJob('pre-install'),
        hookJob('pre-delete'),
        statefulSet([{ metadata: { name: 'data' }, spec: CLAIM }]),
        object('rbac.authorization.k8s.io/v1', 'ClusterRole', NAME, { rules }),
      );
      const [forgotten, extended, kept, closed] = [42, 43, 44, 45];
      const run = async (script: string, pr = 0) => {
        const env = {
          ...withHelm(helms[pr % 2]),
          PREVIEW: `pr-${pr}`,
          PR_URL: `https://git.example/${pr}`,
        };
        const { code, stdout, stderr } = await startScript(script, { cwd, env, kubeconfig: ci })
          .exited;
        expect(code, stderr).to.equal(0);
        expect(stderr).not.to.match(/forbidden|cannot see|unknown|only --rm/i);
        return stdout;
      };
      const push = (pr: number) => run(recipe('preview-push'), pr);
      const specOf = async (pr: number) =>
        (await admin().leases(`pr-${pr}`).get('kubectl-lease-namespace')).spec;
      const roles = async () => (await asAdmin('get clusterroles -o name')).match(/pr-\d+/g);

      await Promise.all([forgotten, extended, kept, closed].map(push));
      await until(async () => /data-pr-42-0/.test(await asAdmin('get pvc -n pr-42')));
      const first = await specOf(forgotten);
      await run(recipe('preview-extend'), extended);
      await run(recipe('preview-keep'), kept);
      // A later push undoes neither.
      const [second] = await Promise.all([forgotten, extended, kept].map(push));
      expect(second).to.contain('REVISION: 2');
      expect((await specOf(forgotten)).renewTime > first.renewTime).to.equal(true);
      expect((await specOf(extended)).leaseDurationSeconds).to.equal(14 * DAY_SECONDS);

      const list = await run(recipe('preview-list'));
      expect(list)
        .to.match(/namespace\/pr-42 .*\b(2d23h|3d)/)
        .and.match(/namespace\/pr-43 .*\b1[34]d/)
        .and.match(/namespace\/pr-44 +none +- +it is kept /);

      await run(recipe('preview-close'), closed);
      expect(await isGoing('pr-45')).to.equal(true);

      // Three days pass for the forgotten one and for the kept one.
      const renewedMs = Date.now();
      for (const pr of [kept, forgotten])
        await run('kubectl lease renew namespace/$PREVIEW --ttl 5s --force', pr);
      await until(() => isGoing('pr-42'), { timeoutMs: 35_000 });
      expect(Date.now() - renewedMs).to.be.above(5000);
      const { uid } = (await findNamespace('pr-42')).metadata;
      await untilGone('pr-45');
      await untilGone('pr-42');
      await until(async () => (await roles()).join() === 'pr-43,pr-44');
      expect(await asAdmin('get pods,pvc,secrets -A')).not.to.match(/pr-4[25]/);
      expect([await isGoing('pr-43'), await isGoing('pr-44')]).to.eql([false, false]);
      expect(await run('kubectl get events -n default')).to.match(/Reaped +namespace\/pr-42/);

      expect(await push(forgotten)).to.contain('REVISION: 1');
      expect((await findNamespace('pr-42')).metadata.uid).not.to.equal(uid);

      // A pull request that is reopened at once finds its Namespace still terminating.
      await run(recipe('preview-close'), extended);
      expect(await push(extended)).to.contain('REVISION: 1');
      const { metadata } = JSON.parse(await asAdmin('get clusterrole pr-43 -o json'));
      expect(metadata.ownerReferences.map(({ uid }) => uid)).to.eql([
        (await findNamespace('pr-43')).metadata.uid,
      ]);
      expect([...jobs].sort()).to.eql([42, 43, 44, 45].map((pr) => `pr-${pr}-pre-install`));
    });

    it('install no preview into a Namespace that could not be armed', async () => {
      await asAdmin('create namespace pr-46');
      const env = { ...withHelm(helms[0]), PREVIEW: 'pr-46', PR_URL: 'https://git.example/46' };
      const options = { cwd: checkoutWithChart(statefulSet()), env, kubeconfig: ci };
      const { code, stderr } = await startCommand('sh', ['-c', recipe('preview-push')], options)
        .exited;
      expect(code, stderr).to.equal(1);
      expect(stderr).to.contain('--existing');
      expect(await asAdmin('get secrets,statefulsets -n pr-46 -o name')).to.equal('');
    });

    it('leave nothing after a mocha run that passes, nor after the ttl of one that is killed', async () => {
      const { mocha, namespaces } = startMocha({ hang: true });
      await until(() => namespaces().length === 2 || !mocha.running, PATIENTLY);
      expect(namespaces(), mocha.stdout + mocha.stderr).to.have.length(2);
      mocha.killGroup('SIGKILL');
      await mocha.exited;
      for (const name of namespaces()) expect(await isGoing(name), name).to.equal(false);
      await expectPassingRunToLeaveNothing();
      await Promise.all(namespaces().map(untilGone));
    });

    it('remove a Helm release whose install failed from a shared namespace', async () => {
      const cwd = checkoutWithChart(
        object('v1', 'ConfigMap', NAME),
        object('v1', 'ConfigMap', `${NAME}-hook`, {}, { 'helm.sh/hook': 'pre-install' }),
        object('v1', 'ConfigMap', 'Refused', {}, { 'helm.sh/hook': 'post-install' }),
      );
      const left = async () =>
        (await succeed(kubectl('get configmaps,leases,secrets -o name'))).match(/.*web-.*/g) ?? [];
      await Promise.all(
        helms.map(async (helm, index) => {
          const env = { ...withHelm(helm), RELEASE: `web-${index}` };
          const { code, stderr } = await startScript(recipe('shared-release'), { cwd, env }).exited;
          expect(code, stderr).to.equal(1);
        }),
      );
      // Each has two ConfigMaps, a record and a Lease.
      expect(await left()).to.have.length(8);
      for (const index of helms.keys()) await succeed(lease(`renew web-${index} --ttl 2s --force`));
      await until(async () => (await left()).length === 0, PATIENTLY);
    });

    it('remove a Helm release from a shared namespace, and leave what is shared or marked to keep', async () => {
      const jobs = runJobs();
      const keep = { 'helm.sh/resource-policy': 'keep' };
      const chart = [
        hookJob('pre-install'),
        hookJob('pre-delete'),
        statefulSet(),
        object('v1', 'PersistentVolumeClaim', NAME, { spec: CLAIM }, keep),
      ];
      const added = object('v1', 'ConfigMap', `${NAME}-added`);
      // It has the label of a release's objects, but is no part of it.
      await succeed(kubectl('create configmap shared'));
      await succeed(kubectl('label configmap shared app.kubernetes.io/instance=web-0'));
      const run = (script: string, index: number, cwd?: string) =>
        succeed(
          startScript(script, { cwd, env: { ...withHelm(helms[index]), RELEASE: `web-${index}` } })
            .exited,
        );
      const withEachHelm = (script: string, cwd?: string) =>
        Promise.all(helms.map((_, index) => run(script, index, cwd)));

      await withEachHelm(recipe('shared-release'), checkoutWithChart(...chart));
      await withEachHelm(recipe('shared-release'), checkoutWithChart(...chart, added));
      const kinds = 'configmaps,jobs,leases,pods,pvc,secrets,statefulsets';
      const everything = async () =>
        (await succeed(kubectl(`get ${kinds} -o name`))).trim().split('\n');
      expect(await everything()).to.include.members([
        'configmap/web-0-added',
        'secret/sh.helm.release.v1.web-1.v1',
      ]);

      // Three days pass.
      await withEachHelm('kubectl lease renew $RELEASE --ttl 2s --force');
      const staying = [
        'configmap/shared',
        'persistentvolumeclaim/web-0',
        'persistentvolumeclaim/web-1',
      ];
      await until(async () => (await everything()).length <= staying.length, PATIENTLY).catch(
        () => undefined,
      );
      expect(await everything()).to.eql(staying);
      expect([...jobs]).to.have.members(['web-0-pre-install', 'web-1-pre-install']);
      for (const output of await withEachHelm(
        recipe('shared-release'),
        checkoutWithChart(...chart),
      )) {
        expect(output).to.contain('REVISION: 1');
      }
    });
  });
});
