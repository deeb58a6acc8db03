import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import {
  isAlive,
  kubectl,
  lease,
  leases,
  makeLease,
  makePod,
  microTime,
  namespace,
  sleep,
  startLease,
  startProxy,
  succeed,
  tempDirectory,
  until,
  useNamespace,
} from '../../support/index.js';
import { holderOf, sh, startHolder, tickets, untilQueued } from './holders.js';

describe('run', () => {
  useNamespace({ user: 'alice' });

  it("exits with the command's code, and leaves a release that client-go understands", async () => {
    const result = await kubectl([
      'lease',
      'run',
      'deploy',
      '--reason',
      'why',
      ...sh('echo out; exit 7'),
    ]);
    expect(result).to.include({ code: 7, stdout: 'out\n', stderr: '' });
    const { spec, metadata } = await leases().get('deploy');
    expect(spec).to.include({ holderIdentity: '', leaseDurationSeconds: 1, leaseTransitions: 0 });
    expect(metadata.labels).to.deep.equal({
      'kubectl-lease.io/kind': 'lock',
      'kubectl-lease.io/pod-backed': 'false',
    });
    expect(metadata.annotations).to.have.all.keys('kubectl-lease.io/history');
  });

  it('passes arguments and stdin on unchanged', async () => {
    const args = ['1.10', '0x10', '--help', '', '-n', '--', '"quoted"', '$HOME', 'a b', '1e3'];
    const stdout = await succeed(
      kubectl(['lease', 'run', 'x', ...sh('printf "[%s]" "$@"; cat'), 'sh', ...args], {
        input: 'in',
      }),
    );
    expect(stdout).to.equal(`${args.map((arg) => `[${arg}]`).join('')}in`);
  });

  it('exits as a shell does for a signal, a missing program and one that cannot be run', async () => {
    const plain = join(tempDirectory(), 'plain');
    writeFileSync(plain, 'true');
    expect((await lease(['run', 'x', ...sh('kill -USR2 $$')])).signal).to.equal(null);
    expect((await lease(['run', 'x', ...sh('kill -KILL $$')])).code).to.equal(137);
    expect(await lease('run x -- no-such-program')).to.include({
      code: 127,
      stderr: 'error: "no-such-program": command not found\n',
    });
    expect((await lease(['run', 'x', '--', plain])).code).to.equal(126);
    expect((await lease(['run', 'x', '--', join(plain, 'below')])).code).to.equal(126);
    expect(await holderOf('x')).to.equal('');
  });

  it('gives a token that keeps growing when the Lease is deleted and made again', async () => {
    const print = sh(
      'echo $KUBECTL_LEASE_TOKEN $KUBECTL_LEASE_NAME $KUBECTL_LEASE_NAMESPACE $KUBECTL_LEASE_SLOT',
    );
    const [first, ...rest] = (await succeed(lease(['run', 'x', ...print]))).trim().split(' ');
    expect(rest).to.deep.equal(['x', namespace(), '0']);
    await succeed(lease('delete x'));
    const [second] = (await succeed(lease(['run', 'x', ...print]))).split(' ');
    expect(BigInt(second) > BigInt(first)).to.equal(true);
  });

  for (const holder of [[], ['--holder', 'same']]) {
    it(`makes runs on one host take turns, with ${holder.length ? 'the same' : 'the default'} holder`, async () => {
      const log = join(tempDirectory(), 'log');
      const script = sh(`echo in >>${log}; sleep 0.2; echo out >>${log}`);
      await Promise.all([1, 2, 3, 4].map(() => succeed(lease(['run', 'x', ...holder, ...script]))));
      expect(readFileSync(log, 'utf8')).to.equal('in\nout\n'.repeat(4));
      expect((await leases().get('x')).spec?.leaseTransitions).to.equal(3);
      expect(await tickets()).to.deep.equal([]);
    });
  }

  it('exits 75 without running the command when it may not wait, and says who holds it', async () => {
    await succeed(lease(['acquire', 'x', '--holder', 'bob', '--reason', 'freeze']));
    for (const flag of ['--no-wait', '--timeout=0', '--timeout=300ms']) {
      const { code, stdout, stderr } = await lease(['run', 'x', flag, ...sh('echo ran')]);
      expect({ code, stdout }).to.deep.equal({ code: 75, stdout: '' });
      expect(stderr).to.contain('held by "bob" (freeze)');
    }
    expect(await tickets()).to.deep.equal([]);
  });

  it('keeps the lock for longer than its ttl, and keeps fields that it does not know', async () => {
    await makeLease(
      'x',
      {},
      { labels: { team: 'a' }, annotations: { note: 'b' }, finalizers: ['example.com/x'] },
    );
    const holder = await startHolder('x --ttl 5s');
    const rival = lease(['run', 'x', '--timeout', '7s', ...sh('echo ran')]);
    await succeed(kubectl('label lease x added=later'));
    expect(await rival).to.include({ code: 75, stdout: '' });
    expect((await holder.finish()).code).to.equal(0);
    expect((await leases().get('x')).metadata).to.deep.include({
      labels: { team: 'a', added: 'later' },
      annotations: { note: 'b' },
      finalizers: ['example.com/x'],
    });
  });

  it('releases only after what the command left running has ended', async () => {
    const holder = await startHolder('x', 'sleep 60 & echo up $!');
    await holder.waitFor(`left running: ${holder.pids[0]}`);
    expect(await holderOf('x')).to.not.equal('');
    process.kill(holder.pids[0]);
    expect((await holder.exited).code).to.equal(0);
    expect(await holderOf('x')).to.equal('');
  });

  it('also waits for a leftover in another process group, as `timeout` makes', async () => {
    const holder = await startHolder(
      'x',
      `exec perl -e '$| = 1; if (!fork) { setpgrp; print "up $$\\n"; sleep 60 } else { select undef, undef, undef, 0.3 }'`,
    );
    await holder.waitFor(`left running: ${holder.pids[0]}`);
    expect(await holderOf('x')).to.not.equal('');
    process.kill(holder.pids[0]);
    expect((await holder.exited).code).to.equal(0);
  });

  it('gives the lock back, and says why, when writes are too slow for the ttl', async () => {
    const proxy = await startProxy({ user: 'alice' });
    const running = startLease(['run', 'x', '--ttl', '5s', ...sh('echo ran')], proxy);
    const rules = [1, 2, 3].map(() => proxy.holdReply(({ write }) => write).times(1));
    for (const rule of rules) {
      await until(() => rule.caught.length);
      await sleep(1300);
      rule.release();
    }
    expect(await running.exited).to.include({ code: 1, stdout: '' });
    expect(running.stderr).to.contain('too slow to keep lock x with a ttl of 5s');
    expect(await holderOf('x')).to.equal('');
  });

  it('times out with 75 against a server that never answers', async () => {
    const proxy = await startProxy({ user: 'alice' });
    proxy.stall();
    expect((await lease('run x --timeout 1s -- true', proxy)).code).to.equal(75);
  });

  it('ends those leftovers at a signal, even if they ignore it', async () => {
    const holder = await startHolder(
      'x --kill-after 200ms',
      'trap "" TERM INT; sleep 60 & echo up $!',
    );
    await holder.waitFor('left running');
    holder.kill('SIGINT');
    await holder.exited;
    expect(isAlive(holder.pids[0])).to.equal(false);
    expect(await holderOf('x')).to.equal('');
  });

  for (const signal of ['TERM', 'INT', 'HUP', 'QUIT', 'USR1', 'USR2']) {
    it(`passes SIG${signal} on, and holds the lock while the command cleans up`, async () => {
      const holder = await startHolder(
        'x',
        `trap 'echo got; read line; exit 3' ${signal}; echo up $$; while :; do sleep 0.05; done`,
      );
      holder.kill(`SIG${signal}`);
      await holder.waitFor('got');
      expect(await holderOf('x')).to.not.equal('');
      expect((await holder.finish()).code).to.equal(3);
      expect(await holderOf('x')).to.equal('');
    });
  }

  it('leaves the queue and runs nothing when it is interrupted while waiting', async () => {
    await succeed(lease('acquire x'));
    const waiter = startLease(['run', 'x', ...sh('echo ran')]);
    await untilQueued(1);
    waiter.kill('SIGTERM');
    expect(await waiter.exited).to.include({ code: 143, stdout: '' });
    expect(await tickets()).to.deep.equal([]);
  });

  it('releases the lock on SIGTERM while a renewal is applied but not answered', async () => {
    const proxy = await startProxy({ user: 'alice' });
    const holder = await startHolder('x --ttl 10s', 'echo up $$; exec sleep 60', proxy);
    const before = await leases().get('x');
    proxy.holdReply(({ method }) => method === 'PUT').times(1);
    await until(async () => (await leases().get('x')).spec?.renewTime !== before.spec?.renewTime);
    holder.kill('SIGTERM');
    expect((await holder.exited).code).to.equal(143);
    expect(await holderOf('x')).to.equal('');
  });

  it('gives the lock back on SIGTERM while the write that takes it is unanswered', async () => {
    const proxy = await startProxy({ user: 'alice' });
    const rule = proxy.holdReply(({ write }) => write).times(1);
    const waiter = startLease(['run', 'x', ...sh('echo ran')], proxy);
    await until(() => holderOf('x'));
    waiter.kill('SIGTERM');
    await sleep(300);
    rule.release();
    expect(await waiter.exited).to.include({ code: 143, stdout: '' });
    expect(await holderOf('x')).to.equal('');
  });

  it('runs once when the replies to taking and to releasing are both lost', async () => {
    const proxy = await startProxy({ user: 'alice' });
    const taking = proxy.dropReply(({ method }) => method === 'POST').times(1);
    const releasing = proxy.dropReply(({ body }) => body.includes('"holderIdentity":""')).times(1);
    expect(await lease(['run', 'x', '--no-wait', ...sh('echo ran')], proxy)).to.include({
      code: 0,
      stdout: 'ran\n',
    });
    expect([taking.caught.length, releasing.caught.length]).to.deep.equal([1, 1]);
    expect(await holderOf('x')).to.equal('');
  });

  it("is not stamped when a pod shares its name, and refuses a pod's own Lease", async () => {
    await makePod('web', { labels: { 'kubectl-lease.io/reap': 'true' } });
    await succeed(lease('run web -- true'));
    expect((await leases().get('web')).metadata.ownerReferences).to.equal(undefined);
    await makePod('db');
    await succeed(lease('create pod/db'));
    const { code, stderr } = await lease('run db -- true');
    expect(code).to.equal(1);
    expect(stderr).to.contain("it is a pod's Lease");
  });

  it('runs nothing and stores nothing in a dry run', async () => {
    const stdout = await succeed(lease(['run', 'x', '--dry-run', ...sh('echo ran')]));
    expect(stdout).to.equal('lease.coordination.k8s.io/x acquired (server dry run)\n');
    expect(await leases().find('x')).to.equal(undefined);
  });

  it('refuses bad input in one line, before it takes anything', async () => {
    await makeLease('other', { renewTime: microTime() });
    const cases = {
      'run x': 'a command is missing',
      'run x true': 'unexpected argument "true"',
      'run x --ttl 4s -- true': '--ttl: the ttl must be',
      'run x --kill-after 8s -- true': 'at most half the ttl',
      'run x --slots 0 -- true': 'from 1 to 100',
      'run x --slots 1.5 -- true': 'not a whole number',
      'run x --no-wait --timeout 1s -- true': 'not both',
      'run pod/x -- true': 'cannot be a lock',
      'run x --holder a --holder-from pod/b -- true': 'not both',
    };
    for (const [args, message] of Object.entries(cases)) {
      const { code, stderr } = await lease(args);
      expect(code, args).to.equal(2);
      expect(stderr, args)
        .to.match(/^error: .*\n$/)
        .and.to.contain(message);
    }
    expect((await leases().list({})).items).to.have.length(1);
  });

  it('names a missing namespace or permission, and does not wait for it', async () => {
    const missing = await lease('run x -n nowhere --context admin -- true');
    expect(missing).to.include({ code: 1, stderr: 'error: namespaces "nowhere" not found\n' });
    const forbidden = await lease('run x -n default -- true');
    expect(forbidden.code).to.equal(1);
    expect(forbidden.stderr).to.contain('cannot get resource "leases"');
  });
});
