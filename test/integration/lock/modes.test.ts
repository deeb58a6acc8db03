import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { GC_LABEL, ONCE_ANNOTATION } from '../../../shared/lease/labels.js';
import { blankLease } from '../../../shared/lease/lease.js';
import { keyedName } from '../../../shared/lock/key.js';
import {
  isAlive,
  kubectl,
  lease,
  leases,
  makeLease,
  namespace,
  startLease,
  startProxy,
  succeed,
  tempDirectory,
  until,
  useNamespace,
} from '../../support/index.js';
import { holderOf, sh, startHolder } from './holders.js';

const names = async () => (await leases().list({})).items.map(({ metadata }) => metadata.name);

describe('run --once', () => {
  useNamespace({ user: 'alice' });

  it('runs again after a failure, and never after a success, even if its reply was lost', async () => {
    expect((await lease(['run', 'db', '--once=v1', ...sh('exit 3')])).code).to.equal(3);
    const proxy = await startProxy({ user: 'alice' });
    const first = await startHolder('db --once=v1 --rm', undefined, {
      kubeconfig: proxy.kubeconfig,
    });
    const waiter = startLease('run db --once=v1 --rm -- echo again');
    await waiter.waitFor('Waiting');
    proxy.dropReply(({ write }) => write);
    expect(await first.finish()).to.include({ code: 0, stderr: '' });
    expect(await succeed(waiter.exited)).to.equal('');
    expect(waiter.stderr).to.contain('"v1" has already succeeded');
    await succeed(lease('gc --all --free'));
    expect(await succeed(lease('describe db')))
      .to.match(/Succeeded once: +v1/)
      .and.match(/Recent holders:\n.*\n.* exit 0 .*\n.* exit 3 /);
  });

  it("has its record spared by the server's collector", async () => {
    const dead = { holderIdentity: 'dead', leaseDurationSeconds: 1 };
    const labels = { [GC_LABEL]: 'true' };
    await makeLease('record', dead, { labels, annotations: { [ONCE_ANNOTATION]: '["v1"]' } });
    await makeLease('plain', dead, { labels });
    await until(async () => !(await leases().find('plain')));
    await succeed(lease('gc --all'));
    expect(await names()).to.eql(['record']);
  });
});

describe('run inside a hold', () => {
  useNamespace({ user: 'alice' });

  it('exits 75 rather than wait for its ancestor, and with --reentrant has its token', async () => {
    const script = `kubectl lease run b -- kubectl lease run a --conflict-exit-code 0 -- echo no
      echo $? $KUBECTL_LEASE_TOKEN
      kubectl lease run b -- kubectl lease run a --reentrant -- printenv KUBECTL_LEASE_TOKEN`;
    const { stdout, stderr } = await lease(['run', 'a', ...sh(script)]);
    expect(stdout, stderr).to.match(/^75 (\d+)\n\1\n$/);
    expect(stderr).to.contain('--reentrant');
    expect(await holderOf('a')).to.equal('');
  });

  it('is dead, with its orphans, before the next holder starts, when the outer run is killed', async () => {
    const step = join(tempDirectory(), 'step.sh');
    // The step's own time to stop is longer than the outer run's.
    writeFileSync(step, `trap '' TERM; echo up $(sleep 100 >&- & echo $!) $$; sleep 100`);
    const inner = `kubectl lease run a --reentrant --ttl 60s --kill-after 30s -- sh ${step}`;
    const outer = await startHolder('a --ttl 60s --kill-after 100ms', inner);
    outer.kill('SIGKILL');
    await until(() => !outer.pids.some(isAlive), { timeoutMs: 10_000 });
    expect(await holderOf('a')).to.not.equal('');
  });

  it('has ended before the next holder starts, when "release" is called', async () => {
    const log = join(tempDirectory(), 'log');
    await succeed(lease('acquire a --holder job --ttl 1h'));
    const script = `trap 'sleep 1; echo step >>${log}; exit' TERM; echo up $$; sleep 100 & wait`;
    const step = await startHolder('a --holder job --reentrant', script);
    const waiter = startLease(['run', 'a', '--holder=job', ...sh(`echo next >>${log}`)]);
    await waiter.waitFor('add --reentrant');
    const { code, stderr } = await lease('release a --holder job');
    expect([code, stderr]).to.eql([
      0,
      'a is free once the steps that run under it have stopped, in 15s at most.\n',
    ]);
    expect((await step.exited).code).to.equal(76);
    await succeed(waiter.exited);
    expect(readFileSync(log, 'utf8')).to.equal('step\nnext\n');
  });
});

