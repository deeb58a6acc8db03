import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect } from 'chai';
import { loadAll } from 'js-yaml';
import { OWNER_LABEL, REAP_LABEL } from '../../../shared/lease/labels.js';
import { dependentNamesOf } from '../../../shared/subjects/owner/rules/dependent-names.js';
import {
  admin,
  deleteLease,
  kubectl,
  leases,
  makeObject,
  makePod,
  namespace,
  pods,
  startProxy,
  succeed,
  tempDirectory,
  until,
  useNamespace,
} from '../../support/index.js';
import { create, manifest, ownersOf, read, stream, untilOnly, workload } from './environments.js';
import { exits, reapLabelOf } from './scenery.js';

const MARKED = { annotations: { 'helm.sh/resource-policy': 'keep' } };
const secret = (name: string, metadata?: object) => manifest('Secret', name, {}, metadata);
const recorded = async () => dependentNamesOf(await leases().get('env'));

describe('what adopt takes, and what it leaves', () => {
  useNamespace();
  beforeEach(() => exits(0, 'create env --ttl 1h'));

  it('is whatever matches a selector, which may be nothing', async () => {
    const labels = { app: 'web' };
    const web = workload('Deployment', 'web');
    await create(
      { ...web, metadata: { name: 'web', labels } },
      secret('a', { labels }),
      secret('b'),
    );
    const pod = await until(async () => (await pods().list({})).items[0]);
    const none = await exits(0, 'adopt env secret -l app=none');
    expect(none).to.include({ stdout: '', stderr: 'No objects match, so none was adopted.\n' });
    expect((await leases().get('env')).metadata.labels ?? {}).not.to.have.property(OWNER_LABEL);
    for (const args of ['secret', 'secret/a -l app=web', 'secret -l=', 'secret/a -R', '-k . -f -'])
      await exits(2, `adopt env ${args}`);

    const { stdout } = await exits(0, 'adopt env all,secret -l app=web');
    expect(stdout).to.contain(`pod/${pod.metadata.name} unchanged\n`);
    expect(stdout.match(/.* adopted/g)).to.eql(['deployment.apps/web adopted', 'secret/a adopted']);
    expect(await recorded()).to.eql(['deployment.apps/web', 'secret/a']);
    await exits(0, 'keep secret/a');
    expect(await recorded()).to.eql(['deployment.apps/web']);
  });

  it('is what kubectl reads with -R and -k', async () => {
    const cwd = tempDirectory();
    const files = {
      'plain/a.json': secret('a'),
      'plain/deep/er/b.yml': secret('b'),
      'plain/z.yaml': secret('z'),
      'built/a.json': secret('a'),
      'built/kustomization.yaml': { namePrefix: 'pr-', resources: ['a.json'] },
    };
    for (const [name, content] of Object.entries(files)) {
      mkdirSync(dirname(join(cwd, name)), { recursive: true });
      writeFileSync(join(cwd, name), JSON.stringify(content));
    }
    for (const args of ['-R -f plain', '-k built']) {
      const made = await succeed(kubectl(`create ${args} -o name`, { cwd }));
      expect((await exits(0, `adopt env ${args} -o name`, { cwd })).stdout).to.equal(made);
    }
    const shallow = await exits(0, 'adopt env -f plain -o name', { cwd });
    expect(shallow.stdout).to.equal('secret/a\nsecret/z\n');
    expect((await exits(2, 'adopt env -k plain', { cwd })).stderr).to.contain('kustomization.yaml');
  });

  it('is all but what it cannot adopt with --partial, which comes out unchanged with --local', async () => {
    const others = [
      manifest('ClusterRole', 'wide', { apiVersion: 'rbac.authorization.k8s.io/v1' }),
      secret('kept', { labels: { [REAP_LABEL]: 'false' } }),
      secret('far', { namespace: 'elsewhere' }),
      manifest('Gadget', 'of-a-new-kind', { apiVersion: 'example.com/v1' }),
    ];
    await create(secret('a'), others[1]);
    const input = stream(secret('a'), secret('missing'), ...others);
    await exits(1, 'adopt env -f -', { input });
    expect(await ownersOf('secret/a')).to.eql([]);

    const { stdout, stderr } = await exits(0, 'adopt env -f - --partial', { input });
    expect(stdout).to.equal('secret/a adopted\n');
    expect(stderr.match(/^Warning: passed over: /gm)).to.have.length(5);
    const local = await exits(0, 'adopt env -f - --partial --local', { input });
    const [first, second, ...rest] = loadAll(local.stdout) as { metadata }[];
    expect([first, second].map(({ metadata }) => metadata.ownerReferences[0].name)).to.eql([
      'env',
      'env',
    ]);
    expect(rest).to.eql(others);
    expect((await exits(1, 'adopt env rolebinding/editors --partial')).stderr).to.contain(
      'forbidden',
    );
  });

  it('is never what a deployment tool was told to keep, unless it is forced', async () => {
    await create(
      secret('a'),
      secret('marked', MARKED),
      secret('in-chart'),
      secret('forced', MARKED),
    );
    await makePod('p', MARKED);
    const input = stream(secret('a'), secret('marked'), secret('in-chart', MARKED));
    const { stdout, stderr } = await exits(0, 'adopt env -f -', { input });
    expect(stdout).to.equal('secret/a adopted\n');
    expect(stderr.match(/is marked "helm.sh\/resource-policy: keep"/g)).to.have.length(2);
    const local = await exits(0, 'adopt env -f - --local', { input });
    expect(loadAll(local.stdout).slice(1)).to.eql([secret('marked'), secret('in-chart', MARKED)]);
    for (const args of ['create secret/marked', 'heartbeat pod/p --rm -- true'])
      expect((await exits(0, args)).stderr).to.contain('is marked');
    expect(await reapLabelOf('p')).to.equal(undefined);
    expect(await ownersOf('secret/marked')).to.eql([]);

    await exits(0, 'adopt env secret/forced --force');
    expect((await exits(0, 'adopt env secret/forced')).stderr).to.contain(
      'secret/forced will be deleted in',
    );
    await deleteLease('env');
    await untilOnly('secrets', 'secret/in-chart', 'secret/marked');
  });

  it('stays if it has gained an owner that stays, and a repeat says so', async () => {
    await create(secret('a'), manifest('ConfigMap', 'second'));
    await exits(0, 'adopt env secret/a');
    const { uid } = (await read('configmap/second')).metadata;
    const ownerReferences = [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'second', uid }];
    await admin().secrets(namespace()).patch('a', { metadata: { ownerReferences } });
    for (const args of ['secret/a', '-f - --local']) {
      const { stderr } = await exits(0, `adopt env ${args}`, { input: stream(secret('a')) });
      expect(stderr).to.equal(
        'Warning: secret/a also belongs to configmap/second, so it stays for as long as that does\n',
      );
    }
    expect((await exits(0, 'adopt env secret/a configmap/second')).stderr).not.to.contain('stays');
    expect(await ownersOf('secret/a')).to.have.members(['env', 'second']);
  });

  it("is not a CronJob's Job, and the advice says what naming the CronJob would delete", async () => {
    const jobTemplate = { spec: (workload('Job', 'x') as { spec?: object }).spec };
    const spec = { schedule: '0 0 1 1 *', jobTemplate };
    await makeObject(manifest('CronJob', 'nightly', { apiVersion: 'batch/v1', spec }));
    await succeed(kubectl('create job by-hand --from=cronjob/nightly'));
    expect((await exits(1, 'create job/by-hand')).stderr).to.match(
      /belongs to cronjob.batch\/nightly.* would delete the schedule itself/,
    );
  });

  it('is not called adopted or kept if a policy undoes the change', async () => {
    await create(secret('a'), secret('b'));
    await exits(0, 'adopt env secret/a');
    const proxy = await startProxy();
    for (const [name, args, message] of [
      ['a', 'keep secret/a', 'is not kept'],
      ['b', 'adopt env secret/b', 'drops the owner reference'],
    ]) {
      const body = await read(`secret/${name}`);
      proxy.answer(({ method, path }) => method === 'PATCH' && path.endsWith(name), 200, { body });
      const { stdout, stderr } = await exits(1, args, proxy);
      expect([stdout, stderr.includes(message)], stderr).to.eql(['', true]);
    }
  });

  it('can be kept, and is still reached by a Service that had copied its labels', async () => {
    await makePod('web', { labels: { app: 'web' } });
    await exits(0, 'create pod/web');
    await succeed(kubectl('expose pod web --port 80'));
    expect((await exits(0, 'keep pod/web')).stderr).to.equal('');
    const { selector } = (await read('service/web')).spec;
    expect((await read('pod/web')).metadata.labels).to.include(selector);
  });
});
