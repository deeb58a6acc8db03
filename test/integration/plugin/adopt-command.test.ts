// `adopt NAME -- CMD`, with kubectl as CMD. test/slow/killed-pushes.test.ts has Helm.

import { existsSync } from 'node:fs';
import { expect } from 'chai';
import {
  admin,
  deleteLease,
  kubectl,
  lease,
  leases,
  makeObject,
  namespace,
  startLease,
  startProxy,
  succeed,
  until,
  useNamespace,
} from '../../support/index.js';

const KEEP = { 'helm.sh/resource-policy': 'keep' };

const configMap = (name: string, annotations = {}, data = {}) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name, annotations },
  data,
});
const listOf = (...items: object[]) => JSON.stringify({ apiVersion: 'v1', kind: 'List', items });
const script = (text: string, owner = 'env') => ['adopt', owner, '--', 'sh', '-ec', text];

/** The names of each ConfigMap's owners. */
async function owners() {
  const type = { apiVersion: 'v1', kind: 'ConfigMap', plural: 'configmaps' };
  const { items } = await admin().resource(type, namespace()).list({});
  return Object.fromEntries(
    items
      .filter(({ metadata }) => metadata.name !== 'kube-root-ca.crt')
      .map(({ metadata }) => [metadata.name, metadata.ownerReferences?.map(({ name }) => name)]),
  );
}

