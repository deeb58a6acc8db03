// Teams on one cluster, set up and used as the docs say.

import { once } from 'node:events';
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { request } from 'node:https';
import { delimiter, dirname, join } from 'node:path';
import { text as readText } from 'node:stream/consumers';
import { KubeConfig } from '@kubernetes/client-node';
import { expect } from 'chai';
import { load, loadAll } from 'js-yaml';
import { HELM_VERSIONS } from '../../scripts/control-plane/releases.js';
import { findHelm } from '../../scripts/control-plane/tools.js';
import { resolveConnection } from '../../shared/kube/config/context.js';
import { Transport } from '../../shared/kube/http/transport.js';
import { Client } from '../../shared/store/client.js';
import { CHART, flagsOf, overlay } from '../integration/distribution/rendering.js';
import {
  admin,
  afterTest,
  environment,
  FaultProxy,
  helm,
  kubectl,
  lease,
  projectPath,
  recipe,
  sleep,
  startCommand,
  startLease,
  startScript,
  startServer,
  succeed,
  tempDirectory,
  until,
  useNamespace,
  useOwnPlane,
  writeFiles,
} from '../support/index.js';

const TEAMS = ['shop', 'blog'];
const RBAC = 'rbac.authorization.k8s.io';
const ENFORCE = 'pod-security.kubernetes.io/enforce';
const TEAM = 'kubectl-lease.io/team';
const POLICIES = 'validatingadmissionpolicies,validatingadmissionpolicybindings';

/** The docs show the team shop. */
const forTeam = (team: string, text: string) => text.replaceAll('shop', team);
const valuesOf = (teams: string[]) => ({
  teams: teams.flatMap((team) => load(forTeam(team, recipe('team-values'))).teams),
});
const memberOf = (team: string) => `system:serviceaccount:${team}-ci:ci`;

const ofKind = (client: Client, kind: string, namespace?: string) =>
  client.resource({ apiVersion: `${RBAC}/v1`, kind, plural: `${kind.toLowerCase()}s` }, namespace);

const bind = (client: Client, namespace: string, role = 'admin', labels = {}) =>
  ofKind(client, 'RoleBinding', namespace).save({
    metadata: { name: 'mine', labels },
    roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: role },
    subjects: [{ kind: 'ServiceAccount', name: 'default', namespace: 'shop-pr-1' }],
  });

const statusOf = (request: Promise<unknown>) =>
  request.then(
    () => 'allowed',
    (error) => error.status ?? error.message,
  );

/** Sends the head of a dry-run deletion. The function that it returns sends the body, and gives the answer. */
async function beginDeleting(kubeconfig: string, namespace: string) {
  const config = new KubeConfig();
  config.loadFromFile(kubeconfig);
  const body = JSON.stringify({ dryRun: ['All'] });
  const options = { method: 'DELETE', headers: { 'content-type': 'application/json' } };
  await config.applyToHTTPSOptions(options);
  const sending = request(
    `${config.getCurrentCluster().server}/api/v1/namespaces/${namespace}`,
    options,
  );
  sending.setHeader('content-length', body.length).setHeader('expect', '100-continue');
  const answer = once(sending, 'response');
  sending.flushHeaders();
  // The API server asks for the body once it has authorized the request.
  await once(sending, 'continue');
  return async () => {
    sending.end(body);
    return readText((await answer)[0]);
  };
}

const named = (kind: string, rest: object, apiVersion = `${RBAC}/v1`) => ({
  apiVersion,
  kind,
  metadata: { name: 'web' },
  ...rest,
});
const selector = { matchLabels: { app: 'web' } };
const template = {
  metadata: { labels: selector.matchLabels },
  spec: { containers: [{ name: 'main', image: 'none' }] },
};
const CHART_FILES = {
  'chart/Chart.yaml': { apiVersion: 'v2', name: 'web', version: '1.0.0' },
  'chart/templates/a.yaml': named(
    'Deployment',
    { spec: { replicas: 0, selector, template } },
    'apps/v1',
  ),
  'chart/templates/b.yaml': named('Role', {
    rules: [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }],
  }),
  'chart/templates/c.yaml': named('RoleBinding', {
    roleRef: { apiGroup: RBAC, kind: 'Role', name: 'web' },
    subjects: [{ kind: 'ServiceAccount', name: 'default' }],
  }),
};
const UPGRADE_AND_WAIT = 'helm upgrade $PREVIEW ./chart -n $PREVIEW --wait --timeout 1m';

