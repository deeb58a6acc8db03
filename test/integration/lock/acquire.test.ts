import { expect } from 'chai';
import {
  admin,
  createSandbox,
  deleteLease,
  events,
  kubectl,
  lease,
  leases,
  makeLease,
  makeObject,
  microTime,
  namespace,
  sleep,
  startLease,
  startProxy,
  succeed,
  until,
  useNamespace,
} from '../../support/index.js';
import { holderOf, sh, untilQueued } from './holders.js';

const REASON = 'kubectl-lease.io/reason';

describe('acquire, renew and release', () => {
  useNamespace({ user: 'alice' });

  it('holds one lock across separate CI steps', async () => {
    const token = await succeed(kubectl('lease acquire deploy --holder run-7 --ttl 10m'));
    expect(token).to.equal(`${(await leases().get('deploy')).metadata.resourceVersion}\n`);
    for (const verb of ['acquire', 'renew', 'release']) {
      const { code, stderr } = await lease(`${verb} deploy --holder run-8`);
      expect(code, verb).to.equal(75);
      expect(stderr).to.contain('held by "run-7"');
    }
    const env = { KUBECTL_LEASE_HOLDER: 'run-7' };
    expect(
      BigInt(await succeed(lease('acquire deploy --ttl 10m', { env }))) > BigInt(token),
    ).to.equal(true);
    await succeed(kubectl('lease renew deploy --holder run-7'));
    expect((await leases().get('deploy')).spec).to.include({
      leaseDurationSeconds: 600,
      leaseTransitions: 0,
    });
    expect(await succeed(kubectl('lease release deploy', { env }))).to.equal(
      'lease.coordination.k8s.io/deploy released\n',
    );
    await succeed(lease('acquire deploy --holder run-8'));
    expect((await leases().get('deploy')).spec).to.include({
      holderIdentity: 'run-8',
      leaseTransitions: 1,
    });
  });

  it('gives the lock to exactly one of many scripts on one host', async () => {
    const results = await Promise.all([1, 2, 3, 4, 5].map(() => lease('acquire x')));
    expect(results.map(({ code }) => code).sort()).to.deep.equal([0, 75, 75, 75, 75]);
    await succeed(lease('release x'));
  });

  it('releases a free or missing lock, but does not renew one', async () => {
    await makeLease('free', { holderIdentity: '' });
    for (const name of ['free', 'missing']) {
      expect((await lease(`release ${name}`)).code).to.equal(0);
      expect((await lease(`renew ${name}`)).code).to.equal(76);
    }
    expect((await leases().list({})).items.map(({ spec }) => spec)).to.deep.equal([
      { holderIdentity: '' },
    ]);
  });

  it('lets anyone renew a Lease that is held in its own name, but not shorten it', async () => {
    await succeed(lease('create agent --ttl 60s'));
    const { code, stderr } = await lease('renew agent --ttl 5s --context bob');
    expect(code).to.equal(0);
    expect(stderr).to.contain('the ttl stays 60s');
    await succeed(lease('renew agent --ttl 5s --force'));
    expect((await leases().get('agent')).spec).to.include({
      holderIdentity: 'agent',
      leaseDurationSeconds: 5,
    });
  });

  it("goes by the stored duration, not by the contender's ttl", async () => {
    await makeLease('x', {
      holderIdentity: 'other',
      leaseDurationSeconds: 30,
      renewTime: microTime(),
    });
    expect((await lease('acquire x --ttl 1s --timeout 4s')).code).to.equal(75);
    expect(await holderOf('x')).to.equal('other');
  });

  it('lets a one-shot command take over a lock that was made from an empty Lease', async () => {
    expect((await makeLease('x')).metadata.managedFields).to.equal(undefined);
    await succeed(lease('acquire x --holder dead --ttl 6s'));
    await until(async () => (await succeed(lease('list x'))).includes('Expired'), {
      intervalMs: 500,
    });
    await succeed(lease('acquire x --holder next'));
  });

  it("begins a new tenure when it takes over from a dead script's default holder", async () => {
    await succeed(lease('acquire x --ttl 1s --reason old'));
    await succeed(lease('acquire x --wait'));
    const { spec, metadata } = await leases().get('x');
    expect([spec?.leaseTransitions, metadata.annotations?.[REASON]]).to.deep.equal([1, undefined]);
  });

  it('never takes a held Lease that has no duration', async () => {
    await makeLease('x', { holderIdentity: 'terraform', renewTime: microTime(-86_400) });
    const { code, stderr } = await lease('acquire x --timeout 1s');
    expect(code).to.equal(75);
    expect(stderr).to.contain('never expires');
  });

  it('respects a holder whose clock is an hour slow, and outlasts one whose clock is a year fast', async () => {
    const held = { holderIdentity: 'other', leaseDurationSeconds: 3 };
    let slow = await makeLease('slow', { ...held, renewTime: microTime(-3600) });
    await makeLease('fast', { ...held, renewTime: microTime(365 * 86_400) });
    const [onSlow, onFast] = [
      startLease('acquire slow --timeout 7s'),
      startLease('acquire fast --wait'),
    ];
    while (onSlow.running) {
      slow = await leases().save({ ...slow, spec: { ...held, renewTime: microTime(-3600) } });
      await sleep(500);
    }
    expect([(await onSlow.exited).code, (await onFast.exited).code]).to.deep.equal([75, 0]);
  });

  it('finds out that a write without a reply was applied, even under the default holder', async () => {
    const proxy = await startProxy({ user: 'alice' });
    const dropped = proxy.dropReply(({ write }) => write).times(1);
    const token = await succeed(lease('acquire x', proxy));
    expect(dropped.caught).to.have.length(1);
    expect(token.trim()).to.equal((await leases().get('x')).metadata.resourceVersion);
  });

  it('does not bring back a Lease that was deleted between its read and its write', async () => {
    await succeed(lease('acquire x --holder me'));
    const proxy = await startProxy({ user: 'alice' });
    const held = proxy.hold(({ write }) => write).times(1);
    const renewal = lease('renew x --holder me', proxy);
    await until(() => held.caught.length);
    await deleteLease('x');
    held.release();
    expect((await renewal).code).to.equal(76);
    expect(await leases().find('x')).to.equal(undefined);
  });

  it('keeps waiting through an outage', async () => {
    await succeed(lease('acquire x --holder first'));
    const proxy = await startProxy({ user: 'alice' });
    const waiter = startLease('acquire x --holder second --wait', proxy);
    await waiter.waitFor('number 1 in the queue');
    proxy.cut();
    proxy.cutConnections();
    await waiter.waitFor('trying again');
    await succeed(lease('release x --holder first'));
    proxy.heal();
    expect((await waiter.exited).code).to.equal(0);
    expect(await holderOf('x')).to.equal('second');
  });

  it('changes nothing in a dry run, and prints the Lease with -o', async () => {
    const planned = JSON.parse(await succeed(lease('acquire x --holder me --dry-run -o json')));
    expect(planned).to.deep.nested.include({ kind: 'Lease', 'spec.holderIdentity': 'me' });
    expect(await leases().find('x')).to.equal(undefined);
    await succeed(lease('acquire x --holder me'));
    const before = await leases().get('x');
    for (const args of [
      'renew x --holder me',
      'release x --holder me',
      'break x',
      'break x --now',
    ]) {
      expect(await succeed(lease(`${args} --dry-run`))).to.contain('(server dry run)');
    }
    expect(await leases().get('x')).to.deep.equal(before);
    expect(await events()).to.deep.equal([]);
  });

  it("needs --force for another program's Lease in kube-system", async () => {
    const name = `theirs-${namespace()}`;
    const manifest = {
      apiVersion: 'coordination.k8s.io/v1',
      kind: 'Lease',
      metadata: { name },
      spec: { holderIdentity: 'me', leaseDurationSeconds: 60 },
    };
    const where = '-n kube-system --context admin';
    await succeed(kubectl(`create -f - ${where}`, { input: JSON.stringify(manifest) }));
    for (const verb of [
      'acquire --holder me',
      'renew --holder me',
      'release --holder me',
      'break',
    ]) {
      const { code, stderr } = await lease(`${verb} ${name} ${where}`);
      expect(code, verb).to.equal(1);
      expect(stderr).to.contain('needs --force');
    }
    await succeed(lease(`release ${name} --holder me --force ${where}`));
    expect((await admin().leases('kube-system').get(name)).spec?.holderIdentity).to.equal('');
  });

  describe('--holder-from', () => {
    const deployment = (name: string) => ({
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata: { name },
      spec: {
        replicas: 0,
        selector: { matchLabels: { app: name } },
        template: {
          metadata: { labels: { app: name } },
          spec: { containers: [{ name, image: 'busybox' }] },
        },
      },
    });

    it('refuses while another resource holds the lock, and takes over once it has expired', async () => {
      await Promise.all([makeObject(deployment('a')), makeObject(deployment('b'))]);
      await succeed(lease('acquire x --holder-from deployment/a --ttl 1m'));
      expect(await holderOf('x')).to.equal(`deployment.${namespace()}.a`);
      expect((await lease('acquire x --holder-from deploy/b --ttl 1s')).code).to.equal(75);
      await succeed(lease('acquire x --holder-from deployments.apps/a --ttl 1s'));
      await succeed(lease('wait x --for expired'));
      await succeed(lease('acquire x --holder-from Deployment/b --ttl 1s'));
      expect(await holderOf('x')).to.equal(`deployment.${namespace()}.b`);
    });

    it('takes a lock in another context for a resource in the current one', async () => {
      await makeObject(deployment('x'));
      const edge = await createSandbox();
      await succeed(
        kubectl(
          `config set-context edge --cluster local --user alice --namespace ${edge.namespace}`,
        ),
      );
      await succeed(
        kubectl('lease acquire site --holder-from deployment/x --ttl 1s --context edge'),
      );
      expect((await admin().leases(edge.namespace).get('site')).spec).to.include({
        holderIdentity: `deployment.${namespace()}.x`,
        leaseDurationSeconds: 1,
      });
    });

    it('names a kind or an object that does not exist', async () => {
      expect(await lease('acquire x --holder-from gizmo/a')).to.include({
        code: 1,
        stderr: `error: the server doesn't have a resource type "gizmo"\n`,
      });
      expect(await lease('acquire x --holder-from job/a')).to.include({
        code: 1,
        stderr: `error: jobs.batch "a" not found in namespace ${namespace()}\n`,
      });
      expect(await leases().find('x')).to.equal(undefined);
    });
  });
});

