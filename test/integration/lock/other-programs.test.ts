import { expect } from 'chai';
import { blankLease, type LeaseSpec } from '../../../shared/lease/lease.js';
import {
  events,
  kubectl,
  leases,
  makePod,
  microTime,
  namespace,
  sleep,
  succeed,
  useNamespace,
} from '../../support/index.js';
import { age, exits, leaseNames, rowsOf, writeAsOther } from '../plugin/scenery.js';
import { expectPods, outlast, REAP } from '../server/scene.js';

/** Changes only these fields, as a program does that reads the Lease and writes it back. */
async function change(name: string, spec: LeaseSpec) {
  const current = (await leases().find(name)) ?? blankLease(namespace(), name);
  return writeAsOther({ ...current, spec: { ...current.spec, ...spec } });
}

describe("another program's Lease", () => {
  useNamespace({ user: 'alice' });

  describe('that has a holder and no times, as a Terraform state lock has,', () => {
    const cases: [string | undefined, string[]][] = [
      ['lock-id', ['break x --now']],
      ['lock-id', ['break x', 'break x --now']],
      [undefined, ['run x -- true']],
      [undefined, ['acquire x', 'renew x', 'release x']],
    ];
    for (const [holderIdentity, commands] of cases) {
      it(`has no holder and no times after ${commands.join(', ')}`, async () => {
        await change('x', { holderIdentity });
        for (const command of commands) await exits(0, command);
        const { spec, metadata } = await leases().get('x');
        expect(Object.keys(spec ?? {}).filter((key) => key !== 'leaseTransitions')).to.eql([]);
        expect(metadata.annotations).to.equal(undefined);
      });
    }

    it('does not expire by our times once its program has forced it open and locked it', async () => {
      await change('x', {});
      await exits(0, 'acquire x --ttl 1s');
      await change('x', { holderIdentity: undefined });
      await age(await change('x', { holderIdentity: 'lock-id' }), 3600);
      await exits(75, 'run x --no-wait -- true');
      expect(rowsOf((await exits(0, 'list')).stdout).x.EXPIRES).to.equal('never');
    });
  });

  describe('that has a holder and an acquireTime, as one of Pekko has,', () => {
    const cases: [string, string[]][] = [
      ['node-1', ['break x --now']],
      ['node-1', ['break x', 'break x --now']],
      ['', ['run x -- true']],
    ];
    for (const [holderIdentity, commands] of cases) {
      it(`still has both, and nothing else, after ${commands.join(', ')}`, async () => {
        await change('x', { holderIdentity, acquireTime: microTime() });
        for (const command of commands) await exits(0, command);
        const { spec = {}, metadata } = await leases().get('x');
        const { holderIdentity: holder, acquireTime, ...rest } = spec;
        expect(holder).to.equal('');
        expect(acquireTime).to.match(/\.\d{6}Z$/);
        expect(Object.keys(rest).filter((key) => key !== 'leaseTransitions')).to.eql([]);
        expect(metadata.annotations).to.equal(undefined);
      });
    }
  });

  it('is not old to gc while its program writes an annotation, as Kyverno does', async () => {
    const touch = (name: string) =>
      succeed(kubectl(`annotate lease ${name} --overwrite last-request-time=${microTime()}`));
    for (const name of ['idle', 'busy'])
      await age(await change(name, { holderIdentity: '' }), 7200);
    // Writes to a Lease that was created empty get no time at all.
    await writeAsOther(blankLease(namespace(), 'untracked'));
    await sleep(2500);
    await Promise.all(['busy', 'untracked'].map(touch));
    await exits(0, 'gc --all --free --older-than 1h');
    expect(await leaseNames()).to.eql(['busy', 'untracked']);
    await exits(0, 'gc --all --free --older-than 1s');
    expect(await leaseNames()).to.include('untracked');
  });

  it('leaves no control character of a holder or a reason in the Event of a break', async () => {
    await change('x', { holderIdentity: 'a\u202eb', leaseDurationSeconds: 60 });
    await exits(0, ['break', 'x', '--reason', 'c\x1b[2Jd\u202e\ne']);
    const [{ message }] = await events();
    expect(message).to.match(/"a\\u202eb": c\\u001b\[2Jd\\u202e\\ne$/);
  });

  it("is broken for longer than client-go's slowest leader takes to stop", async () => {
    await change('x', { holderIdentity: 'a', leaseDurationSeconds: 10, renewTime: microTime() });
    await exits(0, 'break x');
    expect((await leases().get('x')).spec?.leaseDurationSeconds).to.equal(20);
  });

  it('gets a warning, when it is stamped, that names both ways to keep updating it', async () => {
    await makePod('web', { labels: REAP });
    const input = JSON.stringify(blankLease(namespace(), 'web'));
    const { stderr } = await kubectl('create -f -', { input });
    expect(stderr).to.match(/^Warning: .*ownerReferences.*delete.*pod-backed=false/);
  });

  it("does not get its pod reaped by a release in client-go's way, and can beat again", async () => {
    await makePod('web', { labels: REAP });
    const times = { acquireTime: microTime(), renewTime: microTime() };
    const held = await change('web', { holderIdentity: 'web', leaseDurationSeconds: 60, ...times });
    expect(held.metadata.ownerReferences).to.have.length(1);
    await change('web', { holderIdentity: '', leaseDurationSeconds: 1, renewTime: microTime() });
    await outlast(3);
    await expectPods('web');
    expect((await exits(0, 'describe pod/web')).stdout).to.include('this Lease was released');
    await exits(0, 'create pod/web');
    expect(rowsOf((await exits(0, 'list -o wide')).stdout).web).to.include({
      STATE: 'Live',
      TTL: '60s',
    });
  });
});
