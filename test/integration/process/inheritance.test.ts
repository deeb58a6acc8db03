import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import {
  startCommand,
  startProxy,
  succeed,
  tempDirectory,
  until,
  useNamespace,
} from '../../support/index.js';
import { startHolder, untilQueued } from '../lock/holders.js';
import { untilRenewed } from './stuck-pipe.js';

const WRAPPERS = ['run x --ttl 5s', 'heartbeat x --interval 200ms'];
const REPORT_MODE = `perl -MFcntl -e 'print fcntl(STDERR, F_GETFL, 0) & O_NONBLOCK ? "non-blocking\\n" : "blocking\\n"'`;

const bash = (script: string, options?) =>
  startCommand('bash', ['-o', 'pipefail', '-c', script], { input: null, ...options });

describe('a pipe that the command shares with us', () => {
  useNamespace({ user: 'alice' });

  it('takes all the output of a command that waited for its lock', async () => {
    const holder = await startHolder('x');
    const waiter = bash(
      `kubectl lease run x -- sh -c 'sleep .3; seq 300000' 2>&1 | { read -r note; read -r first; sleep .5; tail -n 1; }`,
    );
    await untilQueued(1);
    await holder.finish();
    expect(await waiter.exited).to.include({ code: 0, stdout: '300000\n' });
  });

  for (const wrapper of WRAPPERS) {
    it(`stays blocking when "${wrapper}" loses a connection, and after it`, async () => {
      const proxy = await startProxy({ user: 'alice' });
      const script = join(tempDirectory(), 'command.sh');
      writeFileSync(script, `echo up; read line; ${REPORT_MODE}`);
      const line = `{ kubectl lease ${wrapper} -- sh ${script}; ${REPORT_MODE}; } 2>&1 | cat`;
      const job = bash(line, proxy);
      await job.waitFor('up');
      proxy.cutConnections();
      await untilRenewed('x', 1);
      job.write('\n');
      const modes = (await succeed(job.exited)).match(/^.*blocking$/gm);
      expect(modes).to.deep.equal(['blocking', 'blocking']);
    });
  }

  it('stays blocking for its other writers while list -w rides out a lost connection', async () => {
    const proxy = await startProxy({ user: 'alice' });
    const job = bash(`{ kubectl lease list -w & read line; ${REPORT_MODE}; } 2>&1 | cat`, proxy);
    const watches = () => proxy.requests.filter(({ watch }) => watch).length;
    await until(() => watches() === 1);
    proxy.cutConnections();
    await until(() => watches() > 1);
    job.write('\n');
    expect((await job.waitFor(/^.*blocking$/m))[0]).to.equal('blocking');
  });
});

describe('the descriptors of a command, on Linux', () => {
  before(function () {
    if (process.platform !== 'linux') this.skip();
  });
  useNamespace({ user: 'alice' });

  for (const wrapper of WRAPPERS) {
    it(`can be read and written under "${wrapper}"`, async () => {
      const file = join(tempDirectory(), 'out');
      const command = `sh -c 'cat /dev/fd/11 - /dev/fd/200 <&3 >&5'`;
      const open = `11< <(echo a) 3<<<b 200< <(echo c) 5>${file}`;
      await succeed(bash(`kubectl lease ${wrapper} -- ${command} ${open}`).exited);
      expect(readFileSync(file, 'utf8')).to.equal('a\nb\nc\n');
    });
  }

  for (const open of ['', '3</dev/null 4>&1 7</dev/zero 16</dev/null 21>&2 900</dev/null']) {
    it(`are the caller's and none of ours, given "${open}"`, async () => {
      const listing = (prefix: string) =>
        succeed(bash(`${prefix} sh -c 'ls /proc/$$/fd; true' ${open}`).exited);
      expect(await listing('kubectl lease run x --')).to.equal(await listing(''));
    });
  }

  for (const open of ['', '3</dev/null', '3</dev/null 5</dev/null 6</dev/null']) {
    it(`include make's jobserver, when make was given "${open}"`, async () => {
      const cwd = tempDirectory();
      // Each of the two jobs succeeds only if the other runs beside it.
      const meet = `touch $@.up; for i in $$(seq 100); do [ -e a.up -a -e b.up ] && exit; sleep .1; done; false`;
      const rules = `all:\n\t@kubectl lease run x -- $(MAKE) -s a b\na b:\n\t@${meet}\n`;
      writeFileSync(join(cwd, 'Makefile'), rules);
      expect(await bash(`make -j4 ${open}`, { cwd }).exited).to.include({ code: 0, stderr: '' });
    });
  }
});
