import { expect } from 'chai';
import { clientsOf } from '../../../shared/heartbeat/rules/clients.js';
import { CLIENTS_ANNOTATION } from '../../../shared/lease/labels.js';
import {
  deleteLease,
  events,
  leases,
  makePod,
  startLease,
  succeed,
  until,
  useNamespace,
} from '../../support/index.js';
import { create, manifest, names, untilOnly } from './environments.js';
import { exits } from './scenery.js';

async function startPush(flags = '') {
  const args = `heartbeat pr-42 --rm --interval 200ms ${flags}`;
  const push = startLease(args);
  await push.waitFor('Renewing');
  return push;
}

const listed = async () => clientsOf(await leases().get('pr-42')).size;

describe('heartbeat --rm beside another heartbeat', () => {
  useNamespace({ user: 'alice' });

  it("leaves the newer push's environment, and the last one out deletes it and says what went", async () => {
    const [older, newer] = [
      await startPush(),
      await startPush(),
      await create(manifest('Secret', 'a')),
    ];
    await exits(0, 'adopt pr-42 secret/a');
    older.kill();
    expect((await older.exited).stderr).to.include(
      'pr-42 stays, since another heartbeat is running',
    );
    expect([await listed(), await names('secrets')]).to.eql([1, ['secret/a']]);
    newer.kill();
    expect((await newer.exited).stderr)
      .to.include('pr-42 deleted')
      .and.include('owned secret/a');
    await untilOnly('secrets,leases');
    const [{ message }] = (await events()).filter(({ reason }) => reason === 'Deleted');
    expect(message).to.equal('alice deleted lease pr-42 with "heartbeat --rm"; it owned secret/a');
  });

  it('leaves a pod to it, though one of them names a holder, or the Lease is deleted', async () => {
    await makePod('web');
    const start = async (flags = '') => {
      const beating = startLease(`heartbeat pod/web --ttl 1h --rm ${flags}`);
      await beating.waitFor('Renewing');
      return beating;
    };
    const leaves = async (beating, words: string) => {
      beating.kill();
      expect((await beating.exited).stderr).to.include(words);
    };
    const [first, , third] = [await start(), await start('--holder bob'), await start()];
    await leaves(first, 'pod/web stays');
    expect(clientsOf(await leases().get('web')).size).to.equal(2);
    await deleteLease('web');
    await leaves(third, 'pod/web is left to expire: its Lease has just been deleted');
    expect(await names('pods')).to.eql(['pod/web']);
  });

  it('leaves a pod to one that has yet to list itself on a Lease that was made anew', async () => {
    await makePod('web');
    const slow = startLease('heartbeat pod/web --ttl 1h');
    await slow.waitFor('Renewing');
    const quick = startLease('heartbeat pod/web --rm --interval 100ms');
    await quick.waitFor('Renewing');
    await deleteLease('web');
    await until(() => leases().find('web'));
    quick.kill();
    expect((await quick.exited).stderr).to.include('another heartbeat may be running unseen');
    expect(await names('pods')).to.eql(['pod/web']);
  });

  it('deletes once when all end together', async () => {
    const pushes = await Promise.all([startPush(), startPush(), startPush()]);
    await until(async () => (await listed()) === 3);
    for (const push of pushes) push.kill();
    await Promise.all(pushes.map(({ exited }) => succeed(exited)));
    expect(pushes.filter(({ stderr }) => stderr.includes('pr-42 deleted'))).to.have.length(1);
  });

  it('does not wait for one that was killed over a ttl ago', async () => {
    const [killed, other] = [await startPush('--ttl 3s'), await startPush()];
    killed.kill('SIGKILL');
    await until(async () => (await listed()) === 1);
    other.kill();
    expect((await other.exited).stderr).to.include('pr-42 deleted');
  });

  it('lists nobody after a clean end, or for a single write', async () => {
    const list = async () => (await leases().get('a')).metadata.annotations?.[CLIENTS_ANNOTATION];
    await exits(0, 'heartbeat a -- true');
    expect(await list()).to.equal('{}');
    await exits(0, 'create a');
    expect(await list()).to.equal(undefined);
  });
});
