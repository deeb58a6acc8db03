import { expect } from 'chai';
import { loadAll } from 'js-yaml';
import { NAMESPACE_LEASE, OWNER_LABEL } from '../../../shared/lease/labels.js';
import { dependentNamesOf } from '../../../shared/subjects/owner/rules/dependent-names.js';
import {
  admin,
  afterTest,
  cluster,
  namespace,
  startLease,
  startProxy,
  until,
  useNamespace,
} from '../../support/index.js';
import { manifest, ownersOf as ownersAs, stream } from './environments.js';
import { exits } from './scenery.js';

const RBAC = 'rbac.authorization.k8s.io';
const apiVersion = `${RBAC}/v1`;
const WEBHOOKS = 'validatingwebhookconfigurations';
const CI = '--context admin --as adopter';

const name = () => `${namespace()}-pr`;
const role = (suffix: string, metadata?: object) =>
  manifest('ClusterRole', `${name()}-${suffix}`, { apiVersion }, metadata);
const title = (suffix: string) => `clusterrole.${RBAC}/${name()}-${suffix}`;
const ownersOf = (suffix: string) => ownersAs(`${title(suffix)} --context admin`);
const ownLease = () => admin().leases(name()).get(NAMESPACE_LEASE);
const adopt = (code: number, args: string, options?: object) =>
  exits(code, `adopt namespace/${name()} ${args} ${CI}`, options);

async function apply(...objects: object[]) {
  await cluster().kubectl(['apply', '-f', '-'], stream(...objects));
  afterTest(() =>
    cluster().kubectl(
      ['delete', '--ignore-not-found', '--wait=false', '-f', '-'],
      stream(...objects),
    ),
  );
}

