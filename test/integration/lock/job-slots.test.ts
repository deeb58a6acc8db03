import { expect } from 'chai';
import { leases, startLease, succeed, useNamespace } from '../../support/index.js';
import { age, asCarol, exits, leaseNames } from '../plugin/scenery.js';
import { holderOf, startHolder, untilQueued } from './holders.js';

const said = async (line: string) => (await exits(0, line)).stdout.trim();
const holders = () => Promise.all(['db', 'db-slot-1'].map(holderOf));

describe('acquire --slots', () => {
  useNamespace();

  it('gives a job one slot, which its later steps find by its name', async () => {
    expect(await said('acquire db --slots 2 --holder a --ttl 1h')).to.match(/^\d+$/);
    for (let times = 0; times < 2; times++)
      expect(await said('acquire db --slots 2 --holder b --ttl 1h -o slot')).to.equal('1');
    await exits(75, 'acquire db --slots 2 --holder c');
    await exits(75, 'renew db --holder c');
    await exits(75, 'release db --holder c');
    const waiter = startLease('acquire db --slots 2 --holder c --wait -o slot');

    expect(await said('renew db --holder b --ttl 2h -o name')).to.match(/\/db-slot-1$/);
    expect((await leases().get('db-slot-1')).spec?.leaseDurationSeconds).to.equal(7200);
    expect(await said('run db --reentrant --holder b -- printenv KUBECTL_LEASE_SLOT')).to.equal(
      '1',
    );

    // The slot passes on only once the step has stopped.
    const step = await startHolder('db --reentrant --holder b');
    await untilQueued(1);
    step.kill('SIGSTOP');
    for (let times = 0; times < 2; times++) await exits(0, 'release db --holder b');
    expect(await holders()).to.eql(['a', 'released-by:b']);
    await exits(75, 'renew db --holder b');
    step.kill('SIGCONT');
    expect(await succeed(waiter.exited)).to.equal('1\n');
    expect((await step.exited).code).to.equal(76);
  });

  it('finds the slot when slot 0 is free or deleted, and without the right to list', async () => {
    const carol = await asCarol({ leases: 'get create update' });
    for (const holder of ['a', 'b']) await exits(0, `acquire db --slots 2 --holder ${holder}`);
    await exits(0, 'release db --holder a');
    await exits(0, `renew db --holder b ${carol}`);
    await exits(0, 'delete db');
    await exits(0, 'renew db --holder b');
    await exits(0, `release db --holder b ${carol}`);
    expect(await holders()).to.eql([undefined, '']);
  });

  it("lets a heartbeat renew the job's slot, and give back only that", async () => {
    for (const holder of ['a', 'b']) await exits(0, `acquire db --slots 2 --holder ${holder}`);
    expect(await said('heartbeat db --holder b --rm -o name -- true')).to.match(/\/db-slot-1$/);
    expect(await holders()).to.eql(['a', '']);
  });

  it('does not revive a slot that expired while another took the whole lock', async () => {
    for (const holder of ['a', 'b']) await exits(0, `acquire db --slots 2 --holder ${holder}`);
    await exits(0, 'release db --holder a');
    const { spec } = await age(await leases().get('db-slot-1'), 3600);
    await exits(0, 'acquire db --next --holder freeze');
    await exits(75, 'renew db --holder b');
    await exits(75, 'acquire db --slots 2 --holder b');
    expect((await leases().get('db-slot-1')).spec).to.eql(spec);
  });

  it('refuses a shared holder name, --next and a bad number, and changes nothing', async () => {
    for (const [flags, message] of [
      ['--slots 2', '--holder'],
      ['--slots 2 --holder a --next', '--next'],
      ['--slots 0 --holder a', 'from 1 to 100'],
    ])
      expect((await exits(2, `acquire db ${flags}`)).stderr).to.include(message);
    expect(await said('acquire db --slots 2 --holder a --dry-run -o slot')).to.equal('0');
    expect(await leaseNames()).to.eql([]);
  });
});

describe('run --once --again', () => {
  useNamespace();

  it('runs a value that has succeeded, and forgets that success unless it succeeds again', async () => {
    for (const value of ['v1', 'v2']) await exits(0, `run m --once ${value} -- true`);
    const successes = async () => JSON.parse(await said('describe m -o json')).succeededOnce;
    await exits(0, 'run m --once v1 --again --dry-run -- true');
    expect(await said('run m --once v1 --again -- echo ran')).to.equal('ran');
    expect(await successes()).to.eql(['v1', 'v2']);
    await exits(1, 'run m --once v1 --again -- false');
    expect(await successes()).to.eql(['v2']);
    expect(await said('run m --once v1 -- echo ran')).to.equal('ran');
    expect((await exits(2, 'run m --again -- true')).stderr).to.include('--again needs --once');
  });
});
