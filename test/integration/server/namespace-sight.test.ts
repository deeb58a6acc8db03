// What the plugin says will become of an armed Namespace.

import { expect } from 'chai';
import { DELETE_NAMESPACE_ROLE, NAMESPACE_LEASE } from '../../../shared/lease/labels.js';
import {
  afterTest,
  kubectl,
  namespace,
  succeed,
  until,
  useNamespace,
} from '../../support/index.js';
import { exits, rowsOf } from '../plugin/scenery.js';
import { useReplicas } from './replicas.js';

const ADMIN = '--context admin';
const asAdmin = (args: string) => succeed(kubectl(`${ADMIN} ${args}`));
const said = async (args: string) => (await exits(0, args)).stdout;
const summary = async (args: string) => (await said(`describe ${args}`)).split('\n')[0];
const items = async (args: string) => JSON.parse(await said(`reaper status -o json ${args}`)).items;

/** Returns what `create` said of it. It is deleted after the test. */
async function arm(name: string, flags = '') {
  afterTest(() => asAdmin(`delete namespace ${name} --wait=false --ignore-not-found`));
  return (await exits(0, `create namespace/${name} --ttl 3d ${flags} ${ADMIN}`)).stderr;
}

describe('an armed Namespace', function () {
  this.timeout(120_000);
  useNamespace({ user: 'alice' });

  it('is listed with when it goes, takes what is in it along, and is told of once it has gone', async () => {
    const [a, b, kept, unbound] = ['a', 'b', 'kept', 'unbound'].map(
      (end) => `${namespace()}-${end}`,
    );
    const mine = `--label suite=${namespace()}`;
    const [note] = await Promise.all([
      arm(a, `${mine} --reason https://example.com/42`),
      arm(b),
      arm(kept, mine).then(() => said(`keep namespace/${kept} ${ADMIN}`)),
      arm(unbound, mine).then(() =>
        asAdmin(`delete rolebinding ${DELETE_NAMESPACE_ROLE} -n ${unbound}`),
      ),
    ]);
    expect(note).to.equal(`namespace/${a} will be deleted in 3d unless renewed.\n`);
    await asAdmin(`create rolebinding alice --clusterrole edit --user alice -n ${a}`);
    await asAdmin(`create secret generic s -n ${a}`);
    await until(() => asAdmin(`run web --image none --labels kubectl-lease.io/reap=false -n ${a}`));

    const [table, inside, sentence, ofUnbound, ofSecret, listed, never] = await Promise.all([
      said(`reaper status -A -l suite=${namespace()} ${ADMIN}`),
      items(`-n ${a}`),
      summary(`namespace/${a} ${ADMIN}`),
      summary(`ns/${unbound} ${ADMIN}`),
      exits(76, `describe secret/s -n ${a} ${ADMIN}`),
      said(`list namespace/${a} -o wide`),
      exits(1, `describe namespace/${namespace()}`),
    ]);
    const rows = Object.values(rowsOf(table.slice(table.indexOf('\n\n'))));
    expect(rows.map(({ NAME, ACTION, WHEN }) => [NAME, ACTION, WHEN])).to.eql([
      [`namespace/${a}`, 'delete', 'in 3d'],
      [`namespace/${kept}`, 'none', '-'],
      [`namespace/${unbound}`, 'delete', '-'],
    ]);
    expect(rows[0].WHY).to.equal('unless renewed (https://example.com/42)');
    for (const text of [rows[2].WHY, ofUnbound])
      expect(text).to.match(/no RoleBinding .*, so only --rm will delete it$/);
    expect(sentence).to.equal(`namespace ${a} will be deleted in 3d unless renewed`);
    // An editor may not read the RoleBinding.
    expect(inside[0]).to.include({ kind: 'Namespace', name: a, action: 'delete', certain: false });
    expect(inside[1]).to.include({ name: 'web', action: 'delete', inSeconds: inside[0].inSeconds });
    expect(ofSecret.stderr).to.include(`has no Lease, but it goes with namespace ${a}`);
    expect(rowsOf(listed)[NAMESPACE_LEASE]).to.include({ KIND: 'namespace', POD: '<none>' });
    expect(never.stderr).to.include('has no Lease, so the reaper leaves it alone');

    await said(`renew namespace/${a} --ttl 1s --force ${ADMIN}`);
    await said(`wait namespace/${a} --for deleted ${ADMIN}`);
    for (const title of [`namespace/${a}`, `secret/s -n ${a}`]) {
      const { stdout } = await exits(1, `describe ${title} ${ADMIN}`);
      expect(stdout).to.match(new RegExp(`Reaped +\\w+ +Namespace/${a} +Deleted `));
    }
  });
});

describe('an armed Namespace that no server will delete', function () {
  this.timeout(120_000);
  const { launchLeader } = useReplicas();
  useNamespace({ user: 'admin' });

  it('is said to go only by --rm: with none, or a confined one', async () => {
    const name = `${namespace()}-pr`;
    const expectCause = (cause: string) =>
      until(async () => {
        const texts = await Promise.all([arm(name), summary(`namespace/${name}`)]);
        for (const text of texts) expect(text).to.include(`${cause}, so only --rm will delete it`);
        return true;
      });
    await arm(name);
    await expectCause(`no reaper is running for namespace ${name}`);
    await launchLeader({ flags: [`--namespaces=${name}`] });
    await expectCause('the reaper is confined, and deletes no Namespace');
    expect((await items('-A'))[0]).to.include({ name, inSeconds: null });
  });
});