describe('a Namespace as an owner', () => {
  useNamespace();
  before('give the CI account its rights', async () => {
    const resources = ['namespaces', 'leases', 'rolebindings', 'clusterroles', 'secrets', WEBHOOKS];
    const verbs = ['get', 'list', 'watch', 'create', 'update', 'patch', 'delete'];
    const roleRef = { apiGroup: RBAC, kind: 'ClusterRole', name: 'adopter' };
    const subjects = [{ apiGroup: RBAC, kind: 'User', name: 'adopter' }];
    const objects = [
      manifest('ClusterRole', 'adopter', {
        apiVersion,
        rules: [{ apiGroups: ['*'], resources, verbs }],
      }),
      manifest('ClusterRoleBinding', 'adopter', { apiVersion, roleRef, subjects }),
    ];
    await cluster().kubectl(['apply', '-f', '-'], stream(...objects));
    await until(() => cluster().allows('adopter', { verb: 'patch', resource: 'namespaces' }));
  });
  beforeEach(() => exits(0, `create namespace/${name()} --ttl 1h ${CI}`));

  it('shares an object with another Namespace, and adopts none that owns a Namespace', async () => {
    const other = `${name()}-2`;
    await apply(role('shared'), role('tenant'));
    for (const preview of [name(), other]) {
      await exits(0, `create namespace/${preview} --ttl 1h ${CI}`);
      await exits(0, `adopt namespace/${preview} ${title('shared')} ${CI}`);
    }
    await admin()
      .namespaces()
      .delete({ metadata: { name: name() } });
    await until(async () => (await ownersOf('shared')).join() === other);
    const { uid } = JSON.parse(
      await cluster().kubectl(['get', title('tenant'), '-o', 'json']),
    ).metadata;
    const ownerReferences = [{ apiVersion, kind: 'ClusterRole', name: `${name()}-tenant`, uid }];
    await apply(manifest('Namespace', `${name()}-owned`, {}, { ownerReferences }));
    const { stderr } = await exits(1, `adopt namespace/${other} ${title('tenant')} ${CI}`);
    expect(stderr).to.include(`it owns namespace ${name()}-owned`);
  });

  it("adopts CMD's webhooks without blocking, where the user may not block a Namespace", async () => {
    const webhook = manifest('ValidatingWebhookConfiguration', name(), {
      apiVersion: 'admissionregistration.k8s.io/v1',
    });
    const proxy = await startProxy({ user: 'admin' });
    const made = `${WEBHOOKS}/${name()}`;
    afterTest(() => cluster().kubectl(['delete', '--ignore-not-found', made]));
    await exits(
      0,
      `adopt namespace/${name()} --as adopter -- kubectl apply --server-side --validate=false -f -`,
      { kubeconfig: proxy.kubeconfig, input: stream(webhook) },
    );
    const tries = proxy.requests
      .filter(({ write, path }) => write && path.endsWith(made))
      .map(({ body, status }) => [body.includes('blockOwnerDeletion'), status]);
    // The last one pins the owner.
    expect(tries).to.eql([
      [true, 403],
      [false, 201],
      [false, 200],
    ]);
    expect(await ownersAs(`${made} --context admin`)).to.eql([name()]);
  });

  it('takes its cluster-scoped objects with it, but for one that was kept', async () => {
    const inside = manifest('Secret', 'inside', {}, { namespace: name() });
    await apply(role('a'), role('b'), inside);
    const { stdout } = await adopt(0, '-f -', { input: stream(role('a'), role('b'), inside) });
    expect(stdout).to.equal(
      `${title('a')} adopted\n${title('b')} adopted\nsecret/inside unchanged\n`,
    );
    const input = stream(role('new'), manifest('Secret', 'new'));
    const printed = loadAll((await adopt(0, '-f - --local', { input })).stdout) as { metadata }[];
    expect(printed.map(({ metadata }) => Object.keys(metadata))).to.eql([
      ['name', 'ownerReferences'],
      ['name', 'namespace'],
    ]);
    await apply(...printed);

    await exits(0, `keep ${title('b')} ${CI}`);
    const lease = await ownLease();
    expect(dependentNamesOf(lease)).to.eql([title('a'), title('new')]);
    expect(lease.metadata.labels).not.to.have.property(OWNER_LABEL);
    const { stdout: said, stderr } = await exits(1, `keep secret/inside -n ${name()} ${CI}`);
    expect(said).to.equal('');
    expect(stderr).to.contain(`"kubectl lease keep namespace/${name()}"`);

    await exits(0, `heartbeat namespace/${name()} --rm ${CI} -- true`);
    const roles = admin().resource(
      { apiVersion, kind: 'ClusterRole', plural: 'clusterroles' },
      undefined,
    );
    for (const gone of ['a', 'new'])
      await until(async () => !(await roles.find(`${name()}-${gone}`)));
    expect(await ownersOf('b')).to.eql([]);
  });

  it('adopts nothing unless it is or was armed, and never what holds more than itself', async () => {
    const annotations = { 'meta.helm.sh/release-namespace': 'production' };
    await apply(role('a'), role('shared', { annotations }));
    const others = `crd/x pv/x ns/default node/x clusterrole/view ${title('shared')}`;
    const { stderr } = await adopt(1, `${title('a')} ${others}`);
    expect(stderr.match(/cannot be adopted/g)).to.have.length(6);
    await exits(1, `adopt ${NAMESPACE_LEASE} ${title('a')} -n ${name()} ${CI}`);
    const refusal = await exits(1, `adopt namespace/${namespace()} ${title('a')} ${CI}`);
    expect(refusal.stderr).to.contain('has no heartbeat');
    expect(await ownersOf('a')).to.eql([]);

    await exits(0, `keep namespace/${name()} ${CI}`);
    expect((await adopt(0, title('a'))).stderr).to.match(/^namespace\/\S+ is kept, so .*\n$/);
    expect(await ownersOf('a')).to.eql([name()]);
  });

  it('has keep exit 76 once it has begun to go', async () => {
    await apply(role('a'));
    await adopt(0, title('a'));
    const namespaces = admin().namespaces();
    await namespaces.patch(name(), { metadata: { finalizers: ['example.com/slow'] } });
    afterTest(() => namespaces.patch(name(), { metadata: { finalizers: null } }));
    await cluster().kubectl(['delete', 'namespace', name(), '--wait=false']);
    const { stderr } = await exits(76, `keep ${title('a')} ${CI}`);
    expect(stderr).to.contain(`may be deleted yet, because namespace ${name()} went first`);
  });

  it('adopts nothing once it has begun to go', async () => {
    await apply(role('a'));
    const proxy = await startProxy({ user: 'admin' });
    const gate = proxy.holdReply(({ method }) => method === 'PUT');
    const adopting = startLease(`adopt namespace/${name()} ${title('a')} --as adopter`, proxy);
    await until(() => gate.caught[0]?.status);
    await admin()
      .namespaces()
      .delete({ metadata: { name: name() } });
    gate.release();
    expect((await adopting.exited).code).to.equal(76);
    expect(await ownersOf('a')).to.eql([]);
  });
});
