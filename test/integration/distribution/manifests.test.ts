import { once } from 'node:events';
import { cpSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { connect } from 'node:tls';
import { expect } from 'chai';
import { loadAll } from 'js-yaml';
import { VERSION } from '../../../shared/product.js';
import {
  applyManifests,
  cluster,
  kubectl,
  lease,
  makeObject,
  makePod,
  namespace,
  projectPath,
  startServer,
  succeed,
  tempDirectory,
  until,
  useNamespace,
  useOwnPlane,
} from '../../support/index.js';

async function render(...components) {
  const overlay = tempDirectory();
  cpSync(projectPath('manifests'), join(overlay, 'base'), { recursive: true });
  const paths = components.map((name) => `base/components/${name}`);
  const kustomization = JSON.stringify({ resources: ['base'], components: paths });
  writeFileSync(join(overlay, 'kustomization.yaml'), kustomization);
  const objects = loadAll(await cluster().kubectl(['kustomize', overlay]));
  return (kind, name = 'kubectl-lease') =>
    objects.find((object) => object.kind === kind && object.metadata.name === name);
}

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
    const { containers } = (await render())('Deployment').spec.template.spec;
    expect(containers[0].image).to.equal(`kubectl-lease:${VERSION}`);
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

describe('the cert-manager component', () => {
  const own = useOwnPlane();

  it("has the server serve the Certificate's Secret under the Service's name", async () => {
    const find = await render('cert-manager');
    const annotations = find('MutatingWebhookConfiguration').metadata.annotations;
    const source = annotations['cert-manager.io/inject-ca-from'];
    const { spec: certificate } = find('Certificate', basename(source));
    const { containers, volumes } = find('Deployment').spec.template.spec;
    const [{ args, volumeMounts }] = containers;
    expect(dirname(source)).to.equal('kubectl-lease');
    expect(find('Issuer', certificate.issuerRef.name).spec).to.have.property('ca');
    expect(volumes).to.eql([
      { name: volumeMounts[0].name, secret: { secretName: certificate.secretName } },
    ]);

    const mount = tempDirectory();
    const pair = await own.plane.issueCertificate({ name: 'x', hosts: certificate.dnsNames });
    writeFileSync(join(mount, 'tls.crt'), pair.cert);
    writeFileSync(join(mount, 'tls.key'), pair.key);
    const flags = args.map((flag) =>
      flag
        .replace('$(POD_NAMESPACE)', 'kubectl-lease')
        .replace(`=${volumeMounts[0].mountPath}/`, `=${mount}/`),
    );
    await applyManifests(own.plane);
    const { host, port } = await startServer(own.plane, { flags });
    const servername = 'kubectl-lease.kubectl-lease.svc';
    const socket = connect({ host, port, servername, ca: own.plane.read('ca.crt') });
    await once(socket, 'secureConnect');
    expect(socket.authorized).to.equal(true);
    socket.destroy();
  });
});
