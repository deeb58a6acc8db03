import { spawnSync } from 'node:child_process';
import { chmodSync, writeFileSync } from 'node:fs';
import { uptime } from 'node:os';
import { dirname, join } from 'node:path';
import { expect } from 'chai';
import {
  afterTest,
  environment,
  isAlive,
  lease,
  leases,
  PLUGIN,
  projectPath,
  startCommand,
  startProxy,
  succeed,
  tempDirectory,
  until,
  useNamespace,
  type Background,
} from '../../support/index.js';
import { holderOf, parentOf, sh } from '../lock/holders.js';

/** The pids on the line that begins with `up`. They are killed after the test. */
async function pidsOf(job: Background) {
  const pids = (await job.waitFor(/up ([\d ]+)\r?\n/))[1].split(' ').map(Number);
  afterTest(() => pids.filter(isAlive).forEach((pid) => process.kill(pid, 'SIGKILL')));
  return pids;
}

function fileOf(name: string, text: string) {
  const path = join(tempDirectory(), name);
  writeFileSync(path, text);
  return path;
}

/** The watchdog is started from the same file, so it too takes the machine for a Mac. */
const asOnMac = () =>
  fileOf(
    'plugin.cjs',
    `Object.defineProperty(process, 'platform', { value: 'darwin' }); require(${JSON.stringify(PLUGIN)});`,
  );

