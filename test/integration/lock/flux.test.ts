import { expect } from 'chai';
import { FIELD_MANAGER } from '../../../shared/product.js';
import {
  events,
  kubectl,
  leases,
  makePod,
  releasedLease,
  succeed,
  until,
  useNamespace,
  useReleases,
} from '../../support/index.js';
import { exits, reapLabelOf } from '../plugin/scenery.js';
import { leasedPod } from '../server/scene.js';

const CONTROLLER = 'kustomize-controller';
const LEASE = { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', metadata: { name: 'x' } };
const CONFIG = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'c' }, data: { a: 'b' } };

const find = (what: string) =>
  succeed(kubectl(`get ${what} --ignore-not-found --show-managed-fields -o json`)).then(
    (text) => text && JSON.parse(text),
  );

/**
 * What Flux does with a manifest from Git: it takes as its own the fields of each manager whose name
 * starts with "kubectl", and then applies, which removes those that the manifest lacks.
 */
async function reconcile(manifest: { kind: string; metadata: { name: string } }) {
  const what = `${manifest.kind}/${manifest.metadata.name}`;
  const input = JSON.stringify(manifest);
  const entries = (await find(what)).metadata?.managedFields ?? [];
  const victim = entries.find(({ manager }) => manager.startsWith('kubectl'));
  if (victim) {
    const value = entries
      .filter(({ manager }) => manager !== CONTROLLER && manager !== victim.manager)
      .concat({ ...victim, manager: CONTROLLER, operation: 'Apply' });
    const patch = JSON.stringify([{ op: 'replace', path: '/metadata/managedFields', value }]);
    await succeed(kubectl(['patch', what, '--type=json', `--patch=${patch}`]));
  }
  await succeed(kubectl(`apply --server-side --field-manager ${CONTROLLER} -f -`, { input }));
}

describe('beside Flux', () => {
  useReleases();
  useNamespace();

  it('keeps the holder and the freeze of a lock whose empty Lease is in Git', async () => {
    await reconcile(LEASE);
    // The imitation does wipe what version 0.1.0 writes.
    await succeed(releasedLease('d3de84a', 'acquire x --holder old --ttl 1h'));
    await reconcile(LEASE);
    expect((await leases().get('x')).spec?.holderIdentity).to.equal(undefined);

    await exits(0, 'acquire x --next --holder freeze --ttl 1h');
    await reconcile(LEASE);
    expect((await exits(75, 'run x --slots 2 --no-wait -- true')).stderr).to.include('"freeze"');
  });

  it('keeps all that version 0.1.0 wrote, once this version has written after it', async () => {
    await succeed(releasedLease('d3de84a', 'run x --once v1 -- true'));
    await succeed(releasedLease('d3de84a', 'acquire x --holder job --ttl 1h --reason why'));
    await exits(0, 'renew x --holder job');
    const before = await leases().get('x');
    await reconcile(LEASE);
    const after = await leases().get('x');
    expect(after.spec).to.eql(before.spec).and.include({ holderIdentity: 'job' });
    expect(after.metadata.annotations).to.eql(before.metadata.annotations);
    expect(after.metadata.labels).to.eql(before.metadata.labels);
  });

  it("keeps an adopted object's owner, and the mark of a kept one", async () => {
    await reconcile(CONFIG);
    await exits(0, 'create configmap/c --ttl 1h');
    await reconcile(CONFIG);
    expect((await find('configmap/c')).metadata.ownerReferences).to.have.length(1);
    await exits(0, 'keep configmap/c');
    await reconcile(CONFIG);
    expect((await find('configmap/c')).metadata.labels).to.eql({
      'kubectl-lease.io/reap': 'false',
    });
  });

  it('names one field manager in the writes of the plugin and of the server', async () => {
    await makePod('web');
    await exits(0, 'create pod/web --ttl 1h');
    expect(await reapLabelOf('web')).to.equal('true');
    await leasedPod('dead', 1);
    const event = await until(async () => (await events())[0]);
    const written = await Promise.all([
      find(`event/${event.metadata.name}`),
      find('lease/web'),
      find('lease/kubectl-lease-reaper -n kubectl-lease --context admin'),
      find('secret/kubectl-lease-tls -n kubectl-lease --context admin'),
    ]);
    for (const { kind, metadata } of written) {
      const managers = metadata.managedFields.map(({ manager }) => manager);
      expect(managers, kind).to.include(FIELD_MANAGER).and.not.include('kubectl-lease');
    }
    expect(FIELD_MANAGER).not.to.match(/^kubectl/);
  });
});
