// Each right of the server's account, tried as a dry run on what is its business and on what is not.

import { expect } from 'chai';
import { resolveConnection } from '../../../shared/kube/config/context.js';
import { isConflict } from '../../../shared/kube/errors.js';
import { Transport } from '../../../shared/kube/http/transport.js';
import { Client } from '../../../shared/store/client.js';
import {
  admin,
  afterTest,
  cluster,
  enterSandbox,
  leases,
  makeLease,
  makeObject,
  makePod,
  microTime,
  namespace,
  pods,
  until,
  useNamespace,
} from '../../support/index.js';

const HOME = 'kubectl-lease';
const SERVER = `system:serviceaccount:${HOME}:${HOME}`;
const RBAC = 'rbac.authorization.k8s.io';
const OTHER_UID = '0b5e1c9a-7f3d-4e2b-9a61-5c8d2f4e7a10';
const ours = (marks) =>
  Object.fromEntries(
    Object.entries(marks)
      .filter(([, value]) => value !== undefined)
      .map(([key, value]) => [`kubectl-lease.io/${key}`, value]),
  );

function dryClient(kubeconfig: string) {
  const client = new Client(new Transport(resolveConnection({ kubeconfig }, {})), true);
  afterTest(() => client.transport.close());
  return client;
}

/** A refusal counts only if it is the policy's: a role's, or an invalid request, fails the test. */
async function outcomeOf(attempt: () => Promise<unknown>) {
  try {
    await attempt();
    return 'allowed';
  } catch (error) {
    if (isConflict(error) && error.status === 409) return outcomeOf(attempt);
    const isFence = /ValidatingAdmissionPolicy .* denied request: the server may/;
    return error.status === 403 && isFence.test(error.message) ? 'refused' : error.message;
  }
}

async function expectTable(rows: [string, 'allowed' | 'refused', () => Promise<unknown>][]) {
  const got = await Promise.all(
    rows.map(async ([what, , attempt]) => `${what}: ${await outcomeOf(attempt)}`),
  );
  expect(got).to.eql(rows.map(([what, outcome]) => `${what}: ${outcome}`));
}

/** Reads the object as admin, changes it in place, and saves it through `resource`. */
const editing = (resource, name: string, change) => async () => {
  const object = await admin().resource(resource.type, resource.namespace).get(name);
  object.metadata.labels ??= {};
  change(object);
  return resource.save(object);
};

const deleting = (resource, name: string) => () => resource.delete({ metadata: { name } });

const stamp = ({ metadata }) => {
  Object.assign(metadata.labels, ours({ 'pod-backed': 'true' }));
  metadata.ownerReferences = [
    { apiVersion: 'v1', kind: 'Pod', name: metadata.name, uid: OTHER_UID },
  ];
};

