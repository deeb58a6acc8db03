import { expect } from 'chai';
import {
  afterTest,
  isAlive,
  kubectl,
  lease,
  leases,
  startLease,
  startProxy,
  succeed,
  until,
  useNamespace,
} from '../../support/index.js';
import { holderOf, parentOf, sh, startHolder, untilQueued } from './holders.js';

/** Deaf to SIGTERM, with a child, an orphaned grandchild and a child in a session of its own. */
const STUBBORN = `trap "" TERM
  sleep 60 & child=$!
  orphan=$(sleep 60 >/dev/null & echo $!)
  perl -MPOSIX -e 'setsid; sleep 60' & apart=$!
  echo up $$ $child $orphan $apart; wait`;

async function startStubborn(options?) {
  const holder = await startHolder('x --ttl 5s', STUBBORN, options);
  afterTest(() => holder.pids.filter(isAlive).forEach((pid) => process.kill(pid, 'SIGKILL')));
  // The next holder's command reports which of these processes it finds running.
  const next = startLease([
    'run',
    'x',
    ...sh(`ps -o stat=,pid= -p ${holder.pids.join(',')} | grep -v Z; echo next`),
  ]);
  await untilQueued(1);
  return { holder, next };
}

describe('the watchdog', () => {
  useNamespace({ user: 'alice' });

  it('kills the command and its children before the lock passes on, after SIGKILL', async () => {
    const { holder, next } = await startStubborn();
    holder.killGroup('SIGKILL');
    expect(await next.exited).to.include({ code: 0, stdout: 'next\n' });
  });

  it('does so after SIGSTOP, and the holder exits 76 when it wakes, leaving the lock alone', async () => {
    const { holder, next } = await startStubborn();
    holder.kill('SIGSTOP');
    expect(await next.exited).to.include({ code: 0, stdout: 'next\n' });
    await succeed(lease('acquire x --holder third'));
    holder.kill('SIGCONT');
    const { code, stderr } = await holder.exited;
    expect(code).to.equal(76);
    expect(stderr).to.contain('lost the lock x');
    expect(await holderOf('x')).to.equal('third');
  });

  it('does so when the API stalls on a renewal', async () => {
    const proxy = await startProxy({ user: 'alice' });
    const { holder, next } = await startStubborn(proxy);
    proxy.stall();
    expect(await next.exited).to.include({ code: 0, stdout: 'next\n' });
    const { code, stderr } = await holder.exited;
    expect(code).to.equal(76);
    expect(stderr).to.contain('could not be renewed in time');
  });

  it('counts from when a renewal was sent, however late its reply is', async () => {
    const proxy = await startProxy({ user: 'alice' });
    const { holder, next } = await startStubborn(proxy);
    proxy.holdReply();
    expect(await next.exited).to.include({ code: 0, stdout: 'next\n' });
    proxy.heal();
    expect((await holder.exited).code).to.equal(76);
  });

  it('is stood in for by the plugin when it is killed itself', async () => {
    const { holder, next } = await startStubborn();
    process.kill(parentOf(holder.pids[0]), 'SIGKILL');
    expect(await next.exited).to.include({ code: 0, stdout: 'next\n' });
    const { code, stderr } = await holder.exited;
    expect(code).to.equal(1);
    expect(stderr).to.contain('the watchdog process was killed');
  });

  it('is stood in for when it is stopped and the link fails too', async () => {
    const proxy = await startProxy({ user: 'alice' });
    const { holder, next } = await startStubborn(proxy);
    process.kill(parentOf(holder.pids[0]), 'SIGSTOP');
    proxy.stall();
    expect(await next.exited).to.include({ code: 0, stdout: 'next\n' });
    expect((await holder.exited).code).to.equal(76);
  });

  it('lets the command ride out an outage that is shorter than the deadline', async () => {
    const proxy = await startProxy({ user: 'alice' });
    const holder = await startHolder('x --ttl 10s', undefined, proxy);
    const refusals = proxy.refuseWrites().times(3);
    await until(() => refusals.caught.length === 3);
    const before = (await leases().get('x')).spec?.renewTime;
    await until(async () => (await leases().get('x')).spec?.renewTime !== before);
    expect(await holder.finish()).to.include({ code: 0, stderr: '' });
  });

  const losses = {
    'its Lease was deleted': () => kubectl('delete lease x'),
    'it was freed by someone else': () => lease('break x --now'),
    'it is now held by "broken-by:bob" (stuck)': () =>
      lease('break x --context bob --reason stuck'),
  };
  for (const [message, cause] of Object.entries(losses)) {
    it(`sends SIGTERM and exits 76 long before the next renewal when ${message}`, async () => {
      const holder = await startHolder(
        'x --ttl 1h',
        'trap "echo stopping; exit 0" TERM; echo up $$; sleep 60 & wait',
      );
      await succeed(cause());
      const { code, stdout, stderr } = await holder.exited;
      expect(code).to.equal(76);
      expect(stdout).to.contain('stopping');
      expect(stderr).to.equal(`error: lost the lock x: ${message}\n`);
    });
  }

  it('puts back a duration that someone shortened', async () => {
    const holder = await startHolder('x --ttl 1h');
    await succeed(kubectl(['patch', 'lease', 'x', '-p', '{"spec":{"leaseDurationSeconds":30}}']));
    await until(async () => (await leases().get('x')).spec?.leaseDurationSeconds === 3600);
    expect((await holder.finish()).code).to.equal(0);
  });
});
