import { expect } from 'chai';
import { VERSION } from '../../../shared/product.js';
import {
  cluster,
  kubectl,
  lease,
  makeObject,
  makePod,
  namespace,
  projectPath,
  succeed,
  until,
  useNamespace,
} from '../../support/index.js';
import { find, kustomize, overlay, serverOf } from './rendering.js';

describe('the manifests', () => {
  useNamespace({ user: 'alice', editors: [] });

  async function bindAlice(role) {
    const apiGroup = 'rbac.authorization.k8s.io';
    await makeObject({
      apiVersion: `${apiGroup}/v1`,
      kind: 'RoleBinding',
      metadata: { name: role },
      roleRef: { apiGroup, kind: 'ClusterRole', name: role },
      subjects: [{ apiGroup, kind: 'User', name: 'alice' }],
    });
    const listing = { verb: 'list', group: 'coordination.k8s.io', resource: 'leases' };
    await until(() => cluster().allows('alice', { ...listing, namespace: namespace() }));
  }

  it("run the image of the package's version", async () => {
    const { image } = serverOf(await kustomize(projectPath('manifests')));
    expect(image).to.equal(`kubectl-lease:${VERSION}`);
  });

  it('let the built-in view role read Leases, but not write them', async () => {
    await bindAlice('view');
    await succeed(lease('list'));
    expect((await lease('acquire x')).stderr).to.match(/create.*leases/);
  });

  it('give kubectl-lease-user what the plugin needs, but no way to start a pod', async () => {
    await bindAlice('kubectl-lease-user');
    await makePod('web');
    for (const command of [
      'create pod/web',
      'describe web',
      'keep pod/web',
      'run x -- true',
      'acquire x',
      'break x --now',
      'delete x',
    ]) {
      const { code, stderr } = await lease(command);
      expect(code, `${command}: ${stderr}`).to.equal(0);
      expect(stderr).not.to.match(/forbidden/i);
    }
    expect((await kubectl('auth can-i create pods')).stdout).to.equal('no\n');
  });

  it('give kubectl-lease-locks what locks need, and no right over pods', async () => {
    await bindAlice('kubectl-lease-locks');
    for (const command of [
      'run x --once 1 -- true',
      'run y --slots 2 -- true',
      'run z --key a/b --rm -- true',
      'acquire x',
      'renew x',
      'describe x',
      'release x',
      'acquire x --next',
      'break x --now',
      'wait x --for free',
      'list',
      'delete x',
    ]) {
      const { code, stderr } = await lease(command);
      expect(code, `${command}: ${stderr}`).to.equal(0);
      expect(stderr).not.to.match(/forbidden/i);
    }
    expect(await succeed(kubectl('auth can-i --list')))
      .to.match(/^leases/m)
      .and.not.match(/^pods/m);
  });

  it('let a user with no role find the server, and read its state, but not who paused it', async () => {
    const role = await succeed(kubectl('get clusterrole kubectl-lease-delete-namespace -o json'));
    expect(JSON.parse(role).metadata.annotations).to.include({
      'kubectl-lease.io/server-namespace': 'kubectl-lease',
      'kubectl-lease.io/server-account': 'kubectl-lease',
    });
    const may = async (what) => (await kubectl(`auth can-i ${what} -n kubectl-lease`)).code === 0;
    expect(await may('get leases/kubectl-lease-reaper')).to.equal(true);
    expect(await may('get leases/kubectl-lease-pause-all')).to.equal(false);
    expect(await may('update leases/kubectl-lease-pause-all')).to.equal(false);
    expect(await may('get leases/other')).to.equal(false);
  });

  it('keep the name of the role for Namespaces under an overlay, and point it at the server', async () => {
    const names = { namespace: 'shared', namePrefix: 'corp-', nameSuffix: '-2' };
    const objects = await kustomize(overlay({ ...names, resources: ['manifests/base'] }));
    const { metadata } = find(objects, 'ClusterRole', 'kubectl-lease-delete-namespace');
    expect(metadata).not.to.have.property('namespace');
    expect(metadata.annotations).to.eql({
      'kubectl-lease.io/server-namespace': 'shared',
      'kubectl-lease.io/server-account': find(objects, 'ServiceAccount').metadata.name,
    });
  });

  it('show the state to other groups than every user, and alert for their own namespace, by components', async () => {
    const components = ['status-groups', 'alerts'].map((name) => `manifests/components/${name}`);
    const names = { namespace: 'shared', namePrefix: 'corp-' };
    const objects = await kustomize(
      overlay({ ...names, resources: ['manifests/base'], components }),
    );
    const groups = objects.flatMap(({ subjects = [] }) =>
      subjects.filter(({ kind }) => kind === 'Group'),
    );
    expect(groups.map(({ name }) => name)).to.eql(Array(2).fill('system:serviceaccounts'));
    for (const { expr } of find(objects, 'PrometheusRule').spec.groups[0].rules)
      expect(expr).to.include('{namespace="shared"').and.not.include('$(');
  });

  it('give the server no right to delete a Namespace', async () => {
    const deletion = { verb: 'delete', resource: 'namespaces', namespace: namespace() };
    const account = 'system:serviceaccount:kubectl-lease:kubectl-lease';
    expect(await cluster().allows(account, { ...deletion, name: namespace() })).to.equal(false);
  });

  it('give the server no Secret but its own, and no other webhook configuration', async () => {
    const allowed = (attributes) =>
      cluster().allows('system:serviceaccount:kubectl-lease:kubectl-lease', attributes);
    const secrets = { verb: 'get', resource: 'secrets', namespace: 'kubectl-lease' };
    const webhooks = {
      verb: 'patch',
      group: 'admissionregistration.k8s.io',
      resource: 'mutatingwebhookconfigurations',
    };
    expect(await allowed({ ...secrets, name: 'kubectl-lease-tls' })).to.equal(true);
    expect(await allowed({ ...webhooks, name: 'kubectl-lease' })).to.equal(true);
    expect(await allowed({ ...secrets, name: 'other' })).to.equal(false);
    expect(await allowed({ ...secrets, verb: 'create', namespace: 'default' })).to.equal(false);
    expect(await allowed({ ...webhooks, name: 'other' })).to.equal(false);
  });
});
