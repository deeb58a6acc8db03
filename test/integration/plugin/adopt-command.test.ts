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
