import { expect } from 'chai';
import { blankLease } from '../../../shared/lease/lease.js';
import {
  admin,
  capTtl,
  isAlive,
  leases,
  makePod,
  microTime,
  namespace,
  sleep,
  startLease,
  startPolicy,
  strip,
  until,
  useNamespace,
  type Mutation,
} from '../../support/index.js';
import { exits, leaseNames, reapLabelOf, renewals, writeAsOther } from '../plugin/scenery.js';
import { holderOf, sh, startHolder, untilQueued } from './holders.js';

const rename: Mutation = ({ spec }) =>
  spec?.holderIdentity && Object.assign(spec, { holderIdentity: 'policy' });

describe('under an admission policy', () => {
  useNamespace();

  it('that cuts the ttl, run and heartbeat go by what was stored, and nothing overlaps', async () => {
    const policy = await startPolicy();
    const early = await startHolder('early --ttl 60s', "trap '' TERM; echo up $$; read line");
    policy.mutate = capTtl(5);
    // Any write brings the policy to bear on a hold that began before it.
    await leases().patch('early', { metadata: { labels: { a: 'b' } } });
    const late = await startHolder('late --ttl 60s');
    expect(late.stderr).to.include('going by a ttl of 5s');
    const beating = startLease('heartbeat member --ttl 60s');
    const waiters = ['early', 'late'].map((name) =>
      startLease(['run', name, '--ttl', '60s', ...sh('echo ran')]),
    );
    await untilQueued(2);
    await sleep(9000);
    expect(waiters.map(({ stdout }) => stdout)).to.eql(['', '']);
    await exits(0, 'wait member --for live --timeout 0');
    expect(beating.stderr).to.include('going by a ttl of 5s');
    // Nor does the holder fight the policy.
    expect(policy.reviews).to.be.below(150);

    early.kill('SIGSTOP');
    await waiters[0].waitFor('ran');
    expect(isAlive(early.pids[0])).to.equal(false);
    expect((await late.finish()).code).to.equal(0);
    await waiters[1].waitFor('ran');
  });

  it('that cuts the ttl, a command that will not renew fails, and leaves nothing armed', async () => {
    await makePod('web');
    await exits(0, 'acquire held --holder h --ttl 1h');
    const spec = { holderIdentity: 'other', leaseDurationSeconds: 30, renewTime: microTime() };
    await writeAsOther({ ...blankLease(namespace(), 'foreign'), spec });
    const policy = await startPolicy(capTtl(30));
    for (const line of [
      'acquire x --ttl 1h',
      'create pod/web --ttl 1h',
      'renew held --holder h',
      'reaper pause --for 1h',
      'break foreign',
    ]) {
      expect((await exits(1, line)).stderr).to.match(/with a ttl of 30s, not (60m|60s): an adm/);
    }
    expect([await holderOf('x'), await holderOf('foreign')]).to.eql(['', 'other']);
    expect(await leaseNames()).not.to.include('web');
    expect(await reapLabelOf('web')).to.equal(undefined);
    policy.mutate = capTtl(4);
    expect((await exits(1, 'run y -- echo ran')).stdout).to.equal('');
  });

  it('that changes the holder or strips a mark, each command names it, and runs nothing', async () => {
    await makePod('web');
    await exits(0, 'acquire job --holder h --ttl 1h');
    await exits(0, 'create env --ttl 1h');
    const policy = await startPolicy();
    for (const [mutate, line, message] of [
      [rename, 'run a -- echo ran', 'the holder "policy"'],
      [rename, 'create m', 'the holder "policy"'],
      [strip('slots'), 'run b --slots 2 -- echo ran', 'kubectl-lease.io/slots'],
      [strip('exclusive'), 'acquire c --next', 'kubectl-lease.io/exclusive'],
      [strip('steps'), 'run job --reentrant --holder h -- echo ran', 'kubectl-lease.io/steps'],
      [strip('clients'), 'heartbeat n --rm -- echo ran', 'kubectl-lease.io/clients'],
      [strip('clients'), 'heartbeat o --holder h --rm -- echo ran', 'kubectl-lease.io/clients'],
      [strip('owns-objects'), 'adopt env pod/web', 'kubectl-lease.io/owns-objects'],
      [strip('reap'), 'keep pod/web', 'pod/web is not kept'],
    ] as const) {
      policy.mutate = mutate;
      const { stdout, stderr } = await exits(1, line);
      expect(stdout).to.equal('');
      expect(stderr).to.include(message).and.include('admission policy');
    }
    expect(await Promise.all(['a', 'b', 'c', 'job'].map(holderOf))).to.eql(['', '', '', 'h']);
    policy.mutate = strip('once');
    expect((await exits(0, 'run d --once v -- true')).stderr).to.include('may not be recorded');
  });

  it('that puts back the marks of an armed Namespace, keep does not say that it is kept', async () => {
    const line = `namespace/${namespace()} --context admin`;
    await exits(0, `create ${line} --force --ttl 1h`);
    const { labels, annotations } = (await admin().namespaces().get(namespace())).metadata;
    const policy = await startPolicy(
      ({ kind, metadata }) =>
        kind === 'Namespace' && Object.assign(metadata, { labels, annotations }),
    );
    expect((await exits(1, `keep ${line}`)).stderr).to.include('as armed');
    policy.mutate = undefined;
    await exits(0, `keep ${line}`);
  });

  it('that spoils tickets, a waiter waits unordered; and a renewal that it spoils ends the run', async () => {
    const holder = await startHolder('x --ttl 5s');
    const policy = await startPolicy(strip('ticket'));
    const waiter = startLease('run x -- echo ran');
    await waiter.waitFor(/waiting unordered.*kubectl-lease.io\/ticket/);
    await until(async () => (await leaseNames()).length === 1);
    await renewals('x');
    waiter.kill();
    policy.mutate = rename;
    expect((await holder.exited).code).to.equal(76);
  });
});
