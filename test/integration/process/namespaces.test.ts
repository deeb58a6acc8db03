import { execFileSync, spawnSync } from 'node:child_process';
import { dirname } from 'node:path';
import { expect } from 'chai';
import {
  lease,
  leases,
  PLUGIN,
  pods,
  startCommand,
  succeed,
  useNamespace,
  words,
  type Args,
} from '../../support/index.js';
import { holderOf, sh } from '../lock/holders.js';

const AS_USER = ['--user', '--map-root-user'];
const NEW_PIDS = ['--pid', '--fork', '--kill-child'];
const CONTAINER = [...NEW_PIDS, '--mount-proc'];

function startUnshared(how: string[], args: Args) {
  // Without /proc, the loader cannot find the libraries that lie beside a Node such as conda's.
  const env = { LD_ORIGIN_PATH: dirname(process.execPath) };
  const argv = [...AS_USER, ...how, process.execPath, PLUGIN, ...words(args)];
  return startCommand('unshare', argv, { env });
}

function signalInit({ pid }: { pid: number }, signal: NodeJS.Signals) {
  process.kill(Number(execFileSync('pgrep', ['-P', String(pid)], { encoding: 'utf8' })), signal);
}

describe('in Linux namespaces, where a user may make them', () => {
  before(function () {
    if (spawnSync('unshare', [...AS_USER, ...CONTAINER, 'true']).status !== 0) this.skip();
  });
  useNamespace({ user: 'alice' });

  describe('as PID 1', () => {
    const stops = [
      ['wait x --for free', 'SIGTERM', 143],
      ['list -w', 'SIGTERM', 143],
      ['list -w', 'SIGINT', 130],
      ['acquire x --wait', 'SIGTERM', 143],
      ['heartbeat y', 'SIGTERM', 0],
    ] as const;
    for (const [args, signal, code] of stops) {
      it(`"${args}" exits ${code} on ${signal}`, async () => {
        await succeed(lease('acquire x --holder other --ttl 1h'));
        const init = startUnshared(CONTAINER, args);
        await init.waitFor(/other|Renewing/);
        signalInit(init, signal);
        expect((await init.exited).code).to.equal(code);
      });
    }

    it('run passes SIGTERM on, and releases the lock', async () => {
      const script = 'trap "exit 7" TERM; echo up; sleep 60 & wait';
      const init = startUnshared(CONTAINER, ['run', 'x', ...sh(script)]);
      await init.waitFor('up');
      signalInit(init, 'SIGTERM');
      expect((await init.exited).code).to.equal(7);
      expect(await holderOf('x')).to.equal('');
    });

    it('run waits for an orphan, but not for its zombie', async () => {
      const init = startUnshared(CONTAINER, ['run', 'x', ...sh('(sleep .5; echo late) &')]);
      expect(await init.exited).to.include({ code: 0, stdout: 'late\n' });
      expect(await holderOf('x')).to.equal('');
    });
  });

  const places = {
    '/proc belongs to another PID namespace': NEW_PIDS,
    'there is no /proc': ['--mount', 'sh', '-c', 'mount -t tmpfs none /proc && exec "$@"', 'sh'],
  };
  for (const [why, how] of Object.entries(places)) {
    describe(`when ${why}`, () => {
      for (const args of [
        'run x -- echo ran',
        'heartbeat x -- echo ran',
        'shell --image busybox --timeout 1s',
      ]) {
        it(`"${args}" refuses in one line, and changes nothing`, async () => {
          const { code, stdout, stderr } = await startUnshared(how, args).exited;
          expect({ code, stdout }).to.deep.equal({ code: 1, stdout: '' });
          expect(stderr).to.match(new RegExp(`^error: .*${why}.*\n$`));
          expect((await leases().list({})).items).to.deep.equal([]);
          expect((await pods().list({})).items).to.deep.equal([]);
        });
      }

      it('a command that runs nothing still works', async () => {
        await succeed(startUnshared(how, 'acquire x --holder h').exited);
        expect(await holderOf('x')).to.equal('h');
      });
    });
  }
});
