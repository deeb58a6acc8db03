// The lock recipes, run word for word as the docs give them.

import { expect } from 'chai';
import {
  cluster,
  lease,
  leases,
  makeLease,
  microTime,
  namespace,
  recipe,
  startLease,
  startScript,
  succeed,
  tempDirectory,
  until,
  useNamespace,
  writeFiles,
} from '../../support/index.js';
import { startHolder, tickets } from './holders.js';

describe('the lock recipes', () => {
  useNamespace({ user: 'alice' });
  let cwd: string;
  const shell = (script: string, env = {}, options = {}) =>
    startScript(script, { cwd, env, input: null, ...options });

  beforeEach(() => {
    // It works until it is given a line.
    const script = '#!/bin/sh\necho deploying; read line\n';
    const Makefile = 'e2e:\n\t@echo $(ENV); read line\n';
    cwd = writeFiles(tempDirectory(), { 'deploy.sh': script, agent: script, Makefile });
  });

  it('deploy two branches at once and one branch in turn, and leave no Leases', async () => {
    const deploy = recipe('keyed');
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
      const [freeze, lift] = [recipe('freeze'), recipe('lift-freeze')];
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

  it('freeze every key, after the running deploys and before later ones', async () => {
    const deploy = (BRANCH) => shell(recipe('keyed'), { BRANCH });
    const running = [deploy('a'), deploy('b')];
    await Promise.all(running.map((job) => job.waitFor('deploying')));
    const freezing = shell(recipe('freeze').replace('deploy', 'preview'));
    await freezing.waitFor(/key "[ab]" of lock preview is held/);
    const late = deploy('c');
    await late.waitFor(/about to be frozen .*incident 4711/);
    for (const job of running) {
      expect(freezing.running).to.equal(true);
      job.write('\n');
      await succeed(job.exited);
    }
    await succeed(freezing.exited);
    await late.waitFor(/lock preview is held .*incident 4711/);
    const asked = await lease('wait preview --key d --for free --timeout 0');
    expect([asked.code, late.stdout]).to.eql([75, '']);
    await succeed(shell(recipe('lift-freeze').replace('deploy', 'preview')).exited);
    await late.waitFor('deploying');
  });

  it('leave a running deploy alone when a freeze that has gone is lifted', async () => {
    const deploy = await startHolder('deploy');
    expect((await shell(recipe('lift-freeze')).exited).code).to.equal(75);
    await succeed(deploy.finish());
  });

  it('give each of several test runs an environment of its own', async () => {
    const runs = [shell(recipe('slots')), shell(recipe('slots'))];
    const names = await Promise.all(runs.map(async (run) => (await run.waitFor(/test-\d/))[0]));
    expect(new Set(names).size).to.equal(2);
  });

  it('count the members that are alive', async () => {
    const members = ['a', 'b', 'c'].map((POD_NAME) => shell(recipe('member'), { POD_NAME }));
    await Promise.all(members.map((member) => member.waitFor('deploying')));
    expect(await succeed(shell(recipe('count-members')).exited)).to.match(/^ *3\n/);
  });

  it('collect no Lease that was written less than a day ago, whatever time it shows', async () => {
    const renewTime = microTime(-2 * 86_400);
    await makeLease('x', { holderIdentity: 'a', leaseDurationSeconds: 1, renewTime });
    await succeed(shell(recipe('gc')).exited);
    await leases().get('x');
  });

  it('pause and resume a namespace', async () => {
    expect(await succeed(shell(recipe('pause')).exited)).to.match(/paused[^]*VPN work/);
    expect(await succeed(shell(recipe('resume')).exited)).to.include('resumed');
  });

  it("give a pod's account its locks, with no role of the server's install", async () => {
    const kubeconfig = cluster().writeKubeconfig({ namespace: namespace() });
    await succeed(
      shell(recipe('locker-account'), { NAMESPACE: namespace() }, { kubeconfig }).exited,
    );
    const bindings = `/apis/rbac.authorization.k8s.io/v1/namespaces/${namespace()}/rolebindings`;
    const { roleRef } = await cluster().client.json({ method: 'GET', path: `${bindings}/locker` });
    expect(roleRef.kind).to.equal('Role');
    const locker = { kubeconfig: await cluster().serviceAccountKubeconfig(namespace(), 'locker') };
    await until(async () => (await lease('list', locker)).code === 0);
    const { stdout, stderr } = await lease('run schema --once 4.2 -- echo migrated', locker);
    expect(stdout, stderr).to.equal('migrated\n');
    expect(stderr).not.to.match(/forbidden/i);
  });
});
