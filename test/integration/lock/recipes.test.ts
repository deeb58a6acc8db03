// The lock recipes, run word for word as docs/recipes.md gives them.

import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { recentHoldersOf } from '../../../shared/lock/rules/history.js';
import {
  helm,
  lease,
  leases,
  projectPath,
  startCommand,
  startLease,
  startProxy,
  succeed,
  tempDirectory,
  until,
  useNamespace,
} from '../../support/index.js';
import { holderOf, startHolder, tickets } from './holders.js';

const sections = readFileSync(projectPath('docs/recipes.md'), 'utf8').split(/^## /m);

function recipe(title: string) {
  const section = sections.find((text) => text.startsWith(`${title}\n`))!;
  return [...section.matchAll(/^```sh\n(.*?)^```/gms)].map(([, code]) => code);
}

describe('the lock recipes', () => {
  useNamespace({ user: 'alice' });
  let cwd: string;
  const shell = (script: string, env = {}, options = {}) =>
    startCommand('sh', ['-ec', script], { cwd, env, input: null, ...options });

  beforeEach(() => {
    cwd = tempDirectory();
    // It deploys until it is given a line.
    writeFileSync(join(cwd, 'deploy.sh'), '#!/bin/sh\necho deploying; read line\n', {
      mode: 0o755,
    });
  });

  it('make helm upgrade from two CI jobs take turns', async () => {
    const [deploy] = recipe('Make Helm deploys take turns');
    mkdirSync(join(cwd, 'chart/templates'), { recursive: true });
    writeFileSync(join(cwd, 'chart/Chart.yaml'), 'apiVersion: v2\nname: web\nversion: 1.0.0\n');
    writeFileSync(
      join(cwd, 'chart/templates/web.yaml'),
      'apiVersion: v1\nkind: ConfigMap\nmetadata: { name: web }\n',
    );
    // The first job's Helm is held up once it has marked the release as pending.
    const proxy = await startProxy({ user: 'alice' });
    const isDeploying = ({ write, path }) => write && path.includes('/configmaps');
    const pause = proxy.hold(isDeploying);
    const first = shell(deploy, { CI_JOB_ID: '1' }, { kubeconfig: proxy.kubeconfig });
    await until(() => proxy.requests.some(isDeploying) || !first.running);
    const second = shell(deploy, { CI_JOB_ID: '2' });
    const alone = await helm('upgrade --install web ./chart', { cwd });
    expect(alone.stderr, first.stderr).to.contain('another operation');
    await second.waitFor('(job 1)');
    pause.release();
    expect(await succeed(first.exited)).to.contain('REVISION: 1');
    expect(await succeed(second.exited)).to.contain('REVISION: 2');
    const reasons = recentHoldersOf(await leases().get('web')).map(({ reason }) => reason);
    expect(reasons).to.eql(['job 2', 'job 1']);
  });

  it('hold one lock across the steps of a job', async () => {
    const [variable, ...steps] = recipe('Hold one lock across the steps of a job');
    const [acquire, deploy, release] = steps.map(
      (step) => () => shell(variable + step, { CI_JOB_ID: '7' }),
    );
    await succeed(acquire().exited);
    const other = startLease('run deploy -- touch other', { cwd });
    await other.waitFor('Waiting');
    const step = deploy();
    await step.waitFor('deploying');
    step.write('\n');
    await succeed(step.exited);
    expect([await holderOf('deploy'), existsSync(join(cwd, 'other'))]).to.eql(['ci-7', false]);
    await succeed(release().exited);
    await succeed(other.exited);
    expect(await deploy().exited).to.include({ code: 76, stdout: '' });
  });

  it('deploy two branches at once and one branch in turn, and leave no Leases', async () => {
    const [deploy] = recipe('Deploy each branch on its own');
    const jobs = ['feature/Foo_bar', 'feature/foo-bar'].map((BRANCH) => shell(deploy, { BRANCH }));
    await Promise.all(jobs.map((job) => job.waitFor('deploying')));
    jobs.push(shell(deploy, { BRANCH: 'feature/Foo_bar' }));
    await jobs[2].waitFor('Waiting');
    for (const job of jobs) job.write('\n');
    for (const job of jobs) expect(await succeed(job.exited)).to.equal('deploying\n');
    expect((await leases().list({})).items).to.eql([]);
  });

  for (const slots of [1, 2]) {
    it(`freeze after the running deploys and before the queued ones, with ${slots} slot(s)`, async () => {
      const [freeze, lift] = recipe('Freeze changes');
      const lock = `deploy --slots ${slots}`;
      const running = [];
      for (let slot = 0; slot < slots; slot++) running.push(await startHolder(lock));
      const queued = startLease(`run ${lock} -- echo deployed`);
      await queued.waitFor('number 1');
      const freezing = shell(freeze);
      await queued.waitFor('number 2');
      for (const deploy of running) {
        expect(freezing.running).to.equal(true);
        await succeed(deploy.finish());
      }
      await succeed(freezing.exited);
      await queued.waitFor('incident 4711');
      const late = await lease(`run ${lock} --no-wait -- echo deployed`);
      expect([late.code, late.stdout, queued.stdout]).to.eql([75, '', '']);
      expect(await tickets()).to.have.length(1);
      await succeed(shell(lift).exited);
      expect(await succeed(queued.exited)).to.equal('deployed\n');
    });
  }
});
