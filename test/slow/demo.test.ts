import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { isolatedEnvironment } from '../../scripts/control-plane/environment.js';
import { projectPath, run, start, succeed, tempDirectory, until } from '../support/index.js';

const USER_KUBECONFIG = 'not: [even valid';

/** What `npm start` runs once it has built. All its files are under `temp`. */
function startDemo(...args) {
  const [temp, kubeconfig] = [tempDirectory(), join(tempDirectory(), 'config')];
  writeFileSync(kubeconfig, USER_KUBECONFIG);
  const env = { ...isolatedEnvironment(), TMPDIR: temp, KUBECONFIG: kubeconfig };
  const command = ['--import', 'tsx', 'scripts/demo.ts', ...args];
  const demo = start(process.execPath, command, { cwd: projectPath(), env });
  const processes = () =>
    execFileSync('ps', ['-A', '-ww', '-o', 'args'], { encoding: 'utf8' })
      .split('\n')
      .filter((line) => line.includes(`${temp}/kubectl-lease`));
  const files = () => readdirSync(temp).filter((name) => name.startsWith('kubectl-lease'));
  const expectNothingLeft = async () => {
    await until(() => processes().length + files().length === 0);
    expect(readFileSync(kubeconfig, 'utf8')).to.equal(USER_KUBECONFIG);
  };
  return { demo, processes, expectNothingLeft };
}

describe('npm start', function () {
  this.timeout(240_000);

  it('shows a pod stamped, kept and reaped, then a Namespace and a lock; stays until Ctrl-C; leaves nothing', async () => {
    const { demo, processes, expectNothingLeft } = startDemo('--stay');
    const [exports] = await demo.waitFor(/export KUBECONFIG.*\n.*export PATH.*\n/, 200_000);
    expect(demo.stdout)
      .to.match(/^Leaving out a kubelet, which needs root/m)
      .and.match(/^Pod .*kubectl-lease.io\/pod-backed:true/m)
      .and.match(/^web +Live /m)
      .and.match(/No resources found[^]*Reaped/)
      .and.match(/^deployment.apps\/shop adopted[^]*No resources found/m)
      .and.match(
        /heartbeat namespace\/pr-42[^]*get namespaces\n(?:(?!pr-42).*\n)+?\$ kubectl get events.*\n.*\nReaped /,
      )
      .and.match(
        /^first starts[^]*^first ends[^]*^second starts[^]*^second ends[^]*^deploy +Free/m,
      );
    expect(await succeed(run('sh', ['-c', `${exports} kubectl lease list`]))).to.contain('deploy');

    expect(processes().join()).to.contain('/bin/etcd').and.contain('webhook.cjs');
    demo.killGroup('SIGINT');
    expect((await demo.exited).signal).to.equal('SIGINT');
    await expectNothingLeft();
  });

  it('leaves nothing when it gets SIGKILL while the control plane starts', async () => {
    const { demo, processes, expectNothingLeft } = startDemo();
    await until(() => processes().join().includes('kube-apiserver'), { timeoutMs: 60_000 });
    demo.kill('SIGKILL');
    await expectNothingLeft();
  });

  it('refuses an unknown argument before it starts anything', async () => {
    expect(await startDemo('--sty').demo.exited).to.include({
      code: 2,
      stdout: '',
      stderr: 'usage: npm start [-- --stay]\n',
    });
  });
});