describe('on Linux', () => {
  before(function () {
    if (process.platform !== 'linux') this.skip();
  });
  useNamespace({ user: 'alice' });

  for (const [table, plugin] of Object.entries({ '/proc': () => PLUGIN, ps: asOnMac })) {
    describe(`a daemon of the command, by ${table}`, () => {
      const DAEMON = `echo up $(setsid -f sh -c 'trap "" TERM; echo $$; exec sleep 60 >&- 2>&-') $$; read line`;
      const start = (name: string) =>
        startCommand(
          process.execPath,
          [plugin(), 'run', name, '--kill-after=200ms', ...sh(DAEMON)],
          {
            input: null,
          },
        );

      it("is killed with the plugin, with the watchdog, or when the lock is lost, and another run's is not", async () => {
        const jobs = ['clean', 'killed', 'unwatched', 'lost'].map(start);
        const [clean, killed, unwatched, lost] = await Promise.all(jobs.map(pidsOf));
        jobs[0].write('\n');
        await succeed(jobs[0].exited);
        jobs[1].kill('SIGKILL');
        process.kill(parentOf(unwatched[1]), 'SIGKILL');
        await succeed(lease('break lost --now'));
        const results = await Promise.all(jobs.map((job) => job.exited));
        expect(results.map(({ code }) => code)).to.eql([0, 137, 1, 76]);
        const alive = [clean, killed, unwatched, lost].map(([daemon]) => isAlive(daemon));
        expect(alive).to.eql([true, false, false, false]);
      });
    });
  }

  describe('by ps, as on macOS', () => {
    const lines = {
      'that leads its group, beside a reader': (run: string) => `set -m; ${run} | cat`,
      'in the group of a script': (run: string) => `${run}; true`,
    };
    for (const [title, line] of Object.entries(lines)) {
      it(`run in a terminal, ${title}, waits for a child in the background`, async () => {
        const clear = title.includes('leads') ? 'env -i' : '';
        const command = fileOf('command.sh', `${clear} /bin/sleep 60 & echo up $!`);
        const script = fileOf(
          'job.sh',
          line(`${process.execPath} ${asOnMac()} run x -- sh ${command}`),
        );
        // However slow this machine is, every process seems to have started in the same second.
        const ps = fileOf('ps', `#!/bin/sh\n/bin/ps "$@" | sed -E 's/(:[0-9]{2}){2} /:00:00 /'`);
        chmodSync(ps, 0o755);
        const env = { PATH: `${dirname(ps)}:${environment().PATH}` };
        const job = startCommand('script', ['-qec', `bash ${script}`, '/dev/null'], {
          input: null,
          env,
        });
        const [child] = await pidsOf(job);
        await job.waitFor(`left running: ${child}\r`);
        expect(await holderOf('x')).to.not.equal('');
        process.kill(child);
        await succeed(job.exited);
        expect(await holderOf('x')).to.equal('');
      });
    }

    it('run refuses in one line without ps, and changes nothing', async () => {
      const args = [asOnMac(), 'run', 'x', '--', '/bin/echo', 'ran'];
      const env = { PATH: tempDirectory() };
      expect(await startCommand(process.execPath, args, { env }).exited).to.include({
        code: 1,
        stdout: '',
        stderr: "error: cannot keep track of a command's processes: ps was not found\n",
      });
      expect(await leases().find('x')).to.equal(undefined);
    });
  });

  describe('death by a real-time signal', () => {
    it('is a failure, which --once does not record', async () => {
      const once = (script: string) => lease(['run', 'x', '--once', 'v1', ...sh(script)]);
      expect((await once('kill -34 $$')).code).to.equal(162);
      expect((await once('kill -USR1 $PPID; sleep .1; kill -64 $$')).code).to.equal(192);
      expect(await once('echo ran')).to.include({ code: 0, stdout: 'ran\n' });
    });

    it('is a failure under a heartbeat', async () => {
      expect((await lease(['heartbeat', 'x', ...sh('kill -34 $$')])).code).to.equal(162);
    });
  });

  describe('a machine that wakes after the lock has expired, with no network', () => {
    const UNSHARE = ['--user', '--map-root-user', '--mount'];
    before(function () {
      if (spawnSync('unshare', [...UNSHARE, 'true']).status !== 0) this.skip();
    });

    /** To a process, sleep is a leap of the uptime while its own clock and timers stand still. */
    async function startSleeper(argv: string[]) {
      const proxy = await startProxy({ user: 'alice' });
      const later = fileOf('uptime', `${uptime() + 7200} 0\n`);
      const script = `"$@" & read line; mount --bind ${later} /proc/uptime; wait $!`;
      const args = [...UNSHARE, 'sh', '-c', script, 'sh', process.execPath, ...argv];
      const job = startCommand('unshare', args, { kubeconfig: proxy.kubeconfig, input: null });
      const [pid] = await pidsOf(job);
      const wake = () => {
        proxy.stall();
        job.write('\n');
      };
      return { job, pid, wake };
    }

    for (const survivor of ['the watchdog', 'the plugin']) {
      it(`has ${survivor} kill the command at once`, async () => {
        const command = sh('trap "" TERM; echo up $$; exec sleep 600');
        const { pid, wake } = await startSleeper([PLUGIN, 'run', 'x', '--ttl=1h', ...command]);
        const watchdog = parentOf(pid);
        process.kill(survivor === 'the plugin' ? watchdog : parentOf(watchdog), 'SIGSTOP');
        wake();
        await until(() => !isAlive(pid));
      });
    }

    it("aborts the signal of the library's lock at once", async () => {
      const program = `require(${JSON.stringify(projectPath('dist/library.cjs'))}).withLock(
        { name: 'x', ttlSeconds: 3600 },
        ({ signal }) => new Promise(() => {
          signal.onabort = () => console.log(signal.reason.message);
          console.log('up', process.pid);
        }))`;
      const { job, wake } = await startSleeper(['-e', program]);
      wake();
      await job.waitFor('lost the lock x: it could not be renewed in time');
    });
  });

  describe('bytes that are not UTF-8', () => {
    const bash = (line: string) => startCommand('bash', ['-c', line]).exited;

    it('are refused by name in an argument or a variable, and nothing is changed', async () => {
      const cases = {
        [String.raw`kubectl lease run x -- echo $'\xef\xbf\xbd' $'caf\xe9'`]: '"caf\ufffd"',
        [String.raw`kubectl lease acquire x --key $'caf\xe9'`]: '"caf\ufffd"',
        [String.raw`A=$'caf\xe9' kubectl lease run x -- true`]: 'the variable "A"',
        [String.raw`env $'\xe9=1' kubectl lease heartbeat x -- true`]: 'the variable "\ufffd"',
        [String.raw`KUBECTL_LEASE_HOLDER=$'\xe9' kubectl lease acquire x`]:
          'the variable "KUBECTL_LEASE_HOLDER"',
      };
      const check = async ([line, name]: string[]) => {
        const { code, stderr } = await bash(line);
        expect(code, line).to.equal(2);
        expect(stderr).to.contain(`error: ${name} is not UTF-8`);
      };
      await Promise.all(Object.entries(cases).map(check));
      expect((await leases().list({})).items).to.eql([]);
    });

    it('are not confused with a real U+FFFD, and do not matter where nothing is run', async () => {
      const args = ['run', 'x', ...sh('echo "$0$A"'), 'a\ufffd'];
      expect(await succeed(lease(args, { env: { A: 'b\ufffd' } }))).to.equal('a\ufffdb\ufffd\n');
      await succeed(bash(String.raw`A=$'\xe9' kubectl lease list`));
    });
  });
});
