// Making a Namespace on clusters that have rules of their own, and what becomes of one afterwards.

import { expect } from 'chai';
import { keepHeartbeat, startHeartbeat } from '../../../shared/library/index.js';
import { DELETE_NAMESPACE_ROLE, NAMESPACE_LEASE } from '../../../shared/lease/labels.js';
import { ROLE_BINDING } from '../../../shared/subjects/namespace/arming.js';
import { isArmed } from '../../../shared/subjects/namespace/rules/mark.js';
import {
  admin,
  afterTest,
  cluster,
  events,
  lease,
  leases,
  makePod,
  namespace,
  sandbox,
  startLease,
  startProxy,
  until,
  useNamespace,
} from '../../support/index.js';
import { create, manifest, names, stream } from './environments.js';
import { exits } from './scenery.js';

const RBAC = 'rbac.authorization.k8s.io';
const apiVersion = `${RBAC}/v1`;
const INSIDE = { apiGroups: ['', 'coordination.k8s.io', RBAC], verbs: ['*'] };
const CONTENTS = { ...INSIDE, resources: ['leases', 'pods', 'events'] };
const BINDING = {
  ...INSIDE,
  resources: ['roles', 'rolebindings'],
  verbs: ['get', 'create', 'delete'],
};
const onNamespaces = (verbs: string, resourceNames?: string[]) => ({
  apiGroups: [''],
  resources: ['namespaces'],
  verbs: verbs.split(' '),
  resourceNames,
});
const CI = '--context admin --as armer';

const name = () => `${namespace()}-pr`;
const target = () => `namespace/${name()}`;
const find = async () => (await admin().namespaces().find(name()))?.metadata;
const isGone = async () => (await find())?.deletionTimestamp !== undefined || !(await find());
const binding = () => admin().resource(ROLE_BINDING, name()).find(DELETE_NAMESPACE_ROLE);
const status = (message: string) => ({ body: { kind: 'Status', code: 403, message } });
const posts =
  (plural: string) =>
  ({ method, path }) =>
    method === 'POST' && path.includes(`/${plural}`);

/** Cluster-wide, or else in the namespace `where`. */
async function grant(user: string, rules: object[], where?: string) {
  const scope = where ? '' : 'Cluster';
  const roleRef = { apiGroup: RBAC, kind: `${scope}Role`, name: user };
  const subjects = [{ apiGroup: RBAC, kind: 'User', name: user }];
  const objects = [
    manifest(`${scope}Role`, user, { apiVersion, rules }, { namespace: where }),
    manifest(`${scope}RoleBinding`, user, { apiVersion, roleRef, subjects }, { namespace: where }),
  ];
  await cluster().kubectl(['apply', '-f', '-'], stream(...objects));
  await until(() => cluster().allows(user, { verb: 'create', resource: 'namespaces' }));
}

/** As `kubectl replace` of its bare manifest does. */
const replace = (kind: string, what: string, more = {}, metadata = {}) =>
  cluster().kubectl(['replace', '-f', '-'], stream(manifest(kind, what, more, metadata)));

