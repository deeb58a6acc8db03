import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import {
  afterTest,
  isAlive,
  lease,
  startCommand,
  tempDirectory,
  until,
  useNamespace,
} from '../../support/index.js';
import { finishedAfterHangup } from '../process/hangup.js';
import { holderOf, parentOf, sh } from './holders.js';

/** Types the command at an interactive shell in a pseudo-terminal, so that job control is real. */
function typeInTerminal(flags: string, script: string) {
  const file = join(tempDirectory(), 'command.sh');
  writeFileSync(file, script);
  const shell = 'bash --norc --noprofile -i';
  const args =
    process.platform === 'linux'
      ? ['-qec', shell, '/dev/null']
      : ['-q', '/dev/null', ...shell.split(' ')];
  const terminal = startCommand('script', args, {
    input: null,
    env: { SHELL: '/bin/sh', HISTFILE: '/dev/null' },
  });
  terminal.write(`kubectl lease run x ${flags} -- sh ${file}\n`);
  const exitCode = async () => {
    await until(async () => (await holderOf('x')) === '');
    terminal.write('echo "code=$?"\n');
    return Number((await terminal.waitFor(/code=(\d+)/))[1]);
  };
  const pids = async () => {
    const found = (await terminal.waitFor(/up ([\d ]+)\r\n/))[1].split(' ').map(Number);
    afterTest(() => found.filter(isAlive).forEach((pid) => process.kill(pid, 'SIGKILL')));
    return found;
  };
  return Object.assign(terminal, { exitCode, pids });
}

const survivors = (pids: number[]) =>
  lease(['run', 'x', ...sh(`ps -o stat=,pid= -p ${pids.join(',')} | grep -v Z; true`)]);

describe('run in a terminal', () => {
  useNamespace({ user: 'alice' });

  it('lets the command prompt on /dev/tty', async () => {
    const terminal = typeInTerminal(
      '',
      'printf "Password: " >/dev/tty; read word </dev/tty; echo "got $word"; exit 5',
    );
    await terminal.waitFor('Password: ');
    terminal.write('sesame\n');
    await terminal.waitFor('got sesame');
    expect(await terminal.exitCode()).to.equal(5);
  });

  it('passes Ctrl-C on exactly once, and holds the lock through the clean-up', async () => {
    const script = `exec perl -e '$| = 1; $SIG{INT} = sub { $n++ }; print "up $$\\n";
      sleep 1 until $n; print "cleaning\\n"; select undef, undef, undef, 0.1 for 1..10; <STDIN>; exit 40 + $n'`;
    const terminal = typeInTerminal('', script);
    await terminal.pids();
    terminal.write('\x03');
    await terminal.waitFor('cleaning');
    expect(await holderOf('x')).to.not.equal('');
    terminal.write('\n');
    expect(await terminal.exitCode()).to.equal(41);
  });

  it('exits 130 on Ctrl-C, and ends background jobs that are deaf to it', async () => {
    const terminal = typeInTerminal('', 'sleep 60 & echo up $$ $!; wait');
    const pids = await terminal.pids();
    terminal.write('\x03');
    expect(await terminal.exitCode()).to.equal(130);
    expect(pids.filter(isAlive)).to.deep.equal([]);
  });

  it('waits for an orphan that has cleared its environment', async () => {
    const terminal = typeInTerminal('', 'env -i /bin/sleep 60 & echo up $!; sleep 0.3');
    const [orphan] = await terminal.pids();
    await terminal.waitFor(`left running: ${orphan}`);
    expect(await holderOf('x')).to.not.equal('');
    process.kill(orphan);
    expect(await terminal.exitCode()).to.equal(0);
  });

  it('finishes under nohup when the terminal closes', async function () {
    if (process.platform !== 'linux') this.skip();
    const lines = [
      'nohup kubectl lease RUN >log 2>&1 </dev/null &',
      // Each of these leaves only one trace of nohup.
      'nohup env -u _ kubectl lease RUN >log 2>&1 &',
      'nohup env -u _ kubectl lease RUN </dev/null &',
      `nohup bash -c 'kubectl lease RUN; true' >log 2>&1 </dev/null &`,
    ];
    expect(await finishedAfterHangup(lines)).to.eql([true, true, true, true]);
  });

  const STUBBORN =
    'trap "" TERM; sleep 60 & child=$!; orphan=$(sleep 60 >/dev/null & echo $!); echo up $$ $child $orphan; wait';

  it('kills the whole tree before the lock passes on, after SIGKILL', async () => {
    const pids = await typeInTerminal('--ttl 5s', STUBBORN).pids();
    process.kill(parentOf(parentOf(pids[0])), 'SIGKILL');
    expect(await survivors(pids)).to.include({ code: 0, stdout: '' });
  });

  it('kills a command that Ctrl-Z has suspended before the lock passes on', async () => {
    const terminal = typeInTerminal('--ttl 5s', STUBBORN);
    const pids = await terminal.pids();
    terminal.write('\x1a');
    await terminal.waitFor('Stopped');
    expect(await survivors(pids)).to.include({ code: 0, stdout: '' });
    terminal.write('fg; echo "code=$?"\n');
    await terminal.waitFor('code=76');
  });
});
