import { readFileSync } from 'node:fs';
import { expect } from 'chai';
import { load } from 'js-yaml';
import { REFERENCE } from '../../../scripts/reference.js';
import { newTicket } from '../../../shared/lock/rules/tickets.js';
import {
  kubectl,
  leases,
  makeLease,
  makePod,
  namespace,
  succeed,
  useNamespace,
} from '../../support/index.js';
import { asCarol, exits, makeExpired, makeLive } from './scenery.js';

const text = async (args: string) => (await exits(0, `describe ${args}`)).stdout;
const data = async (args: string) => JSON.parse(await text(`${args} -o json`));

describe('describe -o json', () => {
  useNamespace({ user: 'alice' });

  it('gives the state, the expiry, the waiters and the recent holders', async () => {
    await exits(3, ['run', 'deploy', '--reason', 'v1', '--', 'sh', '-c', 'exit 3']);
    await exits(0, 'acquire deploy --holder bob --reason v2 --ttl 1h');
    for (const holder of ['zoe', 'amy']) {
      const lock = { namespace: namespace(), name: 'deploy' };
      const ticket = newTicket(lock, holder, { holder, ttlSeconds: 15 }, Date.now());
      await leases().save({ ...ticket, spec: { ...ticket.spec, leaseDurationSeconds: 600 } });
    }
    const found = await data('deploy');
    expect(found).to.include({ state: 'Live', holder: 'bob', reason: 'v2', ttlSeconds: 3600 });
    expect(found.expiresInSeconds + found.heldSeconds).to.be.closeTo(3600, 2);
    expect(Date.parse(found.expireTime) - Date.parse(found.acquireTime)).to.be.closeTo(3.6e6, 3e4);
    expect(found).to.nested.include({
      'waiters.length': 2,
      'waiters[0].holder': 'zoe',
      'recentHolders[0].reason': 'v1',
      'recentHolders[0].exitCode': 3,
      'slots[0].holder': 'bob',
    });
    expect(found.summary).to.match(/^lease deploy is held by "bob"/);
    const manual = readFileSync(REFERENCE, 'utf8');
    for (const field of Object.keys(found)) expect(manual).to.include(`\`${field}\``);
  });

  it('has the same fields for any Lease and any caller, in YAML too', async () => {
    await makeLease('free');
    await makeExpired('stale');
    await makeLease('endless', { holderIdentity: 'terraform' });
    const free = load(await text('free -o yaml'));
    const stale = await data('stale');
    const endless = await data(`endless ${await asCarol({ leases: 'get' })}`);
    expect(free).to.deep.include({ state: 'Free', holder: null, expireTime: null, waiters: [] });
    expect(stale).to.include({ state: 'Expired', heldSeconds: null });
    expect(stale.expiresInSeconds).to.be.below(-3500);
    expect(endless).to.include({ state: 'Live', expireTime: null, waiters: null, events: null });
    for (const other of [free, endless]) expect(other).to.have.all.keys(Object.keys(stale));
  });

  it('gives the dependents', async () => {
    await succeed(kubectl('create configmap settings'));
    await exits(0, 'create configmap/settings --ttl 1h');
    const found = await data('configmap/settings');
    expect(found).to.deep.include({ dependents: ['configmap/settings'], unlistedKinds: [] });
    expect(found.summary).to.match(/^configmap\/settings \w+ be deleted in /);
  });

  it("names a leader's pod, only where it exists", async () => {
    await makePod('operator-1');
    await makePod('scheduler-node1');
    for (const [name, holderIdentity, pod] of [
      ['a', 'operator-1_0b7e2d0c-52c1-4c3e-9d56-3f1f6a1c9e77', 'operator-1'],
      ['b', `pod.${namespace()}.operator-1`, 'operator-1'],
      ['scheduler', 'node1_0b7e2d0c', 'scheduler-node1'],
      ['c', 'operator-2_0b7e2d0c', null],
      ['d', '../pods/operator-1', null],
    ] as const) {
      await makeLive(name, { holderIdentity });
      expect((await data(name)).holderPod, holderIdentity).to.equal(pod);
    }
    await makeLive('ours', { holderIdentity: 'root@operator-1_5f2a' });
    expect(await text('ours')).to.match(/^Holder's pod: +operator-1$/m);
  });
});