describe('arming', () => {
  useNamespace({ user: 'alice' });
  before(() => grant('armer', [CONTENTS, BINDING, onNamespaces('get create patch delete')]));

  it('gives a Namespace its annotations as it is made, and says when it arms one that exists', async () => {
    const proxy = await startProxy({ user: 'admin' });
    const flags = '--annotation example.com/project=c-1:p,q=r --as armer';
    await exits(0, `create ${target()} ${flags}`, proxy);
    const annotation = { 'example.com/project': 'c-1:p,q=r' };
    const made = proxy.requests.find(
      ({ method, path }) => method === 'POST' && /namespaces(\?|$)/.test(path),
    );
    expect(JSON.parse(made!.body).metadata.annotations).to.eql(annotation);
    const { metadata } = await admin().leases(name()).get(NAMESPACE_LEASE);
    expect(metadata.annotations).to.include(annotation);
    await admin()
      .namespaces()
      .save({ metadata: { name: `${name()}-old` } });
    expect((await exits(0, `create ${target()}-old --force ${CI}`)).stdout).to.equal(
      `${target()}-old armed\n`,
    );
    await exits(0, 'run lock --annotation a=b -- true');
    expect((await leases().get('lock')).metadata.annotations).to.include({ a: 'b' });
    for (const bad of ['kubectl-lease.io/armed-by=x', 'no-value', 'a_/b=c'])
      await exits(2, `create x --annotation ${bad}`);
  });

  it("takes somebody else's Namespace with --existing, which undoes neither an extension nor a keep", async () => {
    await cluster().kubectl(['create', 'namespace', name()]);
    const push = `create ${target()} --ttl 1h --existing ${CI}`;
    const [refused] = await Promise.all([
      exits(1, `create ${target()} ${CI}`),
      exits(2, 'create pod/web --existing'),
    ]);
    expect(refused.stderr).to.include('With --existing');
    expect((await exits(0, push)).stdout).to.equal(`${target()} armed\n`);
    await exits(0, `renew ${target()} --ttl 7d ${CI}`);
    expect((await exits(0, push)).stderr).to.include('the ttl stays 7d');
    await exits(0, `keep ${target()} ${CI}`);
    expect((await exits(0, push)).stderr).to.include('is kept');
    await replace('Namespace', name());
    const { stderr } = await exits(0, `heartbeat ${target()} --rm --existing ${CI} -- true`);
    expect(stderr).to.include('is kept');
    expect([isArmed((await find())!), await isGone()]).to.eql([false, false]);
  });

  it('leaves nothing behind when any step is refused', async () => {
    const steps = [posts('leases'), posts('rolebindings'), ({ method }) => method === 'PATCH'];
    const refuse = async (step, index: number) => {
      const proxy = await startProxy({ user: 'admin' });
      proxy.answer(step, 403, status('denied by a policy'));
      const { stderr } = await exits(
        1,
        `heartbeat ${target()}-${index} --rm --as armer -- true`,
        proxy,
      );
      expect(stderr).to.include('denied by a policy');
      const left = await admin().namespaces().find(`${name()}-${index}`);
      expect(
        left === undefined || left.metadata.deletionTimestamp !== undefined,
        `step ${index}`,
      ).to.equal(true);
    };
    await Promise.all(steps.map(refuse));
    for (const step of steps.slice(1)) {
      const proxy = await startProxy({ user: 'admin' });
      proxy.answer(step, 403, status('denied by a policy'));
      await exits(1, `create namespace/${namespace()} --force --as armer`, proxy);
      const bindings = admin().resource(ROLE_BINDING, namespace());
      expect(await names('leases')).to.eql([]);
      expect(await bindings.find(DELETE_NAMESPACE_ROLE)).to.equal(undefined);
    }
  });

  it('leaves its Lease, when it is refused, to another that has joined it and is yet to arm', async () => {
    const start = async () => {
      const proxy = await startProxy({ user: 'admin' });
      const held = proxy.hold(
        ({ method, path }) => method === 'GET' && path.includes('/rolebindings/'),
      );
      const creating = startLease(`create namespace/${namespace()} --force --as armer`, proxy);
      await until(() => held.caught.length > 0);
      return { proxy, held, creating };
    };
    const refused = await start();
    const other = await start();
    refused.proxy.answer(posts('rolebindings'), 403, status('denied by a policy'));
    refused.held.release();
    expect((await refused.creating.exited).code).to.equal(1);
    other.held.release();
    expect((await other.creating.exited).code).to.equal(0);
    expect(await leases().find(NAMESPACE_LEASE)).to.not.equal(undefined);
  });

  it('waits for rights that come with the Namespace, and gives the server one that names it', async () => {
    const user = `late-${namespace()}`;
    await grant(user, [onNamespaces('create patch')]);
    const as = `--context admin --as ${user}`;
    const making = startLease(`create ${target()} --ttl 1h ${as}`);
    await making.waitFor('you have yet to get your rights');
    await grant(user, [CONTENTS, BINDING, onNamespaces('get delete', [name()])], name());
    expect((await making.exited).stdout).to.equal(`${target()} created\n`);
    expect((await binding())?.roleRef.kind).to.equal('Role');
    await exits(0, `renew ${target()} --ttl 1s --force ${as}`);
    await until(isGone);
    const { stderr } = await exits(75, `create ${target()}-2 --timeout 1s ${as}`);
    expect(stderr).to.include('may be left behind').and.include('timed out');
  });

  it('starts CMD once the default ServiceAccount is there, and gives up after --timeout', async () => {
    const proxy = await startProxy({ user: 'admin' });
    const message = 'error looking up service account: serviceaccount "default" not found';
    const late = proxy.answer(posts('pods'), 403, status(message));
    await exits(75, `heartbeat ${target()}-2 --timeout 1s --as armer -- true`, proxy);
    const beating = startLease(`heartbeat ${target()} --as armer -- echo started`, proxy);
    await beating.waitFor('has no default ServiceAccount yet');
    expect(beating.stdout).to.equal('');
    late.release();
    expect((await beating.exited).stdout).to.equal('started\n');
    expect((await admin().pods(name()).list({})).items).to.eql([]);
  });

  it('waits for a terminating Namespace no longer than --timeout, and names the finalizer', async () => {
    await exits(0, `create ${target()} --ttl 1h ${CI}`);
    const secrets = admin().secrets(name());
    await secrets.save({ metadata: { name: 'stuck', finalizers: ['example.com/slow'] } });
    afterTest(() => secrets.mergePatch('stuck', { metadata: { finalizers: null } }));
    await admin()
      .namespaces()
      .delete({ metadata: { name: name() } });
    await until(async () =>
      (await exits(75, `create ${target()} --timeout 1s ${CI}`)).stderr.match(
        /timed out.*example.com\/slow/,
      ),
    );
  });

  it('is done again after a replace, unless the Namespace was kept', async () => {
    const beating = startLease(`heartbeat ${target()} --ttl 6s --rm ${CI}`);
    await beating.waitFor('Renewing');
    await replace('Namespace', name());
    await beating.waitFor('is armed again');
    await admin()
      .resource(ROLE_BINDING, name())
      .delete({ metadata: { name: DELETE_NAMESPACE_ROLE } });
    await until(binding);
    await exits(0, `keep ${target()} ${CI}`);
    await replace('Namespace', name());
    beating.kill();
    expect((await beating.exited).stderr).to.include('kept');
    expect(isArmed((await find())!)).to.equal(false);

    const last = startLease(`heartbeat ${target()} --ttl 1h --rm --force ${CI}`);
    await last.waitFor('Renewing');
    await replace('Namespace', name());
    last.kill();
    expect((await last.exited).stderr).to.include(`${target()} deleted`);
  });

  it('is reported as lost when only its RoleBinding is left, until it is kept', async () => {
    await exits(0, `create ${target()} --ttl 1h ${CI}`);
    await replace('Namespace', name());
    await cluster().kubectl(['delete', 'leases', '--all', '-n', name()]);
    const reports = () =>
      Promise.all(
        [`reaper status -n ${name()}`, `describe ${target()}`].map(async (line) => {
          const { stdout, stderr } = await lease(`${line} --context admin`);
          return new RegExp(`${name()} [^;\\n]*lost its label`).test(stdout + stderr);
        }),
      );
    expect(await reports()).to.eql([true, true]);
    await exits(0, `keep ${target()} ${CI}`);
    expect(await reports()).to.eql([false, false]);
  });

  it('is done again for a pod that has lost its label and its note', async () => {
    const { metadata } = await makePod('web');
    await startLease('heartbeat pod/web --ttl 6s').waitFor('Renewing');
    const pods = admin().pods(namespace());
    await pods.mergePatch('web', { metadata: { labels: null, annotations: null } });
    await until(
      async () =>
        (await pods.get('web')).metadata.labels?.['kubectl-lease.io/reap'] === metadata.uid,
    );
  });

  it('keeps its RoleBinding when a slow keep comes just before it', async () => {
    await exits(0, `create ${target()} --ttl 1h ${CI}`);
    const proxy = await startProxy({ user: 'admin' });
    const deletion = proxy.hold(({ method }) => method === 'DELETE');
    const keeping = exits(0, `keep ${target()} --as armer`, proxy);
    await until(() => deletion.caught.length);
    await exits(0, `create ${target()} --ttl 1s --force ${CI}`);
    deletion.release();
    await keeping;
    await until(isGone);
  });

  it("leaves a failed command's subject for a while, but not a cancelled one's", async () => {
    await Promise.all([
      makePod('failed'),
      makePod('passed'),
      makePod('cancelled'),
      create(manifest('Secret', 's')),
    ]);
    const flags = '--rm --keep-on-failure 2h --reason pr-7';
    const fails = async (args: string) =>
      expect((await exits(1, `heartbeat ${args} ${flags} -- false`)).stderr).to.match(
        /be deleted in (2h|120m)/,
      );
    const cancelled = startLease(`heartbeat pod/cancelled ${flags} -- sleep 600`);
    await Promise.all([`${target()} ${CI}`, 'pod/failed', 'secret/s'].map(fails));
    await exits(0, `heartbeat pod/passed ${flags} -- true`);
    await cancelled.waitFor('will be deleted');
    cancelled.kill();
    await cancelled.exited;
    expect([await names('pods,secrets'), await isGone()]).to.eql([
      ['pod/failed', 'secret/s'],
      false,
    ]);
    const told = (await events()).find(({ involvedObject }) => involvedObject?.name === 'passed');
    expect(told?.message).to.match(/^alice deleted pod passed with "heartbeat --rm".*pr-7$/);
    await exits(2, 'heartbeat x --keep-on-failure 2h -- true');
  });

  it('does the same in the library, where stop decides for one call', async () => {
    const usual = process.env.KUBECONFIG;
    process.env.KUBECONFIG = sandbox().kubeconfig;
    afterTest(() => (usual ? (process.env.KUBECONFIG = usual) : delete process.env.KUBECONFIG));
    await cluster().kubectl(['create', 'namespace', name()]);
    const whole = { name: name(), wholeNamespace: true, existing: true, context: 'admin' };
    await keepHeartbeat(whole, async () => expect(isArmed((await find())!)).to.equal(true));
    const all = ['threw', 'failed', 'logged-out', 'shut-down'];
    await Promise.all(all.map((pod) => makePod(pod)));
    const options = {
      pod: true,
      remove: true,
      keepOnFailureSeconds: 7200,
      annotations: { a: 'b' },
    };
    const thrown = keepHeartbeat({ ...options, name: 'threw' }, () =>
      Promise.reject(new Error('no')),
    );
    expect(await thrown.catch(({ message }) => message)).to.equal('no');
    await (await startHeartbeat({ ...options, name: 'failed' })).stop({ failed: true });
    const session = { pod: true, name: 'logged-out' };
    const first = await startHeartbeat(session);
    await (await startHeartbeat(session)).stop({ remove: true });
    await first.stop({ remove: true });
    await (await startHeartbeat({ ...options, name: 'shut-down' })).stop({ remove: false });
    expect(await names('pods')).to.eql(['pod/failed', 'pod/shut-down', 'pod/threw']);
    const { metadata, spec } = await leases().get('threw');
    expect([metadata.annotations?.a, spec?.leaseDurationSeconds]).to.eql(['b', 7200]);
    expect((await leases().get('failed')).spec?.leaseDurationSeconds).to.equal(7200);
  });
});
