// The client's side of a Namespace on a heartbeat. The server's is in ../server/.

import { expect } from 'chai';
import { isArmed, namespaceUidOf } from '../../../shared/subjects/namespace/rules/mark.js';
import {
  ARMED_LABEL,
  DELETE_NAMESPACE_ROLE,
  NAMESPACE_LEASE,
  REAP_LABEL,
} from '../../../shared/lease/labels.js';
import {
  admin,
  cluster,
  namespace,
  sleep,
  startLease,
  startProxy,
  until,
  useNamespace,
} from '../../support/index.js';
import { manifest, stream } from './environments.js';
import { exits } from './scenery.js';

const RBAC = 'rbac.authorization.k8s.io';
const CI = '--context admin --as previews';
const LABELLER = '--context admin --as labeller';

async function grant(user: string, namespaceVerbs: string[]) {
  const rules = [
    { apiGroups: [''], resources: ['events'], verbs: ['create'] },
    { apiGroups: [''], resources: ['namespaces'], verbs: namespaceVerbs },
    {
      apiGroups: ['coordination.k8s.io', RBAC],
      resources: ['leases', 'rolebindings'],
      verbs: ['*'],
    },
  ];
  const apiVersion = `${RBAC}/v1`;
  const roleRef = { apiGroup: RBAC, kind: 'ClusterRole', name: user };
  const subjects = [{ apiGroup: RBAC, kind: 'User', name: user }];
  const objects = [
    manifest('ClusterRole', user, { apiVersion, rules }),
    manifest('ClusterRoleBinding', user, { apiVersion, roleRef, subjects }),
  ];
  await cluster().kubectl(['apply', '-f', '-'], stream(...objects));
  await until(() => cluster().allows(user, { verb: 'patch', resource: 'namespaces' }));
}

async function grantEvents() {
  for (const line of [
    'role events-reader --verb=list --resource=events',
    'rolebinding events-reader --role=events-reader --user=events-reader',
  ])
    await cluster().kubectl(`create -n default ${line}`.split(' '));
}

const name = () => `${namespace()}-pr`;
const target = () => `namespace/${name()}`;
const metadata = async (which = name()) => (await admin().namespaces().get(which)).metadata;
const ownLease = () => admin().leases(name()).get(NAMESPACE_LEASE);
const bindings = () =>
  admin().resource(
    { apiVersion: `${RBAC}/v1`, kind: 'RoleBinding', plural: 'rolebindings' },
    name(),
  );
const isGoing = async () => Boolean((await metadata()).deletionTimestamp);

async function startBeating(flags = '') {
  const beating = startLease(`heartbeat ${target()} --ttl 1h ${CI} ${flags}`);
  await beating.waitFor('Renewing');
  return beating;
}

