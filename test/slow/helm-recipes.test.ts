// The recipes for deploying with Helm, word for word, with each major version of Helm.

import { readFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { expect } from 'chai';
import { load } from 'js-yaml';
import { HELM_VERSIONS } from '../../scripts/control-plane/releases.js';
import { findHelm } from '../../scripts/control-plane/tools.js';
import { recentHoldersOf } from '../../shared/lock/rules/history.js';
import {
  admin,
  cluster,
  createSandbox,
  environment,
  killTree,
  lease,
  leases,
  recipe,
  sandbox,
  startProxy,
  startScript,
  succeed,
  tempDirectory,
  until,
  useNamespace,
  writeFiles,
  type Background,
} from '../support/index.js';

const CLAIM = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };

/** The API server refuses its name, so it fails whenever it runs. */
function failingHook(hook: string) {
  const metadata = { name: 'Fails', annotations: { 'helm.sh/hook': hook } };
  return { apiVersion: 'v1', kind: 'ConfigMap', metadata };
}

/** A project that deploys the release `web` into a namespace, as alice. */
class Project {
  #jobs = 0;
  job = recipe('helm-job');
  release = 'web';
  namespace: string;
  user: 'alice' | 'admin' = 'alice';
  env = {};

  constructor(
    private readonly helm: string,
    place = sandbox(),
  ) {
    this.namespace = place.namespace;
  }

  /** From now on it pushes a preview. environments.test.ts tries the rights that this needs. */
  asPreview() {
    this.job = recipe('preview-push');
    this.release = this.namespace = `pr-${this.namespace}`;
    this.user = 'admin';
    this.env = { PREVIEW: this.namespace, PR_URL: 'https://git.example' };
  }

  /**
   * Each version of the chart changes one ConfigMap, drops another, and adds a third. It cannot be
   * rolled back or uninstalled, unless its hooks are skipped.
   */
  checkout(version: number, more?: object) {
    const configMap = (name: string) =>
      `apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: ${name}\ndata:\n  version: '${version}'\n`;
    return writeFiles(tempDirectory(), {
      'deploy.sh': recipe('helm-deploy'),
      'chart/Chart.yaml': { apiVersion: 'v2', name: 'web', version: `${version}.0.0` },
      'chart/templates/a.yaml': configMap('web'),
      'chart/templates/b.yaml': configMap(`only-${version}`),
      'chart/templates/c.yaml': failingHook('pre-rollback,pre-delete'),
      ...(more && { 'chart/templates/d.yaml': more }),
    });
  }

