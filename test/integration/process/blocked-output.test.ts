import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import {
  lease,
  leases,
  makePod,
  pods,
  startCommand,
  startProxy,
  tempDirectory,
  succeed,
  until,
  useNamespace,
} from '../../support/index.js';
import { holderOf, sh, untilQueued, tickets } from '../lock/holders.js';
import { startOnTerminal } from '../plugin/terminal.js';
import { startRedirected, stuckPipe, untilRenewed } from './stuck-pipe.js';

const untilFree = () => until(async () => (await holderOf('x')) === '', { what: 'the release' });

describe('output that nobody reads', () => {
  useNamespace({ user: 'alice' });

  it("does not stop a pod's heartbeat, whose warning comes once stderr is read", async () => {
    await makePod('x');
    const [proxy, pipe] = [await startProxy({ user: 'alice' }), stuckPipe()];
    const args = ['heartbeat', 'pod/x', '--interval', '200ms', ...sh('echo up; read line')];
    const beating = startRedirected(args, `2>${pipe.path}`, proxy);
    await beating.waitFor('up', 20_000);
    const refusal = proxy.refuseWrites().times(1);
    await until(() => refusal.caught.length === 1);
    await untilRenewed('x');
    await until(() => pipe.read().includes('cannot renew, trying again'));
    beating.write('\n');
    expect((await beating.exited).code).to.equal(0);
  });

  it('holds up neither the renewals nor the release of run -v', async () => {
    const pipe = stuckPipe();
    const args = ['run', 'x', '-v=6', '--ttl=5s', ...sh('echo up; read line; exit 3')];
    const holder = startRedirected(args, `2>${pipe.path}`);
    await holder.waitFor('up', 20_000);
    await untilRenewed('x', 1);
    holder.write('\n');
    await untilFree();
    await until(() => pipe.read() && !holder.running);
    expect((await holder.exited).code).to.equal(3);
    expect(pipe.read()).to.match(/^PUT /m);
  });

  it('keeps the lock of run -o json past its ttl, and starts the command after the result', async () => {
    const pipe = stuckPipe();
    const args = ['run', 'x', '-o=json', '--ttl=5s', ...sh('echo ran')];
    const holder = startRedirected(args, `>${pipe.path}`);
    await untilRenewed('x', 4);
    await until(() => pipe.read().endsWith('ran\n'));
    expect(JSON.parse(pipe.read().slice(0, -'ran\n'.length)).kind).to.equal('Lease');
    expect(await holder.exited).to.include({ code: 0, stderr: '' });
  });

  it('does not stop heartbeat -o json, and SIGTERM still cleans up and ends it', async () => {
    const args = 'heartbeat x -o json --interval 200ms --rm';
    const beating = startRedirected(args, `>${stuckPipe().path} 2>&1`);
    await untilRenewed('x');
    beating.kill('SIGTERM');
    expect((await beating.exited).code).to.equal(143);
    expect(await leases().find('x')).to.equal(undefined);
  });

  it('does not stop a waiter from renewing its ticket and taking its turn', async () => {
    await succeed(lease('acquire x --holder first'));
    const args = 'acquire x --holder second --wait --ttl 5s';
    const waiter = startRedirected(args, `2>${stuckPipe().path}`);
    await untilQueued(1);
    await untilRenewed((await tickets())[0].metadata.name, 1);
    await succeed(lease('release x --holder first'));
    await waiter.waitFor(/^\d+\n/, 20_000);
  });

  it('holds up neither renewals nor the release when Ctrl-S has stopped the terminal', async () => {
    const terminal = startOnTerminal(
      `kubectl lease run x -v=6 --ttl 5s -- sh -c 'echo ready; read line'`,
    );
    await terminal.waitFor('ready');
    terminal.write('\x13');
    await untilRenewed('x', 3);
    const shown = terminal.stdout;
    terminal.write('\n');
    await untilFree();
    expect(terminal.stdout).to.equal(shown);
    terminal.write('\x11');
    expect((await terminal.exited).code).to.equal(0);
  });
});

describe('a result that cannot be printed', () => {
  useNamespace({ user: 'alice' });
  const READ_ONLY = '1</dev/null';
  const FULL = process.platform === 'linux' ? '>/dev/full' : READ_ONLY;

  async function withReaderGone(args: string) {
    const script = 'pipe(R, W); close R; open STDOUT, ">&W"; exec @ARGV';
    return startCommand('perl', ['-e', script, 'kubectl', 'lease', ...args.split(' ')]).exited;
  }

  for (const args of ['acquire x', 'acquire x -o json', 'run x -o json -- true']) {
    it(`makes "${args}" fail, and give the lock back`, async () => {
      const { code, stderr } = await startRedirected(args, FULL).exited;
      expect(await holderOf('x')).to.equal('');
      expect(code).to.equal(1);
      expect(stderr).to.match(/^error: cannot write to stdout: E/m);
    });

    it(`makes "${args}" exit 141 and give the lock back, when the reader has gone`, async () => {
      const { code, stderr } = await withReaderGone(args);
      expect(await holderOf('x')).to.equal('');
      expect(code).to.equal(141);
      expect(stderr).not.to.contain('error');
    });
  }

  it('does not start the command', async () => {
    const file = join(tempDirectory(), 'ran');
    expect((await startRedirected(`run x -o name -- touch ${file}`, FULL).exited).code).to.equal(1);
    expect(existsSync(file)).to.equal(false);
  });

  it('leaves a lock held that an earlier acquire took', async () => {
    await succeed(lease('acquire x --holder h'));
    expect((await startRedirected('acquire x --holder h', FULL).exited).code).to.equal(1);
    expect(await holderOf('x')).to.equal('h');
  });

  it('gives the lock back when acquire is interrupted before its token is read', async () => {
    const acquiring = startRedirected('acquire x --ttl 2h', `>${stuckPipe().path}`);
    await acquiring.waitFor('acquired');
    acquiring.kill('SIGTERM');
    await untilFree();
    expect((await acquiring.exited).code).to.equal(143);
  });

  for (const command of ['', '-- true']) {
    it(`still lets "heartbeat x --rm -o json ${command}" delete its Lease`, async () => {
      const { code } = await startRedirected(`heartbeat x --rm -o json ${command}`, FULL).exited;
      expect(code).to.equal(1);
      expect(await leases().find('x')).to.equal(undefined);
    });
  }

  it('still lets shell delete its pod', async () => {
    const { code, stderr } = await startRedirected('shell --image busybox -o json', FULL).exited;
    expect(code).to.equal(1);
    expect(stderr).to.contain('cannot write to stdout');
    expect((await pods().list({})).items).to.deep.equal([]);
  });

  it('ends list -w without a word, when the reader has gone', async () => {
    await succeed(lease('acquire x'));
    expect(await withReaderGone('list -w')).to.include({ code: 141, stderr: '' });
  });
});
