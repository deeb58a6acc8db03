import { expect } from 'chai';
import {
  afterTest,
  cluster,
  kubectl,
  namespace,
  succeed,
  until,
  useNamespace,
} from '../../support/index.js';
import { create, manifest, ownersOf, stream } from './environments.js';
import { exits, leaseNames } from './scenery.js';

function definition(group: string, kind: string, shortNames: string[]) {
  const plural = `${kind.toLowerCase()}s`;
  const schema = { openAPIV3Schema: { type: 'object' } };
  const versions = [{ name: 'v1', served: true, storage: true, schema }];
  return manifest('CustomResourceDefinition', `${plural}.${group}`, {
    apiVersion: 'apiextensions.k8s.io/v1',
    spec: { group, scope: 'Namespaced', names: { plural, kind, shortNames }, versions },
  });
}

describe('a kind on the command line', () => {
  useNamespace();

  it('means what it means to kubectl, and an ambiguous short name arms nothing', async () => {
    const definitions = stream(
      definition('argo.example.com', 'Application', ['app', 'ap']),
      definition('rancher.example.com', 'App', ['ap']),
    );
    await cluster().kubectl(['apply', '-f', '-'], definitions);
    afterTest(() => cluster().kubectl(['delete', '--wait=false', '-f', '-'], definitions));
    const admin = '--context admin';
    await succeed(
      kubectl(
        `${admin} create role apps --verb=* --resource=*.argo.example.com,*.rancher.example.com`,
      ),
    );
    await succeed(kubectl(`${admin} create rolebinding apps --role=apps --user=alice`));
    const right = { verb: 'create', group: 'argo.example.com', resource: 'applications' };
    await until(() => cluster().allows('alice', { ...right, namespace: namespace() }));
    await cluster().kubectl(['wait', '--for=condition=Established', '-f', '-'], definitions);
    await create(
      manifest('Application', 'shop', { apiVersion: 'argo.example.com/v1' }),
      manifest('App', 'shop', { apiVersion: 'rancher.example.com/v1' }),
    );

    const { stderr } = await exits(2, 'create ap/shop');
    expect(stderr).to.contain('applications.argo.example.com or apps.rancher.example.com');
    expect(await leaseNames()).to.eql([]);
    expect(await succeed(kubectl('get app/shop -o name'))).to.equal(
      'app.rancher.example.com/shop\n',
    );
    await exits(0, 'create app/shop --ttl 1h');
    expect(await ownersOf('apps.rancher.example.com/shop')).to.have.length(1);
    expect(await ownersOf('applications/shop')).to.eql([]);
    await exits(0, 'create ap.argo.example.com/shop --ttl 1h');
    expect(await ownersOf('applications/shop')).to.have.length(1);
  });
});