describe('the fence', () => {
  useNamespace();
  let server: Client;
  beforeEach(async () => {
    server = dryClient(await cluster().serviceAccountKubeconfig(HOME, HOME));
  });

  it("lets the server change its webhook's caBundle, and nothing else there", async () => {
    const patching = (changes) => () => server.webhookConfigurations().patch(HOME, changes);
    const hook = (fields) =>
      patching({ webhooks: [{ name: 'stamp.kubectl-lease.io', ...fields }] });
    const rules = [
      { apiGroups: [''], apiVersions: ['v1'], resources: ['secrets'], operations: ['CREATE'] },
    ];
    const url = 'https://127.0.0.1:1/';
    const second = { admissionReviewVersions: ['v1'], sideEffects: 'None', clientConfig: { url } };
    await expectTable([
      ['caBundle', 'allowed', hook({ clientConfig: { caBundle: btoa('other') } })],
      ['aim at Secrets', 'refused', hook({ rules })],
      ['another address', 'refused', hook({ clientConfig: { service: null, url } })],
      ['fail closed', 'refused', hook({ failurePolicy: 'Fail' })],
      ['hear kube-system', 'refused', hook({ namespaceSelector: null })],
      ['a condition', 'refused', hook({ matchConditions: [{ name: 'a', expression: 'true' }] })],
      ['a second webhook', 'refused', hook({ ...second, name: 'more.example.com' })],
      ['no webhook', 'refused', patching({ webhooks: null })],
      ['an annotation', 'refused', patching({ metadata: { annotations: { a: 'b' } } })],
      ['a finalizer', 'refused', patching({ metadata: { finalizers: ['example.com/a'] } })],
    ]);
  });

  for (const [says, deleted, mayEvict] of [
    [undefined, ['true', 'own'], false],
    ['false', ['true', 'own'], false],
    ['true', ['true', 'own', 'none', 'copy'], true],
    ['evict', ['true'], true],
    ['never', [], false],
  ]) {
    it(`lets it remove only the pods that consent, where the Namespace says ${says ?? 'nothing'}`, async () => {
      await enterSandbox({ labels: ours({ reap: says }) });
      const marks = {
        none: () => ({}),
        true: () => ({ labels: ours({ reap: 'true' }) }),
        evict: () => ({ labels: ours({ reap: 'evict' }) }),
        false: () => ({ labels: ours({ reap: 'false' }) }),
        empty: () => ({ labels: ours({ reap: '' }) }),
        own: (uid) => ({ labels: ours({ reap: uid }) }),
        copy: () => ({ labels: ours({ reap: OTHER_UID }) }),
        kept: (uid) => ({
          labels: ours({ reap: 'true' }),
          annotations: ours({ 'armed-by': `${uid} kept` }),
        }),
      };
      for (const [name, mark] of Object.entries(marks)) {
        const { uid } = (await makePod(name)).metadata;
        await pods().patch(name, { metadata: mark(uid) });
      }
      const target = server.pods(namespace());
      const evicting = () => target.evict({ metadata: { name: 'evict', namespace: namespace() } });
      await expectTable([
        ...Object.keys(marks).map((name) => [
          name,
          deleted.includes(name) ? 'allowed' : 'refused',
          deleting(target, name),
        ]),
        ['eviction', mayEvict ? 'allowed' : 'refused', evicting],
      ]);
    });
  }

  it('lets it delete a Namespace only while that is armed, whatever is bound there', async () => {
    await makeObject({
      apiVersion: `${RBAC}/v1`,
      kind: 'RoleBinding',
      metadata: { name: 'server' },
      roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: 'kubectl-lease-delete-namespace' },
      subjects: [{ kind: 'ServiceAccount', name: HOME, namespace: HOME }],
    });
    const name = namespace();
    const right = { verb: 'delete', resource: 'namespaces', namespace: name, name };
    await until(() => cluster().allows(SERVER, right));
    const { uid } = (await admin().namespaces().get(name)).metadata;
    for (const [what, outcome, armed, reap, note] of [
      ['not armed', 'refused', null, 'true', null],
      ['a copy', 'refused', OTHER_UID, null, null],
      ['armed', 'allowed', uid, null, `${uid} 1`],
      ['armed, and its pods evicted', 'allowed', uid, 'evict', null],
      ['refusing', 'refused', uid, 'false', null],
      ['vetoed', 'refused', uid, 'never', null],
      ['kept', 'refused', uid, null, `${uid} kept`],
    ]) {
      const metadata = { labels: ours({ armed, reap }), annotations: ours({ 'armed-by': note }) };
      await admin().namespaces().patch(name, { metadata });
      await expectTable([[what, outcome, deleting(server.namespaces(), name)]]);
    }
  });

  it('lets it keep its certificate and its election, and make nothing else', async () => {
    const secrets = server.secrets(HOME);
    const own = `${HOME}-tls`;
    const tls = { type: 'kubernetes.io/tls', data: { 'tls.crt': '', 'tls.key': '' } };
    // Admission comes before storage, so a name that is taken has got past the policy.
    const creating = (resource, object) => () =>
      resource.save(object).catch((error) => error.status === 409 || Promise.reject(error));
    const token = {
      type: 'kubernetes.io/service-account-token',
      metadata: { name: own, annotations: { 'kubernetes.io/service-account.name': 'default' } },
    };
    const release = { name: own, labels: { owner: 'helm' } };
    const home = server.leases(HOME);
    const leader = `${HOME}-reaper`;
    await expectTable([
      ['its Secret', 'allowed', creating(secrets, { ...tls, metadata: { name: own } })],
      ['another Secret', 'refused', creating(secrets, { ...tls, metadata: { name: 'other' } })],
      ['a token', 'refused', creating(secrets, token)],
      ["a release of Helm's", 'refused', creating(secrets, { ...tls, metadata: release })],
      ['a new key', 'allowed', editing(secrets, own, ({ data }) => (data['tls.key'] = ''))],
      ['a label', 'refused', editing(secrets, own, (it) => (it.metadata.labels.owner = 'helm'))],
      ['its Lease', 'allowed', creating(home, { metadata: { name: leader } })],
      ['an election', 'allowed', editing(home, leader, ({ spec }) => (spec.holderIdentity = 'b'))],
      ['a pause', 'refused', creating(home, { metadata: { name: `${HOME}-pause-all` } })],
    ]);
  });

  it('lets it delete only the Leases that ask for it', async () => {
    const labels = { plain: {}, gc: { gc: 'true' }, owner: { 'owns-objects': 'true' } };
    const table = async (outcomes) => {
      for (const [name, marks] of Object.entries(labels))
        await makeLease(name, {}, { labels: ours(marks) });
      const target = server.leases(namespace());
      await expectTable(
        Object.keys(labels).map((name, i) => [name, outcomes[i], deleting(target, name)]),
      );
    };
    await table(['refused', 'allowed', 'allowed']);
    await enterSandbox({ labels: ours({ reap: 'never' }) });
    await table(['refused', 'allowed', 'refused']);
  });

  it('lets it add a stamp, and change nothing else of a Lease', async () => {
    const labels = { app: 'web', ...ours({ kind: 'member' }) };
    await makeLease('web', { renewTime: microTime() }, { labels });
    const stamping = (change) =>
      editing(server.leases(namespace()), 'web', (lease) => {
        stamp(lease);
        change(lease.metadata, lease.spec);
      });
    const labelling = (more) => stamping(({ labels }) => Object.assign(labels, more));
    await expectTable([
      ['a stamp', 'allowed', labelling({ team: 'a', ...ours({ kind: 'pod' }) })],
      ['another kind', 'refused', labelling(ours({ kind: 'lock' }))],
      ['gc', 'refused', labelling(ours({ gc: 'true' }))],
      ['a changed label', 'refused', labelling({ app: 'db' })],
      ['a dropped label', 'refused', stamping(({ labels }) => delete labels.app)],
      ['a holder', 'refused', stamping((_, spec) => (spec.holderIdentity = 'server'))],
      ['a ttl', 'refused', stamping((_, spec) => (spec.leaseDurationSeconds = 1))],
      ['an annotation', 'refused', stamping((it) => (it.annotations = { a: 'b' }))],
      ['a finalizer', 'refused', stamping((it) => (it.finalizers = ['example.com/a']))],
      ['another owner', 'refused', stamping((it) => (it.ownerReferences[0].name = 'db'))],
    ]);
  });

  for (const consents of [false, true]) {
    it(`lets it stamp only what can be a pod's Lease, where the Namespace ${consents ? 'consents' : 'says nothing'}`, async () => {
      if (consents) await enterSandbox({ labels: ours({ reap: 'true' }) });
      const byConsent = consents ? 'allowed' : 'refused';
      const held = { holderIdentity: 'somebody' };
      const rows = [
        ['unheld', 'allowed', {}],
        ['own-name', 'allowed', { holderIdentity: 'own-name' }],
        ['labelled', 'allowed', held, { 'pod-backed': 'true' }],
        ['of-kind', 'allowed', held, { kind: 'pod' }],
        ['election', byConsent, held],
        ['released', byConsent, { holderIdentity: '', leaseTransitions: 1 }],
        ['released-by-omission', byConsent, { leaseTransitions: 3 }],
        ['lock', 'refused', {}, { 'pod-backed': 'false' }],
        ['owner', 'refused', {}, { 'owns-objects': 'true' }],
        ['kubectl-lease-namespace', 'refused', {}],
      ];
      for (const [name, , spec, labels = {}] of rows)
        await makeLease(name, spec, { labels: ours(labels) });
      const target = server.leases(namespace());
      await expectTable(
        rows.map(([name, outcome]) => [name, outcome, editing(target, name, stamp)]),
      );
    });
  }

  it('lets it stamp nothing in a Namespace that has opted out, or has a veto', async () => {
    for (const marks of [{ 'pod-backed': 'false' }, { reap: 'never' }]) {
      await enterSandbox({ labels: ours(marks) });
      await makeLease('web');
      await expectTable([['web', 'refused', editing(server.leases(namespace()), 'web', stamp)]]);
    }
  });

  it("keeps it from the control plane's Leases, and from a tenant's that has the name of its own", async () => {
    const take = ({ spec }) => (spec.holderIdentity = 'server');
    const name = namespace();
    await makeLease(`${HOME}-reaper`, { holderIdentity: 'another-install' });
    const rows = [['its name', 'refused', editing(server.leases(name), `${HOME}-reaper`, take)]];
    for (const system of ['kube-system', 'kube-node-lease']) {
      const made = await admin()
        .leases(system)
        .save({ metadata: { name }, spec: { holderIdentity: name } });
      afterTest(() => admin().leases(system).delete(made));
      const target = server.leases(system);
      rows.push(
        [`take in ${system}`, 'refused', editing(target, name, take)],
        [`stamp in ${system}`, 'refused', editing(target, name, stamp)],
        [`delete in ${system}`, 'refused', deleting(target, name)],
      );
    }
    await expectTable(rows);
  });

  it('refuses nobody else: no admin, editor, node, controller or election', async () => {
    const name = namespace();
    const bind = (kind, role, subject) => ({
      apiVersion: `${RBAC}/v1`,
      kind,
      metadata: { name: `${name}-${subject.name}` },
      roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: role },
      subjects: [subject],
    });
    // Their names are like the server's, and a wildcard has the verb that marks the server's role.
    const account = (name) => ({ kind: 'ServiceAccount', name, namespace: namespace() });
    const wildcard = bind('ClusterRoleBinding', 'cluster-admin', account('kubectl-lease-deployer'));
    await cluster().kubectl(['create', '-f', '-'], JSON.stringify(wildcard));
    afterTest(() => cluster().kubectl(['delete', 'clusterrolebinding', wildcard.metadata.name]));
    await makeObject(bind('RoleBinding', 'edit', account('kubectl-lease')));
    // A tenant can bind the server's role, but only in its own namespace.
    await makeObject(bind('RoleBinding', HOME, account('kubectl-lease-2')));
    await makeObject(
      bind('RoleBinding', 'edit', { apiGroup: RBAC, kind: 'User', name: 'system:node:a' }),
    );
    await makePod('web');
    await makeLease('election', { holderIdentity: 'a' });
    const as = (user) => {
      const options = { kubeconfig: cluster().kubeconfig, as: user };
      const client = new Client(new Transport(resolveConnection(options, {})), true);
      afterTest(() => client.transport.close());
      return client;
    };
    const users = [
      'alice',
      'system:node:a',
      'system:serviceaccount:kube-system:generic-garbage-collector',
      ...['', '-2', '-deployer'].map((end) => `system:serviceaccount:${name}:kubectl-lease${end}`),
    ];
    const right = { verb: 'delete', resource: 'pods', namespace: name };
    for (const user of users) await until(() => cluster().allows(user, right));
    const take = ({ spec }) => (spec.holderIdentity = 'b');
    await expectTable(
      [undefined, ...users].flatMap((user) => {
        const client = as(user);
        return [
          [`${user} takes`, 'allowed', editing(client.leases(name), 'election', take)],
          [`${user} collects`, 'allowed', deleting(client.leases(name), 'election')],
          [`${user} deletes`, 'allowed', deleting(client.pods(name), 'web')],
        ];
      }),
    );
    await expectTable([['the server', 'refused', deleting(as(SERVER).pods(name), 'web')]]);
    expect((await leases().get('election')).spec.holderIdentity).to.equal('a');
  });
});