describe('break', () => {
  useNamespace({ user: 'alice' });

  it('lifts a two-hour freeze that a colleague saw and checked', async () => {
    await succeed(
      kubectl([
        'lease',
        'acquire',
        'deploy',
        '--ttl',
        '2h',
        '--holder',
        'alice',
        '--reason',
        'incident 4711',
      ]),
    );
    const asBob = (args: string) => kubectl(`lease ${args} --context bob`);
    expect(await succeed(asBob('list -o wide'))).to.match(
      /deploy +Live +alice .* incident 4711 +120m/,
    );
    const check = await asBob('wait deploy --timeout 0');
    expect(check.code).to.equal(75);
    expect(check.stderr).to.contain('held by "alice" (incident 4711)');

    const careful = await asBob('break deploy --reason over');
    expect(careful.stderr).to.match(/free in 1\d\dm.*--now/);
    expect((await leases().get('deploy')).spec).to.include({
      holderIdentity: 'broken-by:bob',
      leaseDurationSeconds: 7200,
      leaseTransitions: 1,
    });
    expect((await lease('renew deploy --holder alice')).code).to.equal(75);
    expect((await lease('acquire deploy')).code).to.equal(75);
    const [event] = await events();
    expect(event.reason).to.equal('LockBroken');
    expect(event.message).to.match(/^bob \(.*\) took the lock from "alice": over$/);

    await succeed(asBob('break deploy --now'));
    await succeed(asBob('wait deploy --timeout 0'));
    expect((await leases().get('deploy')).metadata.annotations?.[REASON]).to.equal(undefined);
  });

  it('keeps the next holder out until a holder that cannot hear of it has stopped', async () => {
    const proxy = await startProxy({ user: 'alice' });
    const old = startLease(
      ['run', 'x', '--ttl', '5s', ...sh('trap "" TERM; echo $$; sleep 60')],
      proxy,
    );
    const [pid] = await old.waitFor(/\d+/);
    const next = startLease(['run', 'x', ...sh(`ps -o stat= -p ${pid} | grep -v Z; true`)]);
    await untilQueued(1);
    proxy.stall();
    await succeed(lease('break x --wait'));
    expect(await next.exited).to.include({ code: 0, stdout: '' });
    expect((await old.exited).code).to.equal(76);
  });

  it('leaves the lock free with --wait, and does nothing to a free one', async () => {
    await succeed(lease('acquire x --ttl 3s'));
    await succeed(lease('break x --wait'));
    expect(await holderOf('x')).to.equal('');
    expect(await succeed(lease('break x'))).to.equal(
      'lease.coordination.k8s.io/x is already free\n',
    );
    expect(await events()).to.have.length(1);
    expect((await lease('break missing')).code).to.equal(1);
  });

  it('does not break a new holder who came between its read and its write', async () => {
    await succeed(lease('acquire x --holder first'));
    const proxy = await startProxy({ user: 'alice' });
    const held = proxy.hold(({ method }) => method === 'PUT').times(1);
    const breaking = lease('break x', proxy);
    await until(() => held.caught.length);
    await succeed(lease('release x --holder first'));
    await succeed(lease('acquire x --holder second'));
    held.release();
    expect((await breaking).code).to.equal(75);
    expect(await holderOf('x')).to.equal('second');
  });
});