describe('adopt -- CMD', () => {
  useNamespace();
  beforeEach(() => succeed(lease('create env --ttl 1h')));

  for (const apply of ['apply', 'apply --server-side']) {
    it(`adopts what "${apply}" makes, and nothing that was there before or is marked`, async () => {
      await makeObject(configMap('before'));
      const applyAll = (marks: object, owner?: string) =>
        lease(script(`kubectl ${apply} -f -`, owner), {
          input: listOf(
            configMap('before', {}, { a: 'b' }),
            configMap('marked', KEEP),
            configMap('marked-later', marks),
            configMap('new'),
          ),
        });
      const { code, stderr } = await applyAll({});
      expect(code, stderr).to.equal(0);
      expect(stderr)
        .to.contain('configmap/before was there before')
        .and.contain('configmap/marked is marked');
      const unowned = { before: undefined, marked: undefined };
      expect(await owners()).to.eql({ ...unowned, 'marked-later': ['env'], new: ['env'] });

      await succeed(applyAll(KEEP));
      const input = listOf(configMap('new', {}, { plain: 'yes' }));
      await succeed(kubectl(`${apply} -f -`, { input }));
      expect(await owners()).to.eql({ ...unowned, 'marked-later': undefined, new: ['env'] });
    });
  }

  it("keeps the owner through a replace, and shares another heartbeat's object", async () => {
    await succeed(lease('create other --ttl 1h'));
    const input = listOf(configMap('a', {}, { a: 'b' }));
    await succeed(lease(script('kubectl create configmap a; kubectl replace -f -'), { input }));
    expect(await owners()).to.eql({ a: ['env'] });
    await succeed(lease(script('kubectl replace -f -', 'other'), { input }));
    expect((await owners()).a).to.have.members(['env', 'other']);
  });

  it('shares an object that an apply leaves unchanged, or that a create finds', async () => {
    await succeed(lease('create other --ttl 1h'));
    await makeObject(configMap('before'));
    const input = listOf({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'applied' } });
    const both = script('kubectl apply -f -; kubectl create cm made || true');
    await succeed(lease(both, { input }));
    const text = 'kubectl apply -f -; ! kubectl create cm made; ! kubectl create cm before';
    const { stdout, stderr } = await lease(script(text, 'other'), { input });
    expect(stdout).to.contain('unchanged');
    expect(stderr).to.contain('configmap/before was there before');
    expect(stderr.match(/configmap\/before/g), stderr).to.have.length(1);
    const shared = ['other', 'env'];
    expect(await owners()).to.eql({ applied: shared, made: shared, before: undefined });
  });

  it('keeps both owners of a shared object through a plain server-side apply', async () => {
    await succeed(lease('create other --ttl 1h'));
    const input = listOf(configMap('a'));
    for (const owner of ['env', 'other'])
      await succeed(lease(script('kubectl apply --server-side -f -', owner), { input }));
    await succeed(kubectl('apply --server-side -f -', { input }));
    expect((await owners()).a).to.have.members(['env', 'other']);
  });

  it('takes an object that is deleted and made again for the same one', async () => {
    await succeed(lease('create other --ttl 1h'));
    await Promise.all(['before', 'shared'].map((name) => makeObject(configMap(name))));
    await succeed(lease('adopt other cm/shared'));
    const input = listOf(...['before', 'shared', 'new'].map((name) => configMap(name)));
    await succeed(lease(script('kubectl replace --force -f -'), { input }));
    expect(await owners()).to.eql({ before: undefined, shared: ['env', 'other'], new: ['env'] });
  });

  it('gives up an object that somebody else makes just before the apply', async () => {
    const proxy = await startProxy();
    const rule = proxy.hold(({ write, path }) => write && path.endsWith('/configmaps/a'));
    const options = { kubeconfig: proxy.kubeconfig, input: listOf(configMap('a')) };
    const job = lease(script('kubectl apply --server-side -f -'), options);
    await until(() => rule.caught.length);
    await makeObject(configMap('a'));
    rule.release();
    expect((await job).stderr).to.contain('configmap/a was there before');
    expect(await owners()).to.eql({ a: undefined });
  });

  it('obeys a mark that a replace or a JSON patch adds, and adopts by generateName', async () => {
    const patch = JSON.stringify([{ op: 'add', path: '/metadata/annotations', value: KEEP }]);
    const text = `kubectl create -f -
      kubectl annotate --local -o json -f <(kubectl get cm a -o json) helm.sh/resource-policy=keep | kubectl replace -f -
      kubectl patch cm b --type json -p '${patch}'`;
    const generated = { ...configMap(''), metadata: { generateName: 'c-' } };
    const input = listOf(configMap('a'), configMap('b'), generated);
    const { code, stderr } = await lease(['adopt', 'env', '--', 'bash', '-ec', text], { input });
    expect(code, stderr).to.equal(0);
    expect(Object.values(await owners())).to.eql([undefined, undefined, ['env']]);
    expect(stderr).to.match(/^configmap\/c- will be deleted/m);
  });

  it('has a read repeated whose connection breaks, and passes a watch on as it comes', async () => {
    await makeObject(configMap('a'));
    const proxy = await startProxy();
    const rule = proxy.cut(({ path }) => path.endsWith('/configmaps')).times(1);
    const text = 'trap "exit 9" TERM; kubectl get cm --watch -o name & wait';
    const job = startLease(script(text), { kubeconfig: proxy.kubeconfig });
    await job.waitFor('configmap/a');
    await makeObject(configMap('b'));
    await job.waitFor('configmap/b');
    job.kill('SIGTERM');
    expect([(await job.exited).code, rule.caught.length]).to.eql([9, 1]);
  });

  it('warns if CMD goes around the relay, or makes what is of a kind that is not listed', async () => {
    expect((await lease(script('true'))).stderr).to.contain('did not use the KUBECONFIG');
    const proxy = await startProxy();
    proxy.answer(({ path }) => path.endsWith('/widgets'), 201, { body: {} });
    const post = `const { server } = JSON.parse(fs.readFileSync(process.env.KUBECONFIG)).clusters[0].cluster;
      fetch(server + '/apis/example.com/v1/widgets', { method: 'POST', body: '{}' })`;
    const { stderr } = await lease(['adopt', 'env', '--', process.execPath, '-e', post], proxy);
    expect(stderr).to.contain('does not list widgets.v1.example.com');
  });

  it('has given the owner even if it is killed before the reply comes', async () => {
    const proxy = await startProxy();
    const rule = proxy.holdReply(({ write, path }) => write && path.endsWith('/configmaps'));
    const job = startLease(script('kubectl create configmap a'), { kubeconfig: proxy.kubeconfig });
    await until(async () => rule.caught.length > 0 && 'a' in (await owners()));
    job.kill('SIGKILL');
    await job.exited;
    expect(await owners()).to.eql({ a: ['env'] });
    expect(await succeed(lease('describe env'))).to.contain('configmap/a');
  });

  it('serves only CMD, makes nothing once the Lease has gone, and exits as CMD does', async () => {
    const text = 'echo "$KUBECONFIG"; cat "$KUBECONFIG"; read go; kubectl create cm a || exit 7';
    const job = startLease(script(text), { input: null });
    const [, path, origin] = await job.waitFor(/^(.+)\n.*"(http:\/\/127\.0\.0\.1:\d+)\//);
    for (const prefix of ['', `/${'0'.repeat(32)}`])
      expect((await fetch(`${origin}${prefix}/version`)).status).to.equal(403);
    await deleteLease('env');
    job.write('\n');
    const { code, stderr } = await job.exited;
    expect(code, stderr).to.equal(7);
    expect(stderr).to.contain('lease env does not exist');
    expect(await owners()).to.eql({});
    expect(existsSync(path)).to.equal(false);
  });

  it('runs nothing if the usage is wrong, or the Lease is missing', async () => {
    const before = await leases().get('env');
    const rows = [
      ['env cm/a', 2, 'either objects or CMD'],
      ['env --dry-run', 2, '--dry-run cannot be used with CMD'],
      ['env -f x', 2, '--filename cannot be used with CMD'],
      ['missing', 76, 'does not exist'],
    ] as const;
    await Promise.all(
      rows.map(async ([args, exitCode, message]) => {
        const { code, stdout, stderr } = await lease(`adopt ${args} -- echo ran`);
        expect([code, stdout], stderr).to.eql([exitCode, '']);
        expect(stderr).to.contain(message);
      }),
    );
    expect((await leases().get('env')).spec).to.eql(before.spec);
  });
});

describe('adopt --local --existing', () => {
  useNamespace();

  it('adopts what was there before, but not what is kept', async () => {
    await Promise.all([
      succeed(lease('create env --ttl 1h')),
      makeObject(configMap('before')),
      makeObject(configMap('kept')),
    ]);
    await succeed(kubectl('label configmap kept kubectl-lease.io/reap=false'));
    const { stdout, stderr } = await lease('adopt env --local --existing --partial -f -', {
      input: listOf(configMap('before'), configMap('kept')),
    });
    expect(stderr).to.contain('it is kept');
    await succeed(kubectl('apply -f -', { input: stdout }));
    expect(await owners()).to.eql({ before: ['env'], kept: undefined });
  });
});
