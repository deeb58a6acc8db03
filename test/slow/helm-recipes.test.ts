// The recipes for deploying with Helm, word for word, with each major version of Helm.

import { execFileSync } from 'node:child_process';
import { delimiter, dirname } from 'node:path';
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

/** A project that deploys the release `web` into a namespace, as alice. */
class Project {
  #jobs = 0;

  constructor(
    private readonly helm: string,
    private readonly place = sandbox(),
  ) {}

  /** Each version of the chart changes one ConfigMap, drops another, and adds a third. */
  checkout(version: number) {
    const configMap = (name: string) =>
      `apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: ${name}\ndata:\n  version: '${version}'\n`;
    return writeFiles(tempDirectory(), {
      'deploy.sh': recipe('helm-deploy'),
      'chart/Chart.yaml': { apiVersion: 'v2', name: 'web', version: `${version}.0.0` },
      'chart/templates/a.yaml': configMap('web'),
      'chart/templates/b.yaml': configMap(`only-${version}`),
    });
  }

  start(script: string, { kubeconfig = this.place.kubeconfig, cwd = undefined, env = {} } = {}) {
    const PATH = [dirname(this.helm), environment().PATH].join(delimiter);
    return startScript(script, {
      kubeconfig,
      cwd,
      env: { PATH, CI_JOB_ID: `${++this.#jobs}`, ...env },
    });
  }

  deploy(version: number, kubeconfig?: string) {
    return this.start(recipe('helm-job'), { cwd: this.checkout(version), kubeconfig });
  }

  /** A way to the cluster on which Helm gets stuck after its first change, with its release pending. */
  async trap() {
    const proxy = await startProxy();
    const rule = proxy.holdReply(({ write, path }) => write && path.includes('/configmaps'));
    const { namespace } = this.place;
    return {
      kubeconfig: cluster().writeKubeconfig({ user: 'alice', namespace, server: proxy.url }),
      release: () => rule.release(),
      async untilCaught(job: Background) {
        await until(() => rule.caught.length > 0 || !job.running, { timeoutMs: 90_000 });
        expect(job.running, job.stdout + job.stderr).to.equal(true);
      },
    };
  }

  async status() {
    return JSON.parse(await succeed(this.start('helm status web -o json').exited)).info.status;
  }

  /** Starts a deploy, and ends its whole process tree as the death of its machine would. */
  async dieDuring(version: number, status: string) {
    const trap = await this.trap();
    const job = this.deploy(version, trap.kubeconfig);
    await trap.untilCaught(job);
    const tree = treeOf(job.pid);
    for (const signal of ['SIGSTOP', 'SIGKILL']) for (const pid of tree) process.kill(pid, signal);
    await job.exited;
    expect(await this.status()).to.equal(status);
  }

  async expectToDeploy(version: number) {
    await succeed(this.deploy(version).exited);
    expect(await this.status()).to.equal('deployed');
    const type = { apiVersion: 'v1', kind: 'ConfigMap', plural: 'configmaps' };
    const { data } = await admin().resource(type, this.place.namespace).get('web');
    expect(data).to.eql({ version: String(version) });
  }
}

function treeOf(root: number): number[] {
  const table = execFileSync('ps', ['-A', '-o', 'pid=,ppid='], { encoding: 'utf8' });
  const rows = table
    .trim()
    .split('\n')
    .map((row) => row.trim().split(/ +/).map(Number));
  const tree = [root];
  for (const parent of tree)
    tree.push(...rows.filter((row) => row[1] === parent).map(([pid]) => pid));
  return tree;
}

interface Job {
  env: Record<string, string>;
  /** They stop at the first that fails. */
  steps: string[];
  /** It always runs. */
  last: string;
}

function githubJob(id: string): Job {
  const text = recipe('github-workflow').replace(/\$\{\{ github\.\w+ \}\}/g, id);
  const { env, steps } = load(text).jobs.deploy;
  // Those that check out, install and log in are the only ones with `uses` or `env`.
  const ours = steps.filter((step) => !step.uses && !step.env);
  expect(ours.map((step) => step.if)).to.eql([undefined, undefined, undefined, 'always()']);
  const scripts = ours.map(({ run }) => run);
  return { env: { ...env, GITHUB_SHA: id }, steps: scripts.slice(0, -1), last: scripts.at(-1) };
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

  it('recover from a runner that died in an install, an upgrade, or the recovery from either', () =>
    withEachHelm(
      async (project) => {
        await project.dieDuring(1, 'pending-install');
        await project.expectToDeploy(2);
      },
      async (project) => {
        await project.dieDuring(1, 'pending-install');
        await project.dieDuring(2, 'uninstalling');
        await project.expectToDeploy(3);
      },
      async (project) => {
        await project.expectToDeploy(1);
        await project.dieDuring(2, 'pending-upgrade');
        await project.expectToDeploy(3);
      },
      async (project) => {
        await project.expectToDeploy(1);
        await project.dieDuring(2, 'pending-upgrade');
        await project.dieDuring(3, 'pending-rollback');
        await project.expectToDeploy(4);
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
      const [first, cancelled] = [jobOf('1'), jobOf('2')];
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
