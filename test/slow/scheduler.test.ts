// kube-scheduler elects its leader with client-go, as most controllers do.

import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import {
  cluster,
  lease,
  leases,
  makePod,
  namespace,
  pods,
  sandbox,
  startCommand,
  startLease,
  succeed,
  tempDirectory,
  until,
  useNamespace,
} from '../support/index.js';
import { holderOf, sh, startHolder } from '../integration/lock/holders.js';

const LEADING = /successfully acquired lease/i;

function startScheduler() {
  const path = join(tempDirectory(), 'scheduler.json');
  const config = {
    apiVersion: 'kubescheduler.config.k8s.io/v1',
    kind: 'KubeSchedulerConfiguration',
    clientConnection: { kubeconfig: sandbox().cluster.kubeconfig },
    // Under the default name it would write to the pods of the tests that run beside this one.
    profiles: [{ schedulerName: namespace() }],
    leaderElection: {
      resourceName: 'x',
      resourceNamespace: namespace(),
      leaseDuration: '6s',
      renewDeadline: '3s',
      retryPeriod: '500ms',
    },
  };
  writeFileSync(path, JSON.stringify(config));
  const program = join(cluster().tools, 'kube-scheduler');
  return startCommand(program, [`--config=${path}`, '--secure-port=0']);
}

describe("a real kube-scheduler's election", function () {
  this.timeout(120_000);
  useNamespace();

  it('waits for our lock, and our lock waits for it', async () => {
    const ours = await startHolder('x --ttl 5s');
    const scheduler = startScheduler();
    await scheduler.waitFor(/attempting to acquire leader lease/i);
    const renewals = new Set();
    await until(async () => renewals.add((await leases().get('x')).spec?.renewTime).size > 7, {
      what: 'longer than either duration',
    });
    expect(scheduler.stderr).to.not.match(LEADING);
    expect((await ours.finish()).code).to.equal(0);

    await scheduler.waitFor(LEADING);
    expect((await leases().get('x')).spec?.leaseTransitions).to.equal(1);
    expect(
      await lease(['run', 'x', '--ttl', '5s', '--timeout', '8s', ...sh('echo ran')]),
    ).to.include({ code: 75, stdout: '' });
    const next = startLease(['run', 'x', ...sh('echo ran')]);
    scheduler.kill('SIGKILL');
    expect(await next.exited).to.include({ code: 0, stdout: 'ran\n' });
  });

  it('moves from one scheduler to another by break, with no moment of two leaders', async () => {
    const first = startScheduler();
    await first.waitFor(LEADING);
    const firstHolder = await holderOf('x');
    const second = startScheduler();
    await second.waitFor(/attempting to acquire leader lease/i);
    await succeed(lease('break x'));
    // A scheduler leads until it exits, so it must be gone by the time the Lease is taken.
    await until(async () => !(await holderOf('x'))?.startsWith('broken-by:'), { intervalMs: 10 });
    expect(first.running).to.equal(false);
    expect(first.stderr).to.match(/leaderelection lost/i);
    await second.waitFor(LEADING);
    expect(await holderOf('x')).to.not.equal(firstHolder);

    // The new leader is at work, and on its own pods alone.
    const bystander = await makePod('bystander');
    const own = await makePod('own', {}, { schedulerName: namespace() });
    const versionOf = async (name: string) => (await pods().get(name)).metadata.resourceVersion;
    await until(async () => (await versionOf('own')) !== own.metadata.resourceVersion);
    expect(await versionOf('bystander')).to.equal(bystander.metadata.resourceVersion);
  });
});
