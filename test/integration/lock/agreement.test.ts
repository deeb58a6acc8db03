import { expect } from 'chai';
import {
  admin,
  kubectl,
  leases,
  namespace,
  startLease,
  startProxy,
  succeed,
  until,
  useNamespace,
} from '../../support/index.js';
import { asCarol, exits, renewals } from '../plugin/scenery.js';
import { holderOf, startHolder } from './holders.js';

describe('commands that share a lock', () => {
  useNamespace({ user: 'alice' });

  for (const [ending, why] of [
    ['release x --holder h', 'was released'],
    ['delete x --force', 'was deleted'],
  ]) {
    it(`a heartbeat exits 76, and leaves the lock alone, after ${ending}`, async () => {
      await exits(0, 'acquire x --holder h');
      const env = { KUBECTL_LEASE_HOLDER: 'h' };
      const beating = startLease('heartbeat x --interval 200ms', { env });
      await beating.waitFor('Renewing');
      await renewals('x');
      expect(await holderOf('x')).to.equal('h');
      await exits(0, ending);
      expect((await beating.exited).code).to.equal(76);
      expect(beating.stderr).to.include(why);
      expect((await holderOf('x')) ?? '').to.equal('');
    });
  }

  it('acquiring again keeps the stored ttl, unless it names one', async () => {
    const ttlAfter = async (flags: string) => {
      await exits(0, `acquire x --holder h ${flags}`);
      return (await leases().get('x')).spec?.leaseDurationSeconds;
    };
    expect([await ttlAfter('--ttl 30m'), await ttlAfter(''), await ttlAfter('--ttl 5m')]).to.eql([
      1800, 1800, 300,
    ]);
  });

  it("every command that writes shows the API server's warnings, once", async () => {
    const proxy = await startProxy({ user: 'alice' });
    proxy.replyHeaders = { warning: '299 - "mind the gap"' };
    for (const command of ['acquire x', 'renew x', 'release x', 'run x -- true', 'delete x']) {
      const { stderr } = await exits(0, command, proxy);
      expect(stderr.match(/Warning: mind the gap/g), command).to.have.length(1);
    }
  });

  it('a waiter whose ticket a quota refuses says that it waits unordered', async () => {
    const holder = await startHolder('x');
    const hard = { 'count/leases.coordination.k8s.io': '1' };
    const quotas = admin().resource(
      { apiVersion: 'v1', kind: 'ResourceQuota', plural: 'resourcequotas' },
      namespace(),
    );
    const quota = await quotas.save({ metadata: { name: 'one' }, spec: { hard } });
    // The plane runs no quota controller, which would fill this in.
    const body = { ...quota, status: { hard, used: hard } };
    await admin().send({ method: 'PUT', path: `${quotas.path('one')}/status`, body });
    const input = JSON.stringify({
      apiVersion: 'coordination.k8s.io/v1',
      kind: 'Lease',
      metadata: { name: 'probe' },
    });
    await until(async () => (await kubectl('create -f - --dry-run=server', { input })).code !== 0);
    const waiter = startLease('run x -- true');
    await waiter.waitFor(/waiting unordered.*exceeded quota/);
    await holder.finish();
    await succeed(waiter.exited);
  });

  describe('while only slot 1 of 2 is held', () => {
    beforeEach(async () => {
      const first = await startHolder('x --slots 2');
      await startHolder('x --slots 2');
      await first.finish();
    });

    for (const slotZero of ['free', 'deleted']) {
      it(`a caller who may not list is refused another number of slots, with slot 0 ${slotZero}`, async () => {
        if (slotZero === 'deleted') await exits(0, 'delete x');
        const carol = await asCarol({ leases: 'get create update' });
        const { stderr } = await exits(1, `run x ${carol} -- true`);
        expect(stderr).to.include('in use with 2 slot(s)');
        await exits(75, `wait x --timeout 0 ${carol}`);
      });
    }

    it('wait and break see it after slot 0 is deleted', async () => {
      await exits(0, 'delete x');
      await exits(75, 'wait x --for free --timeout 0');
      await exits(0, 'break x');
      expect(await holderOf('x-slot-1')).to.equal('broken-by:alice');
    });
  });
});