describe('the flags of a lock', () => {
  useNamespace({ user: 'alice' });

  it('name one lock by --key in every command', async () => {
    const keyed = (args: string) =>
      succeed(lease([...args.split(' '), '--key', 'feature/Foo_bar']));
    await keyed('acquire deploy --holder a --label team=web');
    const [, description, listed] = await Promise.all([
      keyed('renew deploy --holder a'),
      keyed('describe deploy'),
      keyed('list deploy -o name'),
      keyed('wait deploy --for live --timeout 0'),
    ]);
    expect(description)
      .to.match(/Key: +feature\/Foo_bar\n/)
      .and.contain('team=web');
    expect(listed).to.match(/\/deploy-feature-foo-bar-[0-9a-f]{16}\n$/);
    expect(await keyed('break deploy --now')).to.contain('broken');
    expect(await keyed('release deploy --holder a')).to.contain('already free');
    await keyed('delete deploy');
    expect(await names()).to.eql([]);
  });

  it("hold a freeze over a key that is named by its Lease's own name", async () => {
    const stored = keyedName('web.prod', 'feature/Foo');
    const missing = keyedName('web-eu', 'pr-7');
    const long = 'x'.repeat(70);
    const codes = (...lines: string[]) =>
      Promise.all(lines.map(async (line) => (await lease(line)).code));
    await codes('run web.prod --key feature/Foo -- true', `run ${long} --key a -- true`);
    await codes('acquire web.prod --next --holder f', 'acquire web-eu --next --holder f');
    expect(
      await codes(
        `run ${stored} --no-wait -- true`,
        `wait ${stored} --timeout 0`,
        `acquire ${missing} --holder a`,
        `run ${keyedName(long, 'a')} -- true`,
        'run web-eu-pr-7-0123456789abcdef --no-wait -- true',
      ),
    ).to.eql([75, 75, 75, 1, 0]);
    await succeed(lease('release web-eu --holder f'));
    await succeed(lease(`acquire ${missing} --holder a`));
    expect((await lease('acquire web-eu --next --holder f --timeout 0')).stderr).to.contain(
      'key "pr-7" of lock web-eu is held by "a"',
    );
  });

  it("cost no request for a lock whose name only looks like a key's", async () => {
    const requestsOf = async (name: string) => {
      await succeed(lease(`run ${name} -- true`));
      const proxy = await startProxy();
      await succeed(lease(`run ${name} -- true`, proxy));
      return proxy.requests.filter(({ watch }) => !watch).map(({ method }) => method);
    };
    // The first two go out together: the Lease, and its queue.
    for (const methods of await Promise.all(['build', 'build-0123456789abcdef'].map(requestsOf)))
      expect(methods).to.eql(['GET', 'GET', 'PUT', 'PUT']);
  });

  it('give the --conflict-exit-code for a lock that is taken, and not for an outage', async () => {
    await makeLease('a', { holderIdentity: 'bob' });
    const proxy = await startProxy({ user: 'alice' });
    proxy.answer(({ write }) => write, 500);
    const [taken, outage] = await Promise.all([
      lease('run a --no-wait --conflict-exit-code 0 -- echo ran'),
      lease('run b --timeout 1s --conflict-exit-code 0 -- echo ran', {
        kubeconfig: proxy.kubeconfig,
      }),
    ]);
    expect(taken).to.include({ code: 0, stdout: '' });
    expect(taken.stderr).to.match(/^Skipped: lock a is held by "bob"/);
    expect(outage).to.include({ code: 75, stdout: '' });
  });

  it("leave another program's Lease in place with --rm, and write no history in it", async () => {
    const spec = { holderIdentity: '', leaseDurationSeconds: 15 };
    const input = JSON.stringify({ ...blankLease(namespace(), 'theirs'), spec });
    await succeed(kubectl('create -f -', { input }));
    await succeed(lease('run theirs --rm -- true'));
    expect((await leases().get('theirs')).metadata.annotations).to.equal(undefined);
  });

  it('are refused, with nothing changed, when they make no sense', async () => {
    const cases = {
      'run a --once v1 --slots 2 -- true': 'more than one slot',
      'run a --once= -- true': 'must not be empty',
      'run a --key= -- true': 'must not be empty',
      'run a --conflict-exit-code 256 -- true': '0 to 255',
      'run a --label kubectl-lease.io/pod-backed=true -- true': 'reserved',
      'describe pod/a --key b': 'cannot be a lock',
      'list --key b': 'needs the name',
    };
    for (const [args, message] of Object.entries(cases)) {
      const { code, stderr } = await lease(args);
      expect([code, stderr.includes(message)], `${args}: ${stderr}`).to.eql([2, true]);
    }
    expect(await names()).to.eql([]);
  });
});