  #kubeconfig(server?: string) {
    return cluster().writeKubeconfig({ user: this.user, namespace: this.namespace, server });
  }

  start(script: string, { kubeconfig = this.#kubeconfig(), cwd = undefined, env = {} } = {}) {
    const PATH = [dirname(this.helm), environment().PATH].join(delimiter);
    return startScript(script, {
      kubeconfig,
      cwd,
      env: { PATH, CI_JOB_ID: `${++this.#jobs}`, ...this.env, ...env },
    });
  }

  deploy(version: number, kubeconfig?: string, more?: object) {
    return this.start(this.job, { cwd: this.checkout(version, more), kubeconfig });
  }

  /** A way to the cluster on which Helm gets stuck after it has changed one of `plural`. */
  async trap(plural = 'configmaps') {
    const proxy = await startProxy();
    const rule = proxy.holdReply(({ write, path }) => write && path.includes(`/${plural}`));
    return {
      kubeconfig: this.#kubeconfig(proxy.url),
      release: () => rule.release(),
      async untilCaught(job: Background) {
        await until(() => rule.caught.length > 0 || !job.running, { timeoutMs: 90_000 });
        expect(job.running, job.stdout + job.stderr).to.equal(true);
      },
    };
  }

  async status() {
    const json = await succeed(this.start(`helm status ${this.release} -o json`).exited);
    return JSON.parse(json).info.status;
  }

  /** Starts a job, and ends its whole process tree as the death of its machine would. */
  async #die(status: string, plural: string, start: (kubeconfig: string) => Background) {
    const trap = await this.trap(plural);
    const job = start(trap.kubeconfig);
    await trap.untilCaught(job);
    killTree(job.pid);
    await job.exited;
    expect(await this.status()).to.equal(status);
  }

  dieAddingClaim(version: number, status: string) {
    const metadata = { name: 'data' };
    const claim = { apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata, spec: CLAIM };
    return this.#die(status, 'persistentvolumeclaims', (kubeconfig) =>
      this.deploy(version, kubeconfig, claim),
    );
  }

  dieDuring(verb: string, status: string) {
    return this.#die(status, 'configmaps', (kubeconfig) =>
      this.start(`helm ${verb} ${this.release} --no-hooks`, { kubeconfig }),
    );
  }

  async failInHook(version: number, hook: string) {
    const { code } = await this.deploy(version, undefined, failingHook(hook)).exited;
    expect([code, await this.status()]).to.eql([1, 'failed']);
  }

  #read(kind: string, name: string) {
    const type = { apiVersion: 'v1', kind, plural: `${kind.toLowerCase()}s` };
    return admin().resource(type, this.namespace).get(name);
  }

  async expectToDeploy(version: number) {
    await succeed(this.deploy(version).exited);
    expect(await this.status()).to.equal('deployed');
    expect((await this.#read('ConfigMap', 'web')).data).to.eql({ version: String(version) });
  }

  async expectToKeepClaim(version: number) {
    const { uid } = (await this.#read('PersistentVolumeClaim', 'data')).metadata;
    await this.expectToDeploy(version);
    const { metadata } = await this.#read('PersistentVolumeClaim', 'data');
    expect([metadata.uid, metadata.deletionTimestamp]).to.eql([uid, undefined]);
  }
}

interface Job {
  env: Record<string, string>;
  /** They stop at the first that fails. */
  steps: string[];
  /** It always runs. */
  last: string;
}

/** Every job of a matrix has these same variables. */
async function githubJob(): Promise<Job> {
  const { steps } = load(recipe('github-workflow')).jobs.deploy;
  // Those that check out, install and log in are the only ones with `uses` or `env`.
  const [naming, ...ours] = steps.filter((step) => !step.uses && !step.env);
  expect(ours.map((step) => step.if)).to.eql([undefined, undefined, undefined, 'always()']);
  const GITHUB_ENV = join(tempDirectory(), 'env');
  const env = { GITHUB_RUN_ID: '1', GITHUB_JOB: 'deploy', GITHUB_SHA: 'abc', GITHUB_ENV };
  await succeed(startScript(naming.run, { env }).exited);
  const [variable, value] = readFileSync(GITHUB_ENV, 'utf8').trim().split('=');
  const scripts = ours.map(({ run }) => run);
  return { env: { ...env, [variable]: value }, steps: scripts.slice(0, -1), last: scripts.at(-1) };
}

function gitlabJob(id: string): Job {
  const { variables, script, after_script } = load(
    recipe('gitlab-job').replaceAll('$CI_JOB_ID', id),
  ).deploy;
  return {
    env: { ...variables, CI_JOB_URL: id },
    steps: [script.join('\n')],
    last: after_script.join('\n'),
  };
}

describe('the recipes for Helm', function () {
  this.timeout(240_000);
  useNamespace();
  let helms: string[];

  before(async () => {
    helms = await Promise.all(
      HELM_VERSIONS.map(async (version) => (await findHelm({ version })).helm),
    );
  });

  /** Most of the time goes on waiting for a ttl, so the stories are played at once. */
  async function withEachHelm(...stories: ((project: Project) => Promise<void>)[]) {
    const plays = helms.flatMap((helm) =>
      stories.map(async (story) => story(new Project(helm, await createSandbox()))),
    );
    await Promise.allSettled(plays);
    await Promise.all(plays);
  }

  it('recover from a runner that died in any operation, and delete no claim that it made', () =>
    withEachHelm(
      async (project) => {
        await project.dieAddingClaim(1, 'pending-install');
        await project.expectToKeepClaim(2);
        await project.dieDuring('uninstall', 'uninstalling');
        await project.expectToKeepClaim(3);
      },
      async (project) => {
        await project.expectToDeploy(1);
        await project.failInHook(2, 'pre-upgrade');
        await project.dieAddingClaim(3, 'pending-upgrade');
        await project.expectToKeepClaim(4);
        await project.dieDuring('rollback', 'pending-rollback');
        await project.expectToKeepClaim(5);
        await project.dieDuring('uninstall', 'uninstalling');
        await project.expectToKeepClaim(6);
      },
      async (project) => {
        project.asPreview();
        await project.failInHook(1, 'pre-install');
        await project.dieAddingClaim(2, 'pending-upgrade');
        await project.expectToKeepClaim(3);
      },
    ));

  it("pass on to Helm a cancel that signals only the step's shell", () =>
    withEachHelm(async (project) => {
      await project.expectToDeploy(1);
      const trap = await project.trap();
      const job = project.deploy(2, trap.kubeconfig);
      await trap.untilCaught(job);
      job.kill('SIGINT');
      expect((await job.exited).stdout).to.contain('Release web has been cancelled');
      expect(await project.status()).to.equal('failed');
      await succeed(project.start('kubectl lease wait deploy --for free --timeout 0').exited);
      await project.expectToDeploy(3);
    }));

  it('make two jobs take turns, where Helm alone fails', async () => {
    const project = new Project(helms.at(-1));
    const trap = await project.trap();
    const first = project.deploy(1, trap.kubeconfig);
    await trap.untilCaught(first);
    const second = project.deploy(2);
    const alone = project.start('helm upgrade --install web ./chart', { cwd: project.checkout(3) });
    expect((await alone.exited).stderr).to.contain('another operation');
    await second.waitFor('(job 1)');
    trap.release();
    expect(await succeed(first.exited)).to.contain('REVISION: 1');
    expect(await succeed(second.exited)).to.contain('REVISION: 2');
    const reasons = recentHoldersOf(await leases().get('deploy')).map(({ reason }) => reason);
    expect(reasons).to.eql(['job 2', 'job 1']);
  });

  for (const [system, jobOf] of Object.entries({ GitHub: githubJob, GitLab: gitlabJob })) {
    it(`hold one lock through a ${system} job, whose last step also passes in a job that never got it`, async () => {
      const project = new Project(helms.at(-1));
      const cwd = project.checkout(1);
      const [first, cancelled] = [await jobOf('1'), await jobOf('2')];
      const holder = async () => (await leases().get('deploy')).spec.holderIdentity;
      for (const step of first.steps) {
        await succeed(project.start(step, { cwd, env: first.env }).exited);
        expect(await holder()).to.equal(first.env.KUBECTL_LEASE_HOLDER);
      }
      expect(await project.status()).to.equal('deployed');

      const waiting = project.start(cancelled.steps[0], { cwd, env: cancelled.env });
      await waiting.waitFor('Waiting');
      waiting.killGroup('SIGTERM');
      await waiting.exited;
      await succeed(project.start(cancelled.last, { env: cancelled.env }).exited);
      expect(await holder()).to.equal(first.env.KUBECTL_LEASE_HOLDER);

      await succeed(project.start(first.last, { env: first.env }).exited);
      await succeed(lease('wait deploy --for free --timeout 0'));
      // A step of a job that has lost the lock does not run.
      const late = first.steps.slice(1).map((step) => project.start(step, { cwd, env: first.env }));
      for (const step of late) expect(await step.exited).to.include({ code: 76, stdout: '' });
    });
  }
});
