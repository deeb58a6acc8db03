// What `reaper status`, `describe` and the commands' notes say is what then happens.

import { expect } from 'chai';
import { REAP_LABEL } from '../../../shared/lease/labels.js';
import {
  kubectl,
  makePod,
  namespace,
  pods,
  startLease,
  succeed,
  until,
  useNamespace,
} from '../../support/index.js';
import { asCarol, exits } from '../plugin/scenery.js';
import { untilReaped } from './scene.js';

const said = async (args: string) => (await exits(0, args)).stdout;
const summary = async (args: string) => (await said(`describe ${args}`)).split('\n')[0];
const status = async (args = '') => JSON.parse(await said(`reaper status -o json ${args}`));
const exists = async (title: string) =>
  (await succeed(kubectl(`get ${title} --ignore-not-found -o name`))) !== '';
const deletionOf = (title: string) =>
  until(async () => (await exits(1, `describe ${title}`)).stdout);

describe('a user with only edit, and the stock install', function () {
  this.timeout(120_000);
  useNamespace({ user: 'alice' });

  it('learns that a reaper runs, whether it is paused, what goes when, and what deleted it', async () => {
    await succeed(kubectl('create deployment web --image none --replicas 0'));
    const created = await exits(0, 'create deploy/web --ttl 3d');
    expect(created.stderr).to.equal('deployment.apps/web will be deleted in 3d unless renewed.\n');
    const { items, ...reaper } = await status();
    expect(reaper).to.deep.include({ state: 'running', pauses: [], unknown: [] });
    expect(items).to.have.length(1);
    expect(items[0]).to.deep.include({ certain: true, dependents: ['deployment.apps/web'] });
    expect(items[0].inSeconds).to.be.closeTo(3 * 86_400, 60);

    await said('reaper pause --for 1h');
    await said('renew deploy/web --ttl 1s --force');
    expect(await said('reaper status')).to.match(/^Reaper: paused\n[^]*by "alice"/);
    await said('reaper resume');
    expect(await deletionOf('deploy/web')).to.match(
      /^deployment.apps\/web is gone\n[^]*Reaped +\w+ +Lease\/deployment.apps.web +Deleted .*not renewed for 1s/,
    );
    const [forScript, typo] = await Promise.all([
      exits(1, 'describe deployment.apps.web -o json'),
      exits(1, 'describe deploy/we'),
    ]);
    expect(forScript.stdout + typo.stdout).to.equal('');
    expect(forScript.stderr).to.match(/^error: .*not found.*said \w+ ago: Deleted /);
    expect(typo.stderr).to.match(/^error: .*not found.*no Event records its deletion/);
  });

  it('is told that an adopted pod goes whatever its label says, and that what has a second owner stays', async () => {
    const kept = { [REAP_LABEL]: 'false' };
    const [keeper] = await Promise.all([
      makePod('keeper'),
      makePod('adopted'),
      said('create env --ttl 1h'),
      ...['shared', 'nested'].map((name) => succeed(kubectl(`create secret generic ${name}`))),
    ]);
    await said('adopt env pod/adopted secret/shared secret/nested');
    const adopted = await pods().patch('adopted', { metadata: { labels: kept } });
    const owned = ({ metadata: { name, uid } }: typeof keeper) => ({
      ownerReferences: [{ apiVersion: 'v1', kind: 'Pod', name, uid: uid! }],
    });
    const addOwner = (name: string, owner: typeof keeper) =>
      succeed(kubectl(['patch', 'secret', name, '-p', JSON.stringify({ metadata: owned(owner) })]));
    await Promise.all([
      addOwner('shared', keeper),
      addOwner('nested', adopted),
      makePod('child', { labels: kept, ...owned(adopted) }),
    ]);
    const [{ items }, ofSecret, ofChild] = await Promise.all([
      status(),
      summary('secret/shared'),
      exits(1, 'describe pod/child'),
    ]);
    const rows = Object.fromEntries(items.map((row: { name: string }) => [row.name, row]));
    expect(rows.env).to.deep.include({
      dependents: ['pod/adopted', 'secret/nested'],
      staying: [{ name: 'secret/shared', owner: 'pod/keeper' }],
    });
    for (const row of [rows.adopted, rows.child]) {
      expect(row).to.include({ action: 'delete', inSeconds: rows.env.inSeconds });
      expect(row.why).to.include('it goes with lease env');
    }
    expect(ofSecret).to.match(
      /^pod\/adopted, secret\/nested will be deleted in .*; secret\/shared stays, because it also belongs to pod\/keeper$/,
    );
    expect(ofChild.stderr).to.include('has no Lease, but it goes with lease env');

    await said('renew env --ttl 1s --force');
    await untilReaped('adopted', 'child');
    await until(async () => !(await exists('secret/nested')));
    expect(await exists('secret/shared')).to.equal(true);
    expect(await deletionOf('pod/adopted')).to.match(/Reaped .*Lease\/env /);
  });

  it('is told that a pause stops only the server, and then that --rm deleted it', async () => {
    await Promise.all([said('reaper pause --for 1h'), succeed(kubectl('create secret generic s'))]);
    const [{ stderr }, help] = await Promise.all([
      exits(0, 'heartbeat secret/s --rm -- true'),
      said('reaper pause --help'),
    ]);
    expect(stderr)
      .to.match(/paused .*stops only the server: this command still deletes secret\/s when it ends/)
      .and.not.include('outlive');
    expect(help.replace(/\s+/g, ' ')).to.include('It stops only the server');
    expect(await deletionOf('secret/s')).to.match(/alice deleted .* with "heartbeat --rm"/);
  });

  it('is told what goes and when: by create, and when a heartbeat is stopped', async () => {
    await Promise.all([makePod('x'), succeed(kubectl('create secret generic s'))]);
    const beating = startLease('heartbeat secret/s --ttl 90s');
    const [created, script] = await Promise.all([
      exits(0, 'create pod/x --ttl 4h'),
      succeed(kubectl('create configmap c')).then(() =>
        exits(0, 'heartbeat env --ttl 4h -- kubectl lease adopt env configmap/c'),
      ),
      beating.waitFor('Renewing'),
    ]);
    expect(created.stderr).to.equal('pod/x will be deleted in 4h unless renewed.\n');
    expect(script.stderr).to.match(
      /\nlease env, which owns configmap\/c, will be deleted in 4h .*\n$/,
    );
    beating.kill('SIGINT');
    expect((await beating.exited).stderr).to.match(
      /until stopped.\nsecret\/s will be deleted in \d+s unless renewed.\n$/,
    );
    await exits(0, 'renew pod/x --ttl 1s --force');
    expect(await deletionOf('pod/x')).to.match(/^pod\/x is gone\n[^]*its Lease x expired/);
  });

  it('sees as unknown what a narrower role may not read', async () => {
    await makePod('web');
    await said('create pod/web --ttl 1h');
    const [withPods, carol] = [await status(), await asCarol({ leases: 'get list' })];
    expect(withPods.items).to.have.length(1);
    const [table, gone] = await Promise.all([
      exits(0, `reaper status ${carol}`),
      exits(1, `describe other ${carol}`),
    ]);
    expect(table.stdout).to.match(
      /you cannot see whether a Namespace .* or whether any pod is set/,
    );
    expect(table.stderr).to.equal('Nothing here is seen to be set to be deleted.\n');
    expect(gone.stderr).to.include(`you may not list the Events in namespace ${namespace()}`);
  });
});
