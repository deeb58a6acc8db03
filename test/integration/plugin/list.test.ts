import { expect } from 'chai';
import { load, loadAll } from 'js-yaml';
import { REASON_ANNOTATION, TICKET_LABEL } from '../../../shared/lease/labels.js';
import type { Lease } from '../../../shared/lease/lease.js';
import {
  deleteLease,
  kubectl,
  leases,
  makeLease,
  microTime,
  namespace,
  sleep,
  startCommand,
  startLease,
  succeed,
  until,
  useNamespace,
} from '../../support/index.js';
import { cellsOf, exits, makeBackedPod, makeExpired, makeLive, renew, rowsOf } from './scenery.js';
import { startOnTerminal } from './terminal.js';

const list = async (args = '') => (await exits(0, `list ${args}`)).stdout;
const names = async (args: string) => (await list(`${args} -o name`)).match(/(?<=\/).*/g) ?? [];

describe('list', () => {
  useNamespace({ user: 'alice' });

  it('shows each state through kubectl, with the holder, the times and the pod', async () => {
    await makeLive('held', { leaseDurationSeconds: 7200 });
    await makeExpired('stale');
    await makeLease('released', { holderIdentity: '', leaseDurationSeconds: 1 });
    await makeBackedPod();
    const table = await succeed(kubectl('lease list'));
    expect(cellsOf(table)[0]?.join(' ')).to.equal('NAME STATE HOLDER RENEWED EXPIRES POD AGE');
    const { held, stale, released, web } = rowsOf(table);
    expect(held).to.include({ STATE: 'Live', HOLDER: 'bob', POD: '<none>' });
    expect(`${held.RENEWED}, ${held.EXPIRES}, ${held.AGE}`).to.match(/^\d+s ago, in 1\d\dm, \d+s$/);
    expect(stale).to.include({ STATE: 'Expired', RENEWED: '60m ago', EXPIRES: '59m ago' });
    expect(released).to.include({ STATE: 'Free', HOLDER: '<none>', EXPIRES: '<none>' });
    expect(web).to.include({ STATE: 'Live', HOLDER: '<none>', POD: 'web' });
  });

  it('copes with every spec field being optional', async () => {
    await makeLease('empty');
    await makeLease('holder', { holderIdentity: 'terraform' });
    await makeLease('time', { renewTime: microTime(-3600) });
    await makeLease('duration', { leaseDurationSeconds: 1 });
    const { empty, holder, time, duration } = rowsOf(await list('-o wide'));
    expect(holder).to.include({ STATE: 'Live', EXPIRES: 'never', TTL: '<none>' });
    for (const row of [empty, time, duration]) expect(row).to.include({ STATE: 'Free' });
    for (const name of ['empty', 'holder', 'time']) await exits(0, `describe ${name}`);
  });

  it("goes by the API server's clock, however wrong the holder's is", async () => {
    await makeLive('slow', { renewTime: microTime(-3600) });
    await makeLive('fast', { renewTime: microTime(365 * 86_400), leaseDurationSeconds: 1 });
    await until(async () => rowsOf(await list()).fast.STATE === 'Expired', { intervalMs: 500 });
    expect(rowsOf(await list()).slow.STATE).to.equal('Live');
  });

  it("marks a time as a guess when it rests on the holder's clock", async () => {
    await makeLive('stripped', { renewTime: microTime(-3630) });
    await leases().patch('stripped', { metadata: { managedFields: [{}] } });
    const expected = { STATE: 'Expired', RENEWED: '~60m ago', EXPIRES: '~50m ago' };
    expect(rowsOf(await list()).stripped).to.include(expected);
  });

  it('selects by name, label, state and namespace', async () => {
    const labels = { group: namespace() };
    await makeLive('a', {}, { labels });
    await makeExpired('b', {}, { labels });
    await makeLease('c');
    expect(await names('lease/c leases/a lease.coordination.k8s.io/b')).to.eql(['c', 'a', 'b']);
    expect(await names(`-l group=${namespace()} --state live`)).to.eql(['a']);
    expect(await names('--state Expired,Free')).to.eql(['b', 'c']);
    const everywhere = await list(`--context admin -A -l group=${namespace()} --no-headers`);
    expect(cellsOf(everywhere).map((row) => row.slice(0, 3))).to.eql([
      [namespace(), 'a', 'Live'],
      [namespace(), 'b', 'Expired'],
    ]);
  });

  it('shows the names that exist, reports the rest, and exits 1', async () => {
    await makeLive('a');
    const { stdout, stderr } = await exits(1, 'get nope a');
    expect(rowsOf(stdout)).to.have.keys('a');
    expect(stderr).to.equal(
      `error: leases.coordination.k8s.io "nope" not found in namespace ${namespace()}\n`,
    );
  });

  it("does not take a lock that shares a pod's name for that pod's Lease", async () => {
    await makeLive('web');
    for (const args of ['list pod/web', 'list pod/web -w', 'describe pod/web', 'wait pod/web']) {
      expect((await exits(1, args)).stderr).to.include('only shares the name');
    }
  });

  it('says on stderr alone that there is nothing', async () => {
    const stderr = `No resources found in ${namespace()} namespace.\n`;
    expect(await exits(0, 'ls')).to.include({ stdout: '', stderr });
    expect(JSON.parse(await list('-o json')).items).to.eql([]);
  });

  it('adds the reason, ttl and transitions with -o wide', async () => {
    await makeLive('a', { leaseTransitions: 4 }, { annotations: { [REASON_ANNOTATION]: 'v 2' } });
    const { a } = rowsOf(await list('-owide'));
    expect(a).to.include({ REASON: 'v 2', TTL: '10m', TRANSITIONS: '4' });
  });

  it('prints the same objects as kubectl get', async () => {
    const annotations = { a: 'no', b: '1_000', c: '0o17', d: '1:30', e: 'x\ny', f: '~' };
    await makeLive('a', { holderIdentity: '007' }, { annotations });
    await makeLease('b');
    for (const args of ['-o json', 'a -o json', '-o yaml', 'a -o yaml', '-o name']) {
      const theirs = await succeed(kubectl(`get leases ${args}`));
      expect(load(await list(args)), args).to.eql(load(theirs));
    }
    const input = await list('a -o yaml');
    const reread = await succeed(kubectl('replace --dry-run=server -o json -f -', { input }));
    expect(JSON.parse(reread).metadata.annotations).to.eql(annotations);
  });

  it("hides waiters' tickets, unless the selector asks for them", async () => {
    await makeLive('lock', {}, { labels: { app: 'x' } });
    await makeLive('lock-ticket', {}, { labels: { app: 'x', [TICKET_LABEL]: 'true' } });
    expect(await names('')).to.eql(['lock']);
    expect(await names('-l app=x')).to.eql(['lock']);
    expect(await names(`-l ${TICKET_LABEL}`)).to.eql(['lock-ticket']);
  });

  it('makes terminal escapes and newlines from the cluster harmless, everywhere', async () => {
    const text = '\x1b[2J\x1b]0;x\x07\nfake\r\x9b31m\u202e';
    await makeLive('a', { holderIdentity: text }, { annotations: { [REASON_ANNOTATION]: text } });
    expect(cellsOf(await list('-o wide'))).to.have.length(2);
    for (const [code, args] of [
      [0, 'list -o wide'],
      [0, 'list -o json'],
      [0, 'list -o yaml'],
      [0, 'describe a'],
      [75, 'create a'],
      [75, 'wait a --timeout 0'],
    ] as const) {
      const { stdout, stderr } = await exits(code, args);
      expect(stdout + stderr, args).to.include('fake');
      expect((stdout + stderr).replaceAll('\n', ''), args).not.to.match(/\p{Cc}|\u202e/u);
      expect(stdout + stderr, args).not.to.match(/^\s*fake/m);
    }
    expect((load(await list('a -o yaml')) as Lease).spec?.holderIdentity).to.equal(text);
  });

  it('lines up wide characters', async () => {
    await makeLease('a', { holderIdentity: '山田太郎' });
    await makeLease('b', { holderIdentity: '12345678' });
    expect(await list()).to.match(/山田太郎 {3}\S.*\n.*12345678 {3}\S/);
  });

  it('colours the state on a terminal, unless NO_COLOR is set', async () => {
    await makeLive('a');
    await makeExpired('b');
    const coloured = await succeed(startOnTerminal('kubectl lease list').exited);
    expect(coloured).to.include('\x1b[32mLive\x1b[0m').and.include('\x1b[31mExpired\x1b[0m');
    const plain = await succeed(startOnTerminal('NO_COLOR=1 kubectl lease list').exited);
    expect(plain).to.include('Expired').and.not.include('\x1b');
    expect(await list()).not.to.include('\x1b');
  });

  describe('--watch', () => {
    it('prints a row for a creation, a renewal, an expiry and a deletion', async () => {
      await makeLease('first');
      const watcher = startLease('list -w');
      await watcher.waitFor('first');
      await makeLive('a');
      await leases().patch('a', { spec: { leaseDurationSeconds: 4, renewTime: microTime() } });
      await watcher.waitFor('Expired');
      await deleteLease('a');
      await watcher.waitFor(/Deleted.*\n/);
      const states = cellsOf(watcher.stdout).map((row) => row[1]);
      expect(states).to.eql(['STATE', 'Free', 'Live', 'Live', 'Expired', 'Deleted']);
      expect(watcher.stderr).to.equal('');
    });

    it('streams the objects of the names given', async () => {
      await makeLive('a');
      const watcher = startLease('list a c -w -o yaml');
      await watcher.waitFor('name: a');
      await makeLive('b');
      await makeLive('c');
      await watcher.waitFor('name: c');
      const objects = loadAll(watcher.stdout) as Lease[];
      expect(objects.map(({ metadata }) => metadata.name)).to.eql(['a', 'c']);
    });

    it('ends quietly when its reader goes away', async () => {
      await makeLive('a');
      const pipeline = startCommand('sh', ['-c', 'kubectl lease list -w | head -n 1']);
      while (pipeline.running) await renew('a').then(() => sleep(100));
      expect(await pipeline.exited).to.include({ code: 0, stderr: '' });
    });

    it('fails at once for someone who may not list', async () => {
      expect((await exits(1, 'list -w -A')).stderr).to.match(/^error: .*cannot list.*\n$/);
    });
  });
});