describe('teams', function () {
  this.timeout(240_000);
  const own = useOwnPlane();
  useNamespace({ user: 'admin' });
  const members: Record<string, string> = {};

  const asAdmin = (line: string) => own.plane.kubectl(line.split(' '));

  /** Its writes are dry runs. */
  function clientOf(kubeconfig: string) {
    const transport = new Transport(resolveConnection({ kubeconfig }, {}));
    afterTest(() => transport.close());
    return new Client(transport, true);
  }

  beforeEach('make the accounts, once', async () => {
    if (members.shop) return;
    await asAdmin('create namespace platform');
    for (const team of TEAMS) {
      await succeed(startScript(forTeam(team, recipe('team-account'))).exited);
      members[team] = await own.plane.serviceAccountKubeconfig(`${team}-ci`, 'ci');
    }
  });

  it('are refused by the chart if their prefixes overlap, or their text is not what it should be', async () => {
    const [shop] = valuesOf(['shop']).teams;
    const render = (values: object) => {
      const directory = writeFiles(tempDirectory(), { 'values.yaml': values });
      return helm(`template corp ${CHART} -f ${directory}/values.yaml`);
    };
    const rows: [object, string][] = [
      [{ teams: [shop, { ...shop, prefix: 'shop-eu-' }] }, 'shop- and shop-eu- overlap'],
      [{ teams: [shop, shop] }, 'shop- and shop- overlap'],
      [{ teams: [{ ...shop, prefix: 'kube-' }] }, "the cluster's own"],
      [{ teams: [{ ...shop, prefix: 'shop' }] }, 'prefix'],
      [{ teams: [{ ...shop, members: [{ kind: 'ServiceAccount', name: 'ci' }] }] }, 'namespace'],
      [{ teams: [shop], previewKeys: ['a"] + ["b'] }, 'previewKeys'],
      [{ teams: [shop], namespaces: ['a'] }, 'set only one'],
    ];
    for (const [values, error] of rows) expect((await render(values)).stderr).to.contain(error);
    const odd = [{ kind: 'User', name: `o'neil" || true\n- {{ x }}` }];
    const objects = loadAll(await succeed(render({ teams: [{ ...shop, members: odd }] })));
    const binding = objects.find((one) => one?.metadata.name === 'kubectl-lease-team-shop-rights');
    expect(binding.subjects).to.eql(odd);
  });

  it('get no aggregated role from the chart, since one that outlives an uninstall bars a reinstall', async () => {
    const directory = writeFiles(tempDirectory(), { 'values.yaml': valuesOf(TEAMS) });
    const text = await succeed(helm(`template corp ${CHART} -f ${directory}/values.yaml`));
    expect(text).to.contain('corp-kubectl-lease-read-teams').and.not.contain('aggregationRule');
  });

  it("come with the server in the guide's overlay", async () => {
    const cwd = writeFiles(overlay({}), { 'overlay/kustomization.yaml': recipe('team-overlay') });
    const objects = loadAll(await succeed(kubectl('kustomize overlay', { cwd })));
    const find = (kind: string, name: string) =>
      objects.find((one) => one.kind === kind && one.metadata.name === name);
    expect(find('ValidatingAdmissionPolicy', 'kubectl-lease-teams')).to.be.an('object');
    expect(find('ClusterRoleBinding', 'kubectl-lease-read-teams').subjects).to.eql([
      { kind: 'ServiceAccount', name: 'kubectl-lease', namespace: 'kubectl-lease' },
    ]);
  });

  describe('have no rights while their policy is absent', () => {
    /** Each has a copy of the manifests, and names that are not the usual ones. */
    const installers = {
      'the chart': () => {
        const cwd = overlay({});
        const run = (line: string) => helm(`${line} -n platform`, { cwd });
        const apply = (teams: string[]) => {
          writeFiles(cwd, { 'teams.yaml': valuesOf(teams) });
          return run('upgrade --install corp manifests/chart -f teams.yaml');
        };
        return {
          cwd,
          mishaps: ['delete validatingadmissionpolicy corp-kubectl-lease-teams'],
          install: () => apply(TEAMS),
          enable: () => lease('enable-teams'),
          removeBlog: () => apply(['shop']),
          uninstall: () => run('uninstall corp --ignore-not-found'),
        };
      },
      kustomize: () => {
        const cwd = overlay({});
        const file = readFileSync(projectPath('manifests/components/teams/team.yaml'), 'utf8');
        writeFiles(cwd, {
          'overlay/kustomization.yaml': {
            resources: ['../manifests/base'],
            components: ['../manifests/components/teams'],
            namespace: 'platform',
            namePrefix: 'corp-',
          },
          ...Object.fromEntries(TEAMS.map((team) => [`teams/${team}.yaml`, forTeam(team, file)])),
        });
        return {
          cwd,
          install: () =>
            startScript('kubectl apply -f teams; kubectl apply -k overlay', { cwd }).exited,
          // The second is an uninstall that forgets the teams' own files.
          mishaps: [
            'delete validatingadmissionpolicybinding corp-kubectl-lease-teams',
            'delete -k overlay',
          ],
          enable: () => startScript(recipe('team-kustomize'), { cwd }).exited,
          removeBlog: () => kubectl('delete -f teams/blog.yaml', { cwd }),
          uninstall: () =>
            startScript(
              'kubectl delete -f teams --ignore-not-found; kubectl delete -k overlay --ignore-not-found',
              { cwd },
            ).exited,
        };
      },
    };

    const hasRights = (team: string) =>
      own.plane.allows(memberOf(team), { verb: 'create', group: RBAC, resource: 'rolebindings' });
    const isAdminIn = (team: string, namespace: string) =>
      own.plane.allows(memberOf(team), { verb: 'get', resource: 'secrets', namespace });

    /** The roles have gone, and the API server has stopped applying the policy. */
    async function untilUninstalled() {
      // Kubernetes can bring back a role that it was emptying as it went, with only its name.
      const isLive = ({ metadata, rules, aggregationRule }) =>
        metadata.name.startsWith('kubectl-lease-teams') && (rules?.length || aggregationRule);
      await until(async () => !(await ofKind(admin(), 'ClusterRole').list({})).items.some(isLive));
      const probe = 'create namespace kubectl-lease-teams-probe --dry-run=server';
      await until(async () => (await statusOf(asAdmin(probe))) === 'allowed');
    }

    /** A member asks again and again for what only the policy refuses. Returns each answer that it got. */
    function keepAsking(deeds = [(client: Client) => bind(client, 'kube-system')], pauseMs = 20) {
      const client = clientOf(members.shop);
      const answers = new Set();
      let isOver = false;
      const asking = Promise.all(
        deeds.map(async (deed) => {
          while (!isOver) {
            answers.add(await statusOf(deed(client)));
            await sleep(pauseMs);
          }
        }),
      );
      const stop = async () => {
        isOver = true;
        await asking;
        return [...answers];
      };
      afterTest(stop);
      return stop;
    }

    for (const [index, [name, prepare]] of Object.entries(installers).entries()) {
      it(`with ${name}`, async () => {
        const { cwd, mishaps, install, enable, removeBlog, uninstall } = prepare();
        afterTest(uninstall);
        const create = (team: string) =>
          lease(`create namespace/${team}-closed-${index} --ttl 1h`, { kubeconfig: members[team] });
        const stopAsking = keepAsking();

        const path = join(cwd, 'manifests/chart/teams/fence.yaml');
        const fence = readFileSync(path, 'utf8');
        writeFileSync(path, fence.replace('request.resource.resource', 'no such CEL'));
        expect((await install()).stderr).to.contain('Syntax error');
        expect((await lease('enable-teams')).stderr).to.contain('does not exist');
        expect((await create('shop')).stderr).to.contain('kubectl lease enable-teams');
        expect(await hasRights('shop')).to.equal(false);

        writeFileSync(path, fence);
        await succeed(install());
        expect(await hasRights('shop')).to.equal(false);
        expect(await succeed(enable())).to.contain('Teams are enabled: blog-, shop-');
        await Promise.all(TEAMS.map((team) => succeed(create(team))));
        expect(await isAdminIn('blog', `blog-closed-${index}`)).to.equal(true);
        const record = {
          verb: 'get',
          group: RBAC,
          resource: 'clusterrolebindings',
          name: 'kubectl-lease-team-blog',
        };
        await until(() =>
          own.plane.allows('system:serviceaccount:platform:corp-kubectl-lease', record),
        );

        const finishDeleting = await beginDeleting(members.blog, 'platform');
        await succeed(removeBlog());
        await until(async () => !(await hasRights('blog')));
        expect(await finishDeleting()).to.contain('while the request was on its way');
        await until(async () => !(await isAdminIn('blog', `blog-closed-${index}`)));
        await succeed(create('shop'));
        expect(await stopAsking()).to.eql([403]);

        for (const line of mishaps) {
          await succeed(kubectl(line, { cwd }));
          await until(async () => !(await hasRights('shop')), { timeoutMs: 60_000 });
          await succeed(install());
          await succeed(lease('enable-teams'));
          await until(() => hasRights('shop'));
        }

        const stopAskingAgain = keepAsking();
        const finishAfterUninstall = await beginDeleting(members.shop, 'platform');
        await succeed(uninstall());
        await until(async () => !(await hasRights('shop')));
        expect(await stopAskingAgain()).to.eql([403]);
        await untilUninstalled();
        expect(await finishAfterUninstall()).to.contain('while the request was on its way');
        await succeed(startScript(recipe('team-uninstall')).exited);
        expect(await asAdmin(`get ${POLICIES}`)).not.to.contain('kubectl-lease');
      });
    }

    it('nor as they are removed, between the checks of Kubernetes and of the policy', async () => {
      const { install, enable, uninstall } = installers['the chart']();
      afterTest(() => uninstall().then(untilUninstalled));
      await succeed(install());
      await succeed(enable());
      await succeed(lease('create namespace/shop-last --ttl 1h', { kubeconfig: members.shop }));
      const bindings = ofKind(admin(), 'ClusterRoleBinding');
      const { metadata, ...rights } = await bindings.get('kubectl-lease-team-shop-rights');
      const { name } = metadata;

      // Kubernetes validates the labels between the two checks, so a request spends its time there.
      const labels = Object.fromEntries(Array.from({ length: 2000 }, (_, i) => [`a${i}`, 'b']));
      const rules = [{ apiGroups: [''], resources: ['namespaces'], verbs: ['patch'] }];
      const deeds = {
        'bind elsewhere': (client: Client) => bind(client, 'kube-system', 'admin', labels),
        'pass on its rights': (client: Client) =>
          bind(client, 'shop-last', 'kubectl-lease-teams', labels),
        'write them in a Role': (client: Client) =>
          ofKind(client, 'Role', 'shop-last').save({ metadata: { name: 'x', labels }, rules }),
      };
      const answers = {};
      for (const [what, deed] of Object.entries(deeds)) {
        answers[what] = new Set();
        for (let round = 0; round < 3; round++) {
          const stopAsking = keepAsking(Array(4).fill(deed), 0);
          await sleep(200);
          await bindings.delete({ metadata: { name } });
          await until(async () => !(await hasRights('shop')));
          for (const answer of await stopAsking()) answers[what].add(answer);
          await bindings.save({ ...rights, metadata: { name } });
          await until(() => hasRights('shop'));
        }
      }
      await bindings.mergePatch(name, {
        metadata: { labels: metadata.labels, annotations: metadata.annotations },
      });
      for (const what of Object.keys(deeds)) expect([...answers[what]], what).to.eql([403]);
    });

    it('and get them though Kubernetes changes their roles while enable-teams writes those', async () => {
      const { install, uninstall } = installers['the chart']();
      afterTest(() => uninstall().then(untilUninstalled));
      await succeed(install());
      const proxy = await FaultProxy.start(own.plane);
      afterTest(() => proxy.close());
      const isRole = ({ write, path }) => write && path.includes('/clusterroles');
      const conflicts = proxy.answer(isRole, 409).times(2);
      const kubeconfig = proxy.writeKubeconfig({ user: 'admin' });
      await succeed(lease('enable-teams', { kubeconfig }));
      expect(conflicts.caught).to.have.length(2);
      await until(() => hasRights('shop'));
    });

    it('nor in a preview that exists, once they have left the team', async () => {
      const { cwd, enable, uninstall } = installers.kustomize();
      afterTest(() => uninstall().then(untilUninstalled));
      await succeed(enable());

      // As an API server answers whose policies have yet to learn of the new Namespace.
      const proxy = await FaultProxy.start(own.plane);
      afterTest(() => proxy.close());
      const details = { kind: 'namespaces', name: 'shop-left' };
      const body = { kind: 'Status', code: 404, reason: 'NotFound', details };
      const isBinding = ({ method, path }) => method === 'POST' && path.endsWith('/rolebindings');
      const unknown = proxy.answer(isBinding, 404, { body }).times(8);
      const token = await own.plane.serviceAccountToken('shop-ci', 'ci');
      const kubeconfig = proxy.writeKubeconfig({ token });
      await succeed(lease('create namespace/shop-left --ttl 1h', { kubeconfig }));
      expect(unknown.caught).to.have.length(8);
      // Only the bindings were sent again, and not the whole arming.
      const reads = proxy.requests.filter(({ path }) => path.endsWith('/kubectl-lease-team-shop'));
      expect(reads).to.have.length(1);
      expect(await isAdminIn('shop', 'shop-left')).to.equal(true);

      const path = join(cwd, 'teams/shop.yaml');
      writeFileSync(path, readFileSync(path, 'utf8').replaceAll('name: ci,', 'name: next,'));
      await succeed(enable());
      await until(async () => !(await isAdminIn('shop', 'shop-left')));
      const reading = { verb: 'get', resource: 'secrets', namespace: 'shop-left' };
      await until(() => own.plane.allows('system:serviceaccount:shop-ci:next', reading));
    });
  });

  // This comes last, since it leaves its install behind.
  describe('under a running server', () => {
    it('each take previews and test runs from start to end, and reach nothing else', async () => {
      await asAdmin('create namespace shop-prod');
      await succeed(helm(`install kubectl-lease ${CHART} -n kubectl-lease --create-namespace`));
      const values = { ...valuesOf(TEAMS), previewKeys: ['example.com/cost-centre'] };
      const home = writeFiles(overlay({}), { 'teams.yaml': values });
      const helms = await Promise.all(
        HELM_VERSIONS.map(async (version) => dirname((await findHelm({ version })).helm)),
      );
      const withHelm = (index: number) => [helms[index], environment().PATH].join(delimiter);
      const PATH = [dirname((await findHelm()).helm), environment().PATH].join(delimiter);
      await succeed(startScript(recipe('team-helm'), { cwd: home, env: { PATH } }).exited);
      const manifest = await succeed(helm('get manifest kubectl-lease -n kubectl-lease'));
      const { daemon, metricsUrl } = await startServer(own.plane, {
        flags: [...flagsOf(loadAll(manifest).filter(Boolean)), '--min-warning-ttl=5s'],
      });
      afterTest(() => daemon.stop());

      await Promise.all([
        ...TEAMS.map((team, index) => usePreviews(team, withHelm(index))),
        expectLossToBeNoticed(),
        expectDeveloperToFollow(metricsUrl),
      ]);
      await expectDeveloperToSee();
      await expectNoReach();
      await expectOnlyHarmlessChanges();
      await expectOthersToWriteRoles();
      expect(await succeed(startScript(recipe('team-try')).exited)).to.contain('shop-try created');
      const stray = await startScript(recipe('team-try').replace('shop-try', 'blog-try')).exited;
      expect(stray.code, stray.stderr).to.equal(1);

      const file = readFileSync(projectPath('manifests/components/teams/team.yaml'), 'utf8');
      await own.plane.kubectl(['apply', '-f', '-'], file.replace(/shop(?!-ci)/g, 'shop-eu'));
      expect((await lease('enable-teams')).stderr).to.contain('shop- and shop-eu- overlap');
    });

    it("leave a chart with a ClusterRole to an account in no team, which has the docs' role for it", async () => {
      await own.plane.kubectl(['apply', '-f', '-'], recipe('cluster-chart-role'));
      for (const role of ['admin', 'cluster-charts'])
        await asAdmin(`create clusterrolebinding alice-${role} --clusterrole ${role} --user alice`);
      await until(() => own.plane.allows('alice', { verb: 'create', resource: 'namespaces' }));
      const rules = [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }];
      const cwd = writeFiles(tempDirectory(), {
        ...CHART_FILES,
        'chart/templates/d.yaml': named('ClusterRole', { rules }),
      });
      const { helm: program } = await findHelm({ version: HELM_VERSIONS.at(-1) });
      const PATH = [dirname(program), environment().PATH].join(delimiter);
      const env = { PATH, PREVIEW: 'operator-1', PR_URL: 'https://git.example/1' };
      const kubeconfig = own.plane.writeKubeconfig({ user: 'alice' });
      for (const script of [recipe('preview-push'), UPGRADE_AND_WAIT])
        await succeed(startScript(script, { cwd, env, kubeconfig }).exited);
      const { metadata } = await ofKind(admin(), 'ClusterRole').get('web');
      expect(metadata.ownerReferences.map(({ name }) => name)).to.eql(['operator-1']);
    });
  });

  async function isGoing(name: string) {
    const found = await admin().namespaces().find(name);
    return !found || found.metadata.deletionTimestamp !== undefined;
  }

  async function usePreviews(team: string, PATH: string) {
    const cwd = writeFiles(tempDirectory(), {
      ...CHART_FILES,
      'e2e.sh': '#!/bin/sh\nkubectl create configmap x -n "$KUBECTL_LEASE_NAMESPACE"\n',
      'package.json': {},
      'test/hooks.mjs': forTeam(team, recipe('mocha-hooks')),
      'test/a.spec.mjs': `import { execSync } from 'node:child_process';
        it('works', () => void execSync('kubectl create configmap x -n $TEST_NAMESPACE')).timeout(0);`,
    });
    mkdirSync(join(cwd, 'node_modules'));
    symlinkSync(projectPath(), join(cwd, 'node_modules/kubectl-lease'));
    const kubeconfig = members[team];
    const start = (script: string, pr = 0) => {
      const env = {
        PATH,
        PREVIEW: `${team}-pr-${pr}`,
        PR_URL: `https://git.example/${pr}`,
        CI_JOB_ID: '7',
      };
      return startScript(forTeam(team, script), { cwd, env, kubeconfig }).exited;
    };
    const run = async (script: string, pr = 0) => {
      const { code, stdout, stderr } = await start(script, pr);
      expect(code, stderr).to.equal(0);
      expect(stderr).not.to.match(/forbidden|cannot see|unknown|only --rm|no Event/i);
      return stdout;
    };
    const [extended, kept, forgotten] = [1, 2, 3];

    await run(recipe('preview-push'), extended);
    await run(UPGRADE_AND_WAIT, extended);
    await run(recipe('preview-extend'), extended);
    await run('kubectl lease create namespace/$PREVIEW --ttl 3d --label app=shop', kept);
    await run(recipe('preview-keep'), kept);
    await run('kubectl lease create namespace/$PREVIEW --ttl 5s --reason $PR_URL', forgotten);
    const list = await run(recipe('preview-list'));
    expect(list)
      .to.match(/-pr-1 .*\b1[34]d/)
      .and.match(/-pr-2 +none +- +it is kept/);
    expect(new Set(list.match(/(?<=namespace\/)\w+/g))).to.eql(new Set([team]));
    await run(recipe('preview-close'), kept);
    expect(await isGoing(`${team}-pr-2`)).to.equal(true);

    expect(await run(recipe('heartbeat-around-tests'))).to.contain('configmap/x created');
    const mocha = `${projectPath('node_modules/mocha/bin/mocha.js')} --require test/hooks.mjs test/a.spec.mjs`;
    await succeed(startCommand(process.execPath, mocha, { cwd, kubeconfig }).exited);

    const events = () => asAdmin(`get events -n ${team}-ci`);
    await until(async () => /Reaped/.test(await events()), { timeoutMs: 60_000 });
    expect(await events())
      .to.match(new RegExp(`Deleted +namespace/${team}-e2e-7 `))
      .and.match(new RegExp(`Deleted +namespace/${team}-test-`));
    await until(
      async () => !(await admin().leases(`${team}-pr-3`).find('kubectl-lease-namespace')),
    );
    expect((await start(recipe('team-why-gone'), forgotten)).stdout).to.match(
      /Reaped .*not renewed for 5s; its reason was: https:\/\/git.example\/3/,
    );
  }

  /** A member's rights go with its preview, so it is then refused, where others find no Lease. */
  async function expectLossToBeNoticed() {
    const options = { kubeconfig: members.shop };
    const line = [
      'heartbeat',
      'namespace/shop-lost',
      '--rm',
      '--',
      'sh',
      '-c',
      'echo ready; exec sleep 200',
    ];
    const heartbeat = startLease(line, options);
    await heartbeat.waitFor('ready');
    await asAdmin('delete rolebindings --all -n shop-lost');
    await asAdmin('delete namespace shop-lost --wait=false');
    for (const { code, stderr } of [
      await heartbeat.exited,
      await lease('renew namespace/shop-lost', options),
    ]) {
      expect(code, stderr).to.equal(76);
      expect(stderr.trim()).to.match(/namespace shop-lost is gone.*$/);
    }
  }

  /** When does my preview go, is it about to, why did it go, and which pull request was it? */
  async function expectDeveloperToFollow(metricsUrl: string) {
    const PATIENTLY = { timeoutMs: 120_000, intervalMs: 500 };
    const url = 'https://git.example/9';
    const preview = 'namespace/shop-pr-9';
    const asMember = (line: string) => succeed(lease(line, { kubeconfig: members.shop }));
    async function ask(line = `describe ${preview}`) {
      const { stdout, stderr } = await lease(`${line} -n shop-ci --as dana --as-group shop-devs`);
      return stdout + stderr;
    }
    const hasEvent = (namespace: string, reason: string) => async () => {
      const fieldSelector = `reason=${reason}`;
      const { items } = await admin().events(namespace).list({ fieldSelector });
      return items.some(({ message }) => message.includes('shop-pr-9'));
    };

    await asMember(`create ${preview} --ttl 3d --reason ${url}`);
    expect(await ask())
      .to.match(/^namespace shop-pr-9 will be deleted in (3d|2d23h\d+m) unless renewed/)
      .and.contain(url)
      .and.not.contain('ReapSoon');

    // The pause and the finalizer each hold a stage for as long as the developer takes to look.
    const maps = admin().resource(
      { apiVersion: 'v1', kind: 'ConfigMap', plural: 'configmaps' },
      'shop-pr-9',
    );
    await maps.save({ metadata: { name: 'x', finalizers: ['example.com/slow'] } });
    await asMember('reaper pause --for 1h -n shop-pr-9');
    await asMember(`renew ${preview} --ttl 10s --force`);
    await until(hasEvent('shop-pr-9', 'ReapSoon'), PATIENTLY);
    expect(await ask()).to.match(
      /ReapSoon .* Namespace shop-pr-9, with all that is in it, is due to be deleted at 20/,
    );
    expect(await (await fetch(`${metricsUrl}/metrics`)).text()).to.contain(
      'kubectl_lease_expiry_timestamp_seconds{namespace="shop-pr-9",kind="Namespace",name="shop-pr-9"} ',
    );

    await asMember('reaper resume -n shop-pr-9');
    await until(
      async () =>
        JSON.stringify(await admin().wholeNamespaces().get('shop-pr-9')).includes(
          'example.com/slow',
        ),
      PATIENTLY,
    );
    for (const answer of await Promise.all([ask(), ask('reaper status -A')]))
      expect(answer).to.match(/shop-pr-9 .*is terminating: .*the finalizer example.com\/slow/);
    await maps.mergePatch('x', { metadata: { finalizers: null } });
    await until(hasEvent('shop-ci', 'Reaped'), PATIENTLY);
    expect(await ask()).to.match(
      new RegExp(`Reaped .*not renewed for 10s; its reason was: ${url}`),
    );
  }

  async function expectDeveloperToSee() {
    const developer = '--as dana --as-group shop-devs';
    await succeed(kubectl(`create configmap x -n shop-pr-1 ${developer}`));
    for (const line of ['list -A', 'reaper status -A'])
      expect(await succeed(lease(`${line} ${developer}`)))
        .to.contain('shop-pr-1')
        .and.not.contain('blog');
    const gone = await lease(`describe namespace/shop-pr-3 -n shop-ci ${developer}`);
    expect(gone.stdout).to.contain('https://git.example/3');
    for (const line of [
      'delete namespace shop-pr-1',
      'get pods -n blog-pr-1',
      'get events -n blog-ci',
    ])
      expect((await kubectl(`${line} ${developer}`)).stderr, line).to.contain('Forbidden');
    expect((await lease('list -A --as nobody')).stderr).to.contain('forbidden');
  }

  async function expectNoReach() {
    // The most that a member can give to an account in its preview.
    for (const role of ['admin', 'kubectl-lease-delete-namespace']) {
      const line = `create rolebinding all-${role} -n shop-pr-1 --clusterrole ${role} --serviceaccount shop-pr-1:default`;
      await succeed(kubectl(line, { kubeconfig: members.shop }));
    }
    const accounts = {
      member: members.shop,
      inside: await own.plane.serviceAccountKubeconfig('shop-pr-1', 'default'),
    };
    const label = (labels: object) => (client: Client, name: string) =>
      client.namespaces().patch(name, { metadata: { labels } });
    const deeds = {
      read: (client: Client, name: string) => client.secrets(name).list({}),
      bind,
      relabel: label({ app: 'shop' }),
      claim: label({ [TEAM]: 'shop', [ENFORCE]: 'baseline' }),
      arm: label({ 'kubectl-lease.io/armed': 'pending' }),
      'write a Lease': (client: Client, name: string) =>
        client.leases(name).save({ metadata: { name: 'x' } }),
      delete: (client: Client, name: string) => client.namespaces().delete({ metadata: { name } }),
    };
    for (const [who, kubeconfig] of Object.entries(accounts)) {
      const client = clientOf(kubeconfig);
      for (const deed of ['read', 'bind', 'write a Lease', 'delete'])
        expect(await statusOf(deeds[deed](client, 'shop-pr-1')), `${who}: ${deed}`).to.equal(
          'allowed',
        );
      for (const name of [
        'blog-pr-1',
        'blog-ci',
        'kube-system',
        'kubectl-lease',
        'shop-prod',
        'shop-ci',
      ])
        for (const [deed, attempt] of Object.entries(deeds))
          expect(await statusOf(attempt(client, name)), `${who}: ${deed}: ${name}`).to.equal(403);
    }
    expect(await statusOf(deeds.relabel(clientOf(accounts.inside), 'shop-pr-1'))).to.equal(403);
    for (const [name, why] of [
      ['shop-prod', 'it exists, and is no preview of your team'],
      ['blog-pr-9', 'previews begin with shop-'],
    ]) {
      const line = `create namespace/${name} --ttl 1h --force`;
      expect((await lease(line, { kubeconfig: members.shop })).stderr).to.contain(why);
    }
  }

  /** The policy that asks RBAC again sees everybody who is in no team. */
  async function expectOthersToWriteRoles() {
    await asAdmin('create clusterrole pod-reader --verb get --resource pods');
    await asAdmin('create clusterrole labeller --verb patch --resource namespaces');
    await asAdmin('create clusterrole binder --verb bind,escalate --resource clusterroles,roles');
    await asAdmin('create clusterrolebinding operator --clusterrole admin --user operator');
    const grants = { local: ['admin'], trusted: ['admin', 'binder'], owner: ['admin', 'labeller'] };
    for (const namespace of ['shop-prod', 'shop-pr-1'])
      for (const [user, roles] of Object.entries(grants))
        for (const role of roles)
          await asAdmin(
            `create rolebinding ${user}-${role} -n ${namespace} --clusterrole ${role} --user ${user}`,
          );
    const last = { verb: 'patch', resource: 'namespaces', namespace: 'shop-pr-1' };
    await until(() => own.plane.allows('owner', last));

    const binding = 'create rolebinding x --user x --clusterrole';
    const role = 'create role x --verb patch --resource';
    const rows = [
      ['local', 'shop-prod', `${binding} pod-reader`, 'created'],
      ['local', 'shop-pr-1', `${binding} view`, 'created'],
      ['local', 'shop-pr-1', `${binding} pod-reader`, 'in a preview you may bind its own Roles'],
      ['local', 'shop-pr-1', `${role} pods`, 'created'],
      ['operator', 'shop-pr-1', `${binding} pod-reader`, 'created'],
      ['trusted', 'shop-pr-1', `${binding} labeller`, 'created'],
      ['trusted', 'shop-pr-1', `${role} namespaces`, 'created'],
      ['owner', 'shop-prod', `${role} namespaces`, 'created'],
    ];
    for (const [user, namespace, line, answer] of rows) {
      const whole = `${line} -n ${namespace} --as ${user} --dry-run=server`;
      const { stdout, stderr } = await kubectl(whole);
      expect(stdout + stderr, whole).to.contain(answer);
    }
  }

  async function expectOnlyHarmlessChanges() {
    const client = clientOf(members.shop);
    const base = { [TEAM]: 'shop', [ENFORCE]: 'baseline' };
    const rows: [object, 'allowed' | 403][] = [
      [
        { labels: { app: 'x', pr: '7', 'shop/tier': 'web', 'example.com/cost-centre': '1' } },
        'allowed',
      ],
      [{ labels: { [ENFORCE]: 'restricted' } }, 'allowed'],
      [{ annotations: { note: 'x', 'meta.helm.sh/release-name': 'x' } }, 'allowed'],
      [{ labels: { [ENFORCE]: 'privileged' } }, 403],
      [{ labels: { [ENFORCE]: null } }, 403],
      [{ labels: { [`${ENFORCE}-version`]: 'v1.0' } }, 403],
      [{ labels: { [TEAM]: 'blog' } }, 403],
      [{ labels: { [TEAM]: null } }, 403],
      [{ labels: { name: 'monitoring' } }, 403],
      [{ labels: { 'istio-injection': 'disabled' } }, 403],
      [{ annotations: { 'scheduler.alpha.kubernetes.io/node-selector': 'a=b' } }, 403],
    ];
    for (const [metadata, expected] of rows) {
      const labels = Object.entries({ ...base, ...metadata.labels }).filter(([, value]) => value);
      const made = { ...metadata, name: 'shop-new', labels: Object.fromEntries(labels) };
      const answers = [
        await statusOf(client.namespaces().save({ metadata: made })),
        await statusOf(client.namespaces().patch('shop-pr-1', { metadata })),
      ];
      expect(answers, JSON.stringify(metadata)).to.eql([expected, expected]);
    }

    // Nor can a member hand its cluster-wide rights to an account that the policy does not confine.
    const rules = [{ apiGroups: [''], resources: ['namespaces'], verbs: ['patch'] }];
    await asAdmin('create clusterrole extra --verb create --resource clusterroles');
    await asAdmin(
      'create clusterrolebinding extra --clusterrole extra --serviceaccount shop-ci:ci',
    );
    await until(() =>
      own.plane.allows(memberOf('shop'), { verb: 'create', group: RBAC, resource: 'clusterroles' }),
    );
    for (const attempt of [
      () => ofKind(client, 'Role', 'shop-pr-1').save({ metadata: { name: 'x' }, rules }),
      () => ofKind(client, 'ClusterRole').save({ metadata: { name: 'x' }, rules }),
      () => bind(client, 'shop-pr-1', 'kubectl-lease-teams'),
    ])
      expect(await attempt().catch(({ message }) => message)).to.contain(
        'ValidatingAdmissionPolicy',
      );
    const privileged = await kubectl(
      'run x --image none -n shop-pr-1 --overrides {"spec":{"hostPID":true}}',
      {
        kubeconfig: members.shop,
      },
    );
    expect(privileged.stderr).to.contain('violates PodSecurity "baseline');

    // Someone else who may make Namespaces still can, but cannot aim the server's Events at a team.
    await asAdmin('create clusterrole maker --verb create --resource namespaces');
    await asAdmin('create clusterrolebinding maker --clusterrole maker --user bob');
    await until(() => own.plane.allows('bob', { verb: 'create', resource: 'namespaces' }));
    const bob = clientOf(own.plane.writeKubeconfig({ user: 'bob' })).namespaces();
    expect(await statusOf(bob.save({ metadata: { name: 'shop-bob' } }))).to.equal('allowed');
    expect(await statusOf(bob.save({ metadata: { name: 'shop-bob', labels: base } }))).to.equal(
      403,
    );
  }
});
