import { expect } from 'chai';
import { FIELD_MANAGER } from '../../../shared/product.js';
import {
  events,
  kubectl,
  leases,
  makePod,
  succeed,
  until,
  useNamespace,
} from '../../support/index.js';
import { exits, reapLabelOf } from '../plugin/scenery.js';
import { recordOf } from '../released/stored.js';
import { leasedPod } from '../server/scene.js';

const CONTROLLER = 'kustomize-controller';
const LEASE = { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', metadata: { name: 'x' } };
const named = (name: string) => ({ ...LEASE, metadata: { name } });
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
  const { restoreLease } = recordOf('d3de84a');
  useNamespace();

  it('keeps the holder and the freeze of a lock whose empty Lease is in Git', async () => {
    // The imitation does wipe what was written under our former name.
    await restoreLease('held');
    await reconcile(named('held'));
    expect((await leases().get('held')).spec?.holderIdentity).to.equal(undefined);

    await reconcile(LEASE);
    await exits(0, 'acquire x --next --holder freeze --ttl 1h');
    await reconcile(LEASE);
    expect((await exits(75, 'run x --slots 2 --no-wait -- true')).stderr).to.include('"freeze"');
  });

  it('keeps all that was stored under our former name, once we have written after it', async () => {
    await Promise.all(['held', 'migrate'].map(restoreLease));
    await exits(0, 'renew held --holder carol');
    await exits(0, 'acquire migrate --holder carol --ttl 1h');
    for (const name of ['held', 'migrate']) {
      const before = await leases().get(name);
      await reconcile(named(name));
      const after = await leases().get(name);
      expect(after.spec).to.eql(before.spec).and.include({ holderIdentity: 'carol' });
      expect(after.metadata.annotations).to.eql(before.metadata.annotations);
      expect(after.metadata.labels).to.eql(before.metadata.labels);
    }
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
    expect(await reapLabelOf('web')).to.equal('its UID');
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
