// Nothing is deleted that somebody still wants, with default flags and the real server running.

import { expect } from 'chai';
import { POD_BACKED_LABEL, REAP_LABEL } from '../../../shared/lease/labels.js';
import { blankLease } from '../../../shared/lease/lease.js';
import {
  admin,
  deleteLease,
  kubectl,
  leases,
  makePod,
  microTime,
  namespace,
  pods,
  startLease,
  startProxy,
  succeed,
  until,
  useNamespace,
} from '../../support/index.js';
import { create, manifest, names, ownersOf, read, stream, untilOnly } from './environments.js';
import { exits, reapLabelOf, writeAsOther } from './scenery.js';

const KEEP = 'helm.sh/resource-policy=keep';

async function startBeating(args: string, options?: object) {
  const beating = startLease(`heartbeat ${args}`, options);
  await beating.waitFor('Renewing');
  return beating;
}

async function stop(beating) {
  beating.kill();
  return (await beating.exited).stderr;
}

/** Once a pod that expires after all that was set up has gone, the reaper has judged the rest. */
async function untilJudged() {
  await makePod('canary');
  await exits(0, 'create pod/canary --ttl 3s');
  await until(async () => !(await pods().find('canary')));
}

describe('what somebody still wants', () => {
  useNamespace({ user: 'alice' });

  describe('under --rm', () => {
    it('stays for the time that it was given meanwhile, whatever its kind', async () => {
      await Promise.all([makePod('a'), makePod('b'), create(manifest('Secret', 'c'))]);
      const gifts = { 'pod/a': 'create', 'pod/b': 'renew', 'secret/c': 'create', d: 'renew' };
      const stays = async ([subject, verb]: string[]) => {
        const beating = await startBeating(`${subject} --rm`);
        await exits(0, `${verb} ${subject} --ttl 2h`);
        expect(await stop(beating)).to.include('stays, since it was given time');
      };
      await Promise.all(Object.entries(gifts).map(stays));
      expect(await names('pods,secrets')).to.eql(['pod/a', 'pod/b', 'secret/c']);
      const ttls = (await leases().list({})).items.map(({ spec }) => spec?.leaseDurationSeconds);
      expect(ttls).to.eql([7200, 7200, 7200, 7200]);
      // A heartbeat that begins later says otherwise.
      await exits(0, 'heartbeat pod/a --rm -- true');
      expect(await names('pods')).to.eql(['pod/b']);
    });

    it('stays for time that it was given, though its Lease was once a lock', async () => {
      await create(manifest('Secret', 'a'));
      for (const line of ['create env', 'release env --holder env', 'run env -- true'])
        await exits(0, line);
      const beating = await startBeating('env --rm');
      await exits(0, 'adopt env secret/a');
      await exits(0, 'create env --ttl 2h');
      expect(await stop(beating)).to.include('stays, since it was given time');
      expect(await names('secrets')).to.eql(['secret/a']);
    });

    it('stays for time that it was given, though its Lease was deleted since', async () => {
      await makePod('web');
      const beating = await startBeating('pod/web --rm --interval 100ms');
      await exits(0, 'renew pod/web --ttl 2h');
      const given = await leases().get('web');
      await until(
        async () => (await leases().get('web')).spec?.renewTime !== given.spec?.renewTime,
      );
      await deleteLease('web');
      await until(() => leases().find('web'));
      expect(await stop(beating)).to.include('stays, since it was given time');
    });

    it('stays if another program has renewed it meanwhile', async () => {
      await makePod('web');
      const beating = await startBeating('pod/web --rm --ttl 1h');
      const lease = await leases().get('web');
      await writeAsOther({ ...lease, spec: { ...lease.spec, renewTime: microTime() } });
      expect(await stop(beating)).to.include('pod/web stays');
    });

    it('stays for a heartbeat that joins while the delete is on its way', async () => {
      await makePod('web');
      const proxy = await startProxy({ user: 'alice' });
      const leaving = await startBeating('pod/web --rm', proxy);
      const held = proxy.hold(({ method }) => method === 'DELETE');
      leaving.kill();
      await until(() => held.caught.length > 0);
      await startBeating('pod/web --rm');
      held.release();
      expect((await leaving.exited).stderr).to.include('pod/web stays');
      expect(await names('pods')).to.eql(['pod/web']);
    });

    it('stays, for the longer ttl, when its Lease was deleted under another heartbeat', async () => {
      await makePod('web');
      await startBeating('pod/web --ttl 1h');
      await deleteLease('web');
      const { stderr } = await exits(0, 'heartbeat pod/web --ttl 5s --rm -- true');
      expect(stderr).to.include('another heartbeat may be running unseen');
      expect((await leases().get('web')).spec?.leaseDurationSeconds).to.equal(3600);
      expect(await names('pods')).to.eql(['pod/web']);
    });

    it('stays for a heartbeat whose hold was broken, and taken again in any name', async () => {
      await startBeating('a --ttl 1h');
      for (const holder of ['a', 'other']) {
        await exits(0, 'break a --now');
        const { stderr } = await exits(0, `heartbeat a --holder ${holder} --rm -- true`);
        expect(stderr, holder).to.include('stays');
      }
    });

    it("is another program's free Lease that opts out of stamping", async () => {
      const { metadata, ...blank } = blankLease(namespace(), 'theirs');
      const labels = { [POD_BACKED_LABEL]: 'false' };
      await writeAsOther({ ...blank, metadata: { ...metadata, labels }, spec: {} });
      await exits(0, 'run theirs --rm -- true');
      await exits(0, 'run theirs --rm -- true');
      expect(await names('leases')).to.have.length(1);
    });
  });

  it('is a copy of an armed pod, a pod with a keep mark, and one whose Lease was shortened', async () => {
    await Promise.all(['web', 'marked', 'cut', 'forced'].map((name) => makePod(name)));
    await succeed(kubectl(`annotate pod forced ${KEEP}`));
    await Promise.all(
      ['web', 'marked', 'cut'].map((name) => exits(0, `create pod/${name} --ttl 1h`)),
    );
    // As `kubectl debug --copy-to --keep-labels --keep-annotations` does. kubectl 1.30 lacks those flags.
    const { labels, annotations } = (await pods().get('web')).metadata;
    const copy = await makePod('web-copy', { labels, annotations });
    expect(copy.metadata.labels).to.have.property(REAP_LABEL);
    const spec = { leaseDurationSeconds: 1, renewTime: microTime() };
    await writeAsOther({ ...blankLease(namespace(), 'web-copy'), spec });
    await leases().patch('cut', { spec });
    await exits(0, 'renew pod/marked --ttl 5s --force');
    await succeed(kubectl(`annotate pod marked ${KEEP}`));
    await exits(0, 'create pod/forced --ttl 1s --force');
    await until(
      async () =>
        JSON.parse((await exits(0, 'describe pod/marked -o json')).stdout).state === 'Expired',
    );
    await untilJudged();
    expect(await names('pods')).to.eql(['pod/cut', 'pod/marked', 'pod/web', 'pod/web-copy']);
    const { items } = JSON.parse((await exits(0, 'reaper status -o json')).stdout);
    const when = Object.fromEntries(items.map(({ name, inSeconds }) => [name, inSeconds]));
    expect(when).to.include({ marked: null, 'web-copy': null });
    expect(when.cut).to.be.above(3000);
  });

  it('is a pod that is armed for less, after its Lease was cut or replaced', async () => {
    const spoilers = {
      cut: () => leases().patch('cut', { spec: { leaseDurationSeconds: 2 } }),
      async replaced() {
        await exits(0, 'heartbeat replaced --rm -- true');
        await exits(0, 'create replaced --ttl 2s');
      },
    };
    await Promise.all(
      Object.entries(spoilers).map(async ([name, spoil]) => {
        await makePod(name);
        await exits(0, `create pod/${name} --ttl 1h`);
        await spoil();
        const { stderr } = await exits(0, `create pod/${name} --ttl 2s`);
        expect(stderr, name).to.include('the ttl stays 60m');
      }),
    );
    await untilJudged();
    expect(await names('pods')).to.eql(['pod/cut', 'pod/replaced']);
  });

  it('is a pod that is renewed for less after its Lease was cut, unless by force', async () => {
    await Promise.all(
      Object.entries({ asked: '', forced: ' --force' }).map(async ([name, flag]) => {
        await makePod(name);
        await exits(0, `create pod/${name} --ttl 1h`);
        await leases().patch(name, { spec: { leaseDurationSeconds: 1 } });
        await exits(0, `renew pod/${name} --ttl 2s${flag}`);
      }),
    );
    await until(async () => !(await pods().find('forced')));
    await untilJudged();
    expect(await names('pods')).to.eql(['pod/asked']);
  });

  it('is a kept pod, which the Service that was made for it still reaches', async () => {
    await Promise.all([makePod('web'), makePod('own', { labels: { [REAP_LABEL]: 'true' } })]);
    const keep = async (name: string) => {
      await exits(0, `create pod/${name} --ttl 1h`);
      await succeed(kubectl(`expose pod ${name} --port 80`));
      await exits(0, `keep pod/${name}`);
      const { stderr } = await exits(0, `create pod/${name} --ttl 1s`);
      expect(stderr).to.include('is kept');
      const { labels } = (await pods().get(name)).metadata;
      expect(labels).to.include((await read(`service/${name}`)).spec.selector);
    };
    await Promise.all(['web', 'own'].map(keep));
    await untilJudged();
    expect(await names('pods')).to.eql(['pod/own', 'pod/web']);
    await exits(0, 'create pod/web --ttl 1s --force');
    await untilOnly('pods', 'pod/own');
  });

  it("is a pod that only shares its name with a member, and another program's Lease", async () => {
    await Promise.all([makePod('agent-0'), makePod('shard-0')]);
    const spec = { holderIdentity: 'shard-0', leaseDurationSeconds: 600, renewTime: microTime() };
    const shard = await writeAsOther({ ...blankLease(namespace(), 'shard-0'), spec });
    expect(shard.metadata).to.not.have.any.keys('labels', 'ownerReferences');
    await admin()
      .namespaces()
      .patch(namespace(), { metadata: { labels: { [REAP_LABEL]: 'true' } } });
    await exits(0, 'heartbeat agent-0 --ttl 1s -- sleep 2');
    await untilJudged();
    expect(await names('pods')).to.eql(['pod/agent-0', 'pod/shard-0']);
    expect(await ownersOf('lease/agent-0')).to.eql([]);
  });

  it('is an object that was there before --local, or that another heartbeat has too', async () => {
    await create(manifest('ConfigMap', 'old'));
    const input = stream(...['old', 'shared'].map((name) => manifest('ConfigMap', name)));
    const [first, second] = await Promise.all([startBeating('a --rm'), startBeating('b --rm')]);
    for (const name of ['a', 'b', 'a']) {
      const { stdout, stderr } = await exits(0, `adopt ${name} -f - --local -o yaml`, { input });
      expect(stderr).to.include('configmap/old was there before');
      await succeed(kubectl('apply -f -', { input: stdout }));
    }
    expect(await ownersOf('configmap/old')).to.eql([]);
    expect(await ownersOf('configmap/shared')).to.have.members(['a', 'b']);
    await stop(first);
    await until(async () => (await ownersOf('configmap/shared')).join() === 'b');
    await stop(second);
    await until(async () => !(await names('configmaps')).includes('configmap/shared'));
    await exits(0, 'create c');
    const { stdout } = await exits(0, 'adopt c -f - --local --force -o name', { input });
    expect(stdout).to.include('configmap/old');
  });

  it('is an object that was marked after its adoption, unless the mark was overruled', async () => {
    await create(...['again', 'later', 'forced', 'plain'].map((name) => manifest('Secret', name)));
    const beating = await startBeating('pr --rm');
    const { stderr } = await exits(0, 'adopt pr secret/again secret/later secret/plain');
    expect(stderr).to.include('may delete that sooner');
    await succeed(kubectl(`annotate secret again later forced ${KEEP}`));
    await exits(0, 'adopt pr secret/forced --force');
    await exits(0, 'adopt pr secret/again secret/forced');
    expect(await ownersOf('secret/again')).to.eql([]);
    expect(await stop(beating)).to.include('secret/later is marked');
    await untilOnly('secrets', 'secret/again', 'secret/later');
  });

  it('is not promised a time by a slow start, which a --rm that has joined may take back', async () => {
    await makePod('web');
    const proxy = await startProxy();
    const arming = proxy.hold(({ method }) => method === 'PATCH');
    const slow = startLease('heartbeat pod/web --ttl 15s --interval 1s', proxy);
    await until(() => arming.caught.length > 0);
    await startBeating('pod/web --rm');
    const renewals = () =>
      proxy.requests.filter(({ method, status }) => method === 'PUT' && status === 200).length;
    const before = renewals();
    await until(() => renewals() > before + 1);
    arming.release();
    await slow.waitFor('Renewing');
    expect(slow.stderr).to.include('may delete that sooner');
  });

  it('is a marked object, however long --rm takes to find it', async () => {
    await create(manifest('Secret', 'later'), manifest('Secret', 'plain'));
    const proxy = await startProxy({ user: 'alice' });
    const beating = await startBeating('pr --rm --ttl 6s', proxy);
    await exits(0, 'adopt pr secret/later secret/plain');
    await succeed(kubectl(`annotate secret later ${KEEP}`));
    const held = proxy.hold(({ path }) => path.endsWith('/secrets'));
    beating.kill();
    await until(() => held.caught.length > 0);
    const renewTime = async () => (await leases().get('pr')).spec?.renewTime;
    const before = await renewTime();
    await until(async () => (await renewTime()) !== before);
    held.release();
    expect((await beating.exited).stderr).to.include('secret/later is marked');
    await untilOnly('secrets,leases', 'secret/later');
  });

  it('is a shared object that was marked later, and a kept pod that is then adopted', async () => {
    await Promise.all([makePod('web'), create(manifest('Secret', 'shared'))]);
    await exits(0, 'create pod/web');
    await exits(0, 'keep pod/web');
    for (const name of ['a', 'b']) {
      await exits(0, `create ${name} --ttl 3d`);
      await exits(0, `adopt ${name} secret/shared`);
    }
    await exits(0, 'adopt a pod/web --force');
    expect(await reapLabelOf('web')).to.equal(undefined);
    await succeed(kubectl(`annotate secret shared ${KEEP}`));
    expect((await exits(0, 'create a --ttl 3d')).stderr).to.include('secret/shared is marked');
    expect(await ownersOf('secret/shared')).to.eql([]);
  });
});
