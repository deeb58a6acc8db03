import { expect } from 'chai';
import { load } from 'js-yaml';
import { KIND_LABEL, POD_BACKED_LABEL, REAP_LABEL } from '../../../shared/lease/labels.js';
import type { Lease } from '../../../shared/lease/lease.js';
import {
  admin,
  deletePod,
  kubectl,
  leases,
  makeObject,
  makePod,
  namespace,
  startProxy,
  succeed,
  until,
  useNamespace,
} from '../../support/index.js';
import { asCarol, exits, makeExpired, makeLive, reapLabelOf, snapshot } from './scenery.js';

const DUE = 'pod/web will be deleted in 60s unless renewed.\n';
const specOf = async (name: string) => (await leases().get(name)).spec;
const ownersOf = async (name: string) => (await leases().get(name)).metadata.ownerReferences;
const labelNamespace = (labels: object) =>
  admin().namespaces().patch(namespace(), { metadata: { labels } });

describe('create', () => {
  useNamespace({ user: 'alice' });

  it('creates a Lease held in its own name, and then renews it', async () => {
    const created = await succeed(kubectl('lease create a --ttl 2m --label x=1,y=2 --label z='));
    expect(created).to.equal('lease.coordination.k8s.io/a created\n');
    const first = await leases().get('a');
    expect(first.spec).to.include({ holderIdentity: 'a', leaseDurationSeconds: 120 });
    expect(first.metadata.labels).to.eql({ [KIND_LABEL]: 'member', x: '1', y: '2', z: '' });
    expect((await exits(0, 'create a')).stdout).to.equal('lease.coordination.k8s.io/a renewed\n');
    const { renewTime, ...rest } = (await specOf('a'))!;
    expect(first.spec).to.include(rest).and.not.include({ renewTime });
  });

  it("refuses another holder's live Lease, and takes an expired one", async () => {
    await makeLive('live');
    await makeExpired('stale');
    const before = await snapshot();
    expect((await exits(75, 'create live --ttl 1s')).stderr).to.include('held by "bob"');
    expect(await snapshot()).to.eql(before);
    await exits(0, 'create stale --holder me');
    expect(await specOf('stale')).to.include({ holderIdentity: 'me', leaseTransitions: 1 });
  });

  it('shortens a live Lease that others share only with --force', async () => {
    await makeLive('a', { holderIdentity: 'a' });
    expect((await exits(0, 'create a --ttl 5s')).stderr).to.include('the ttl stays 10m,');
    expect(await specOf('a')).to.include({ leaseDurationSeconds: 600 });
    await exits(0, 'create a --ttl 5s --force');
    expect(await specOf('a')).to.include({ leaseDurationSeconds: 5 });
  });

  it('sets an owner of any kind, only where there is none', async () => {
    const configMap = (name: string) =>
      makeObject({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name } });
    const { uid } = (await configMap('one')).metadata;
    await configMap('two');
    await exits(0, 'create a');
    await exits(0, 'create a --owner cm/one');
    await exits(0, 'create a --owner ConfigMap/two');
    expect(await ownersOf('a')).to.eql([{ apiVersion: 'v1', kind: 'ConfigMap', name: 'one', uid }]);
  });

  it('prints the Lease in each format, and stores nothing in a dry run', async () => {
    await makePod('web');
    const before = await snapshot();
    for (const verb of ['create', 'heartbeat']) {
      const { stdout } = await exits(0, `${verb} pod/web --dry-run`);
      expect(stdout).to.equal('lease.coordination.k8s.io/web created (server dry run)\n');
    }
    for (const format of ['json', 'yaml']) {
      const { stdout } = await exits(0, `create a --dry-run=client -o ${format}`);
      expect(load(stdout) as Lease).to.nested.include({
        kind: 'Lease',
        'spec.holderIdentity': 'a',
      });
    }
    expect(await snapshot()).to.eql(before);
    expect((await exits(0, 'create a -o name')).stdout).to.equal('lease.coordination.k8s.io/a\n');
  });

  describe('for a pod', () => {
    it('stamps the Lease with no help from the webhook, and then labels the pod', async () => {
      await labelNamespace({ [POD_BACKED_LABEL]: 'false' });
      const { uid } = (await makePod('web')).metadata;
      const proxy = await startProxy({ user: 'alice' });
      expect((await exits(0, 'create pod/web', proxy)).stderr).to.equal(DUE);
      const { metadata, spec } = await leases().get('web');
      expect(metadata.labels).to.include({ [POD_BACKED_LABEL]: 'true' });
      expect(metadata.ownerReferences).to.eql([
        { apiVersion: 'v1', kind: 'Pod', name: 'web', uid },
      ]);
      expect(spec).to.include({ leaseDurationSeconds: 60 }).and.not.have.property('holderIdentity');
      expect(await reapLabelOf('web')).to.equal('its UID');
      const writes = proxy.requests.filter(({ write }) => write);
      expect(writes.map(({ method }) => method)).to.eql(['POST', 'PATCH']);
    });

    it('leaves the pod alone with --no-reap', async () => {
      await makePod('web');
      await exits(0, 'create pod/web --no-reap');
      expect(await reapLabelOf('web')).to.equal(undefined);
    });

    it("keeps a Namespace's respect for disruption budgets", async () => {
      await labelNamespace({ [REAP_LABEL]: 'evict' });
      await makePod('web');
      expect((await exits(0, 'create pod/web')).stderr).to.include('will be evicted');
    });

    it('relabels a kept pod only with --force', async () => {
      await makePod('web', { labels: { [REAP_LABEL]: 'false' } });
      expect((await exits(0, 'create pod/web')).stderr).to.include('pod web is kept');
      expect(await reapLabelOf('web')).to.equal('false');
      await exits(0, 'create pod/web --force');
      expect(await reapLabelOf('web')).to.equal('its UID');
    });

    it('replaces the Lease of an earlier pod of that name', async () => {
      const { uid = '' } = (await makePod('web')).metadata;
      const proxy = await startProxy({ user: 'alice' });
      await exits(0, 'create pod/web --no-reap');
      const podRead = proxy.hold(({ path }) => path.endsWith('/pods/web')).times(1);
      const creating = exits(0, 'create pod/web', proxy);
      await until(() => podRead.caught.length);
      await deletePod('web');
      const second = await makePod('web');
      podRead.release();
      await creating;
      expect((await ownersOf('web'))?.[0]?.uid)
        .to.equal(second.metadata.uid)
        .and.not.equal(uid);
    });

    it("refuses somebody's lock that shares the pod's name", async () => {
      await makeExpired('web');
      await makePod('web');
      const before = await snapshot();
      expect((await exits(1, 'create pod/web')).stderr).to.include("is not this pod's");
      expect(await snapshot()).to.eql(before);
    });

    it('leaves the stamp to the webhook for a caller who may not read pods', async () => {
      const carol = await asCarol({ leases: 'get create update' });
      const { uid } = (await makePod('web')).metadata;
      expect((await exits(0, `create pod/web ${carol}`)).stderr).to.include(`${REAP_LABEL}=true`);
      expect((await ownersOf('web'))?.[0]?.uid).to.equal(uid);
      expect((await exits(0, `create pod/web ${carol}`)).stderr).to.include('is unknown');
      expect((await exits(0, `create pod/typo ${carol}`)).stderr).to.include('may not exist');
      expect(await reapLabelOf('web')).to.equal(undefined);
    });

    it('tells a caller who may not patch the pod how to give consent', async () => {
      const carol = await asCarol({ leases: 'get create', pods: 'get' });
      await makePod('web');
      const { stderr } = await exits(0, `create pod/web ${carol}`);
      expect(stderr).to.match(/^Warning: you may not patch pod web.*kubectl label pod web.*\n$/);
    });

    it('warns when it can tell that no reaper is running', async () => {
      await makePod('web');
      expect((await exits(0, 'create pod/web --context admin')).stderr).to.equal(DUE);
      const env = { KUBECTL_LEASE_SERVER_NAMESPACE: namespace() };
      for (const args of ['create pod/web', 'heartbeat pod/web -- true']) {
        expect((await exits(0, args, { env })).stderr).to.include('Warning: no reaper is running');
      }
    });
  });
});
