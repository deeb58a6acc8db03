import { expect } from 'chai';
import { load } from 'js-yaml';
import {
  cluster,
  kubectl,
  lease,
  leases,
  makePod,
  namespace,
  pods,
  recipe,
  startScript,
  succeed,
  until,
  useNamespace,
} from '../support/index.js';
import { BUSYBOX_IMAGE } from './names.js';

const apply = (input: string) => succeed(kubectl('apply -f -', { input }));

describe('the recipes for pods, word for word', function () {
  this.timeout(180_000);
  useNamespace({ user: 'admin' });

  beforeEach('give an account the role for locks', async () => {
    const script = recipe('locker-account');
    await succeed(startScript(script, { env: { NAMESPACE: namespace() } }).exited);
    const account = `system:serviceaccount:${namespace()}:locker`;
    const listing = { verb: 'list', group: 'coordination.k8s.io', resource: 'leases' };
    await until(() => cluster().allows(account, { ...listing, namespace: namespace() }));
  });

  afterEach('stop the pods', () =>
    succeed(kubectl('delete deployments,cronjobs,pods --all --now --wait=false')),
  );

  it('migrate once among five replicas, which all start afterwards', async () => {
    await apply(recipe('migrate-once'));
    await succeed(kubectl('rollout status deployment/shop --timeout=150s'));
    const { items } = await pods().list({});
    const logs = await Promise.all(
      items.map(({ metadata }) => succeed(kubectl(`logs ${metadata.name} -c migrate`))),
    );
    const migrators = items.filter((_, index) => /^migrated$/m.test(logs[index]));
    expect([items.length, migrators.length], logs.join('--\n')).to.eql([5, 1]);
    expect(logs.join(), 'some had to wait').to.contain('Waiting');

    const [, { state }] = migrators[0].status.initContainerStatuses;
    // The migration takes 8 s.
    const migratedMs = Date.parse(state.terminated.startedAt) + 8000;
    for (const { status } of items) {
      expect(status.initContainerStatuses.map(({ restartCount }) => restartCount)).to.eql([0, 0]);
      const { startedAt } = status.containerStatuses[0].state.running;
      expect(Date.parse(startedAt)).to.be.at.least(migratedMs);
    }
  });

  it('complete a CronJob that skips its turn, and run it when the lock is free', async () => {
    const takeTurn = async (name: string) => {
      await succeed(kubectl(`create job ${name} --from cronjob/report`));
      await succeed(kubectl(`wait job/${name} --for condition=Complete --timeout=60s`));
      const { status } = JSON.parse(await succeed(kubectl(`get job/${name} -o json`)));
      expect(status).to.include({ succeeded: 1 }).and.not.have.property('failed');
      return succeed(kubectl(`logs job/${name}`));
    };
    await apply(recipe('cron-job'));
    await succeed(lease('acquire shop-schema --holder migration --ttl 10m'));
    expect(await takeTurn('busy'))
      .to.contain('migration')
      .and.not.contain('reported');
    await succeed(lease('release shop-schema --holder migration'));
    expect(await takeTurn('free')).to.match(/^reported$/m);
  });

  it("renew a Lease from a sidecar in the server's image, until the pod goes", async () => {
    const containers = [
      {
        name: 'main',
        image: BUSYBOX_IMAGE,
        command: ['sh', '-c', 'trap exit TERM; sleep 600 & wait'],
      },
    ];
    await makePod(
      'web',
      {},
      { ...load(recipe('sidecar')), containers, serviceAccountName: 'locker' },
    );
    const first = await until(() => leases().find('agent'));
    await until(async () => (await leases().get('agent')).spec.renewTime !== first.spec.renewTime);
    await succeed(kubectl('delete pod web'));
    expect(await leases().find('agent')).to.equal(undefined);
  });
});