describe('namespace/NAME', () => {
  useNamespace({ user: 'alice' });
  before(() =>
    Promise.all([
      grant('previews', ['get', 'create', 'patch', 'delete']),
      grantEvents(),
      grant('labeller', ['get', 'create', 'patch']),
    ]),
  );

  it('stays for the time that it was given during a heartbeat --rm', async () => {
    const beating = await startBeating('--rm');
    expect((await exits(0, `create ${target()} --ttl 3d ${CI}`)).stderr).to.include('in 3d');
    beating.kill();
    expect((await beating.exited).stderr)
      .to.include('stays')
      .and.include('in 3d');
    expect(await isGoing()).to.equal(false);
  });

  it('has its time shortened only by one who may arm it, and obeys a keep mark', async () => {
    await exits(0, `create ${target()} --ttl 3d ${CI}`);
    const { stderr } = await exits(1, `renew ${target()} --ttl 2s --force ${LABELLER}`);
    expect(stderr).to.include('you may not shorten');
    await admin()
      .leases(name())
      .patch(NAMESPACE_LEASE, { spec: { leaseDurationSeconds: 1 } });
    const summary = async () => (await exits(0, `describe ${target()} ${CI}`)).stdout;
    expect(await summary()).to.include('be deleted in 3d');
    expect((await exits(0, `create ${target()} --ttl 2s ${CI}`)).stderr).to.include('stays 3d');
    const mark = (value) =>
      admin()
        .namespaces()
        .patch(name(), { metadata: { annotations: { 'helm.sh/resource-policy': value } } });
    await mark('keep');
    await exits(0, `renew ${target()} --ttl 1s --force ${CI}`);
    expect(await summary()).to.include('it is kept');
    await mark(null);
    await until(isGoing);
  });

  it('does not expire under a keep that is slow to reach it', async () => {
    const beating = startLease(`heartbeat ${target()} --ttl 6s ${CI}`);
    await beating.waitFor('Renewing');
    const proxy = await startProxy({ user: 'admin' });
    const patch = proxy.hold(({ method }) => method === 'PATCH');
    const keeping = exits(0, `keep ${target()} --as previews`, proxy);
    await until(() => patch.caught.length > 0);
    beating.kill();
    await beating.exited;
    // Longer than its ttl, which is the point.
    await sleep(8000);
    patch.release();
    await keeping;
    expect([await isGoing(), isArmed(await metadata())]).to.eql([false, false]);
  });

  it('goes by its Lease as it is, if that has changed since the first look', async () => {
    await exits(0, `create ${target()} --ttl 1h ${CI}`);
    const proxy = await startProxy({ user: 'admin' });
    const write = proxy.hold(({ method }) => method === 'PUT').times(1);
    const pushing = exits(0, `create ${target()} --ttl 1h --as previews`, proxy);
    await until(() => write.caught.length > 0);
    await exits(0, `renew ${target()} --ttl 14d ${CI}`);
    write.release();
    expect((await pushing).stderr).to.include('the ttl stays');
    expect((await ownLease()).spec?.leaseDurationSeconds).to.equal(14 * 86_400);
  });

  it('is made and armed, renewed, kept, and armed again only by force', async () => {
    const create = `create ${target()} --ttl 3d --label team=a --reason https://example.com/pull/42 ${CI}`;
    expect((await exits(0, `${create} --dry-run`)).stdout).to.equal(
      `${target()} created (server dry run)\n`,
    );
    expect(await admin().namespaces().find(name())).to.equal(undefined);
    const twice = await Promise.all([exits(0, create), exits(0, create)]);
    expect(twice.map(({ stdout }) => stdout)).to.have.members([
      `${target()} created\n`,
      `${target()} renewed\n`,
    ]);
    const made = await metadata();
    expect([isArmed(made), made.labels?.team, namespaceUidOf(await ownLease())]).to.eql([
      true,
      'a',
      made.uid,
    ]);
    expect((await bindings().get(DELETE_NAMESPACE_ROLE)).subjects).to.eql([
      { kind: 'ServiceAccount', name: 'kubectl-lease', namespace: 'kubectl-lease' },
    ]);
    expect((await exits(0, `renew ns/${name()} --ttl 7d ${CI}`)).stderr).to.match(
      /^namespace\/\S+ (will|may) be deleted in 7d/,
    );
    expect((await ownLease()).spec?.leaseDurationSeconds).to.equal(7 * 86_400);

    expect((await exits(0, `keep ${target()} ${CI}`)).stdout).to.equal(`${target()} kept\n`);
    await admin()
      .namespaces()
      .patch(name(), { metadata: { labels: { [REAP_LABEL]: 'true' } } });
    expect((await exits(0, create)).stderr).to.include('is kept');
    expect((await exits(0, `heartbeat ${target()} --rm ${CI} -- true`)).stderr).to.include(
      `${target()} kept`,
    );
    expect([
      isArmed(await metadata()),
      await isGoing(),
      await bindings().find(DELETE_NAMESPACE_ROLE),
    ]).to.eql([false, false, undefined]);
    expect((await exits(0, `${create} --force`)).stderr).to.include('was kept');
    expect(isArmed(await metadata())).to.equal(true);
  });

  it('refuses what must not be armed, and changes nothing', async () => {
    await admin()
      .namespaces()
      .save({ metadata: { name: name(), labels: { [REAP_LABEL]: 'never' } } });
    const cases = [
      [`ns/${namespace()} ${CI}`, 1, 'was never armed'],
      [`ns/${namespace()} --force ${LABELLER}`, 1, 'you may not delete namespaces'],
      [`ns/${namespace()} --force`, 1, 'you may not delete namespaces'],
      [`ns/${name()}-new ${LABELLER}`, 1, 'you may not delete namespaces'],
      [`ns/default --force ${CI}`, 1, 'belongs to the cluster'],
      [`ns/kube-new --force ${CI}`, 1, 'belongs to the cluster'],
      [`ns/kubectl-lease --force ${CI}`, 1, 'the reaper runs in it'],
      [`${target()} --force ${CI}`, 1, `${REAP_LABEL}=never`],
      [`ns/Not.Valid ${CI}`, 2, 'invalid namespace'],
      [`ns/${name()}-new --label kubectl-lease.io/gc=true ${CI}`, 2, 'reserved'],
    ] as const;
    const before = await metadata(namespace());
    await Promise.all(
      cases.map(async ([args, code, cause]) =>
        expect((await exits(code, `create ${args}`)).stderr, args).to.include(cause),
      ),
    );
    expect((await exits(1, `keep ns/${namespace()} ${CI}`)).stderr).to.include('never armed');
    expect(await metadata(namespace())).to.eql(before);
    expect((await admin().leases(namespace()).list({})).items).to.eql([]);
    expect(await admin().namespaces().find(`${name()}-new`)).to.equal(undefined);
  });

  it('takes a copy of an armed Namespace for one that was never armed', async () => {
    await exits(0, `create ${target()} --ttl 1h ${CI}`);
    const { labels, annotations } = await metadata();
    await admin()
      .namespaces()
      .save({ metadata: { name: `${name()}-copy`, labels, annotations } });
    expect((await exits(1, `create ${target()}-copy ${CI}`)).stderr).to.include('was never armed');
  });

  it('finishes arming one that it has only made, but not a copy of that', async () => {
    const labels = { [ARMED_LABEL]: 'pending' };
    await admin()
      .namespaces()
      .save({ metadata: { name: name(), labels } });
    await cluster().kubectl(['create', 'namespace', `${name()}-copy`]);
    await cluster().kubectl(['label', 'namespace', `${name()}-copy`, `${ARMED_LABEL}=pending`]);
    expect((await exits(1, `create ${target()}-copy ${CI}`)).stderr).to.include('was never armed');
    await exits(0, `create ${target()} --ttl 1h ${CI}`);
    expect(isArmed(await metadata())).to.equal(true);
  });

  it('is deleted by the last heartbeat out, and its name can be used again at once', async () => {
    const other = await startBeating('--rm');
    const run = `heartbeat ${target()} --rm --ttl 1h ${CI} -- printenv KUBECTL_LEASE_NAMESPACE`;
    expect((await exits(0, run)).stdout).to.equal(`${name()}\n`);
    expect(await isGoing()).to.equal(false);
    const { uid } = await metadata();
    other.kill();
    expect((await other.exited).stderr).to.include(`${target()} deleted`);
    await exits(76, `keep ${target()} ${CI}`);
    expect(
      (await exits(1, `describe ${target()} --context admin --as events-reader`)).stdout,
    ).to.match(/one of that name was deleted[^]*previews deleted namespace/);
    await exits(76, `renew ${target()} ${CI}`);
    expect((await exits(0, `create ${target()} --ttl 1h ${CI}`)).stdout).to.equal(
      `${target()} created\n`,
    );
    expect((await metadata()).uid).to.not.equal(uid);
  });

  it('is the one that a script is told, even under a lock in another namespace', async () => {
    const told = 'printenv KUBECTL_LEASE_NAMESPACE KUBECTL_LEASE_LOCK_NAMESPACE';
    const run = `heartbeat ${target()} --rm ${CI} -- kubectl lease run db -- ${told}`;
    expect((await exits(0, run)).stdout).to.equal(`${name()}\n${namespace()}\n`);
  });

  it('says what a terminating one waits for, and strips no finalizer', async () => {
    await exits(0, `create ${target()} --ttl 1h ${CI}`);
    const beating = await startBeating();
    const secrets = admin().secrets(name());
    await secrets.save({ metadata: { name: 'stuck', finalizers: ['example.com/slow'] } });
    await admin()
      .namespaces()
      .delete({ metadata: { name: name() } });
    const again = startLease(`create ${target()} --ttl 1h ${CI}`);
    await again.waitFor(/Waiting: namespace \S+ is terminating.*example.com\/slow/);
    expect((await exits(76, `keep ${target()} ${CI}`)).stderr).to.include('already terminating');
    expect((await beating.exited).code).to.equal(76);
    expect(beating.stderr).to.include(`namespace ${name()} is gone`);
    await secrets.mergePatch('stuck', { metadata: { finalizers: null } });
    expect((await again.exited).code).to.equal(0);
    expect(isArmed(await metadata())).to.equal(true);
  });

  it('is saved from --rm by another heartbeat, an adopt or a keep, that comes just before the delete', async () => {
    await cluster().kubectl(['create', 'clusterrole', name(), '--verb=get', '--resource=pods']);
    for (const [rival, outcome] of [
      [() => startBeating(), 'stays'],
      [() => exits(0, `adopt ${target()} clusterrole/${name()} --context admin`), 'stays'],
      [() => exits(0, `keep ${target()} ${CI}`), 'kept'],
    ] as const) {
      const proxy = await startProxy({ user: 'admin' });
      const deletion = proxy.hold(({ method }) => method === 'DELETE');
      const leaving = exits(0, `heartbeat ${target()} --ttl 1h --rm --as previews -- true`, proxy);
      await until(() => deletion.caught.length);
      const won = await rival();
      deletion.release();
      expect((await leaving).stderr).to.include(`${target()} ${outcome}`);
      expect(await isGoing()).to.equal(false);
      if ('kill' in won) await (won.kill(), won.exited);
    }
  });

  it('gets its Lease back from a running heartbeat', async () => {
    await startBeating();
    const { metadata: first } = await ownLease();
    await admin()
      .leases(name())
      .delete({ metadata: { name: NAMESPACE_LEASE } });
    await until(async () => (await ownLease()).metadata.uid !== first.uid);
    expect(namespaceUidOf(await ownLease())).to.equal((await metadata()).uid);
  });
});
