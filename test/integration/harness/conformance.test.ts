// One table, run against the real API server and against the model that the simulation uses.

import { expect } from 'chai';
import { resolveConnection } from '../../../shared/kube/config/context.js';
import { Transport } from '../../../shared/kube/http/transport.js';
import { systemClock } from '../../../shared/time/clock.js';
import {
  admin,
  afterTest,
  namespace,
  until,
  useNamespace,
  useOwnPlane,
} from '../../support/index.js';
import { ModelApiServer } from '../../virtual/api-server.js';
import { Link } from '../../virtual/link.js';

const OTHER_UID = '11111111-1111-4111-8111-111111111111';
const STRATEGIC = 'application/strategic-merge-patch+json';
const at = (second: number) => `2030-01-01T00:00:0${second}.000000Z`;
const revisionOf = ({ metadata }) => Number(metadata.resourceVersion);
const changed = (object, metadata, spec = {}) => ({
  ...object,
  metadata: { ...object.metadata, managedFields: undefined, ...metadata },
  spec: { ...object.spec, ...spec },
});
const ownedBy = (kind: string, { metadata: { name, uid } }) => ({
  apiVersion: kind === 'Pod' ? 'v1' : 'coordination.k8s.io/v1',
  ...{ kind, name, uid },
});
/** The status and the kind of a refusal. */
const outcomeOf = (pending: Promise<unknown>) =>
  pending.then(
    () => 'ok',
    (error) => (error.status === 404 ? `404 ${error.kind}` : (error.status ?? error)),
  );

/** Raw requests for one kind, so that none of the product's care is in between. */
function resourceIn(transport, root: string, home: string, plural: string, spec) {
  const path = `${root}/namespaces/${home}/${plural}`;
  const send = async (method: string, name: string, body?, query = {}, contentType?: string) => {
    const request = { method, path: name ? `${path}/${name}` : path, body, query, contentType };
    return JSON.parse(await transport.send(request));
  };
  const writing = (query) => ({ fieldManager: 'first', ...query });
  return {
    send,
    create: (name: string, metadata = {}, query = {}) =>
      send('POST', '', { metadata: { name, ...metadata }, spec }, writing(query)),
    put: (object, query = {}) => send('PUT', object.metadata.name, object, writing(query)),
    patch: (name: string, metadata) => send('PATCH', name, { metadata }, writing({}), STRATEGIC),
    get: (name: string) => send('GET', name),
    list: (query = {}) => send('GET', '', undefined, query),
    delete: (name: string, options = {}) => send('DELETE', name, options),
    /** The events of one second. */
    async watch(query) {
      let text = '';
      const onChunk = (chunk: string) => void (text += chunk);
      query = { watch: 'true', timeoutSeconds: 1, ...query };
      await transport.send({ method: 'GET', path, query, onChunk });
      return text
        .split('\n')
        .filter(Boolean)
        .map((line) => JSON.parse(line));
    },
  };
}

/** `forget` makes the server lose its history of changes. `transportOf` connects as a user. */
function apiOf(transport, home: string, forget: () => unknown, transportOf) {
  const leasesIn = (name: string) =>
    resourceIn(transport, '/apis/coordination.k8s.io/v1', name, 'leases', {
      holderIdentity: 'a',
      renewTime: at(0),
    });
  const containers = [{ name: 'main', image: 'busybox' }];
  const pods = resourceIn(transport, '/api/v1', home, 'pods', { containers });
  const rbac = '/apis/rbac.authorization.k8s.io/v1';
  return { home, rbac, as: transportOf, transport, forget, leasesIn, leases: leasesIn(home), pods };
}

async function call(transport, method: string, path: string, body = {}) {
  return JSON.parse(
    await transport.send({ method, path, body: method === 'GET' ? undefined : body }),
  );
}

type Api = ReturnType<typeof apiOf>;

const isGone = (resource, name: string) =>
  until(async () => (await outcomeOf(resource.get(name))) !== 'ok');

const TABLE: Record<string, (api: Api) => Promise<void>> = {
  async 'creates a name once, and says which kind is missing'({ leases, leasesIn }) {
    expect(await outcomeOf(leases.get('x'))).to.equal('404 leases');
    expect(await outcomeOf(leases.delete('x'))).to.equal('404 leases');
    expect(await outcomeOf(leasesIn('nowhere').create('x'))).to.equal('404 namespaces');
    await leases.create('x');
    expect(await outcomeOf(leases.create('x'))).to.equal(409);
  },

  async 'replaces only the version that was read'({ leases }) {
    const first = await leases.create('x');
    const second = await leases.put(changed(first, {}, { holderIdentity: 'b' }));
    expect(revisionOf(second)).to.be.above(revisionOf(first));
    expect(second.metadata.uid).to.equal(first.metadata.uid);
    const put = (object, metadata) =>
      outcomeOf(leases.put(changed(object, metadata, { holderIdentity: 'c' })));
    expect(await put(first, {})).to.equal(409);
    expect(await put(second, { uid: OTHER_UID })).to.equal(409);
    expect(await put(second, { resourceVersion: undefined })).to.equal(422);
  },

  async 'stores nothing for a write that changes nothing, or for a dry run'({ leases }) {
    const first = await leases.create('x');
    await leases.put(changed(first, {}));
    await leases.put(changed(first, {}, { holderIdentity: 'b' }), { dryRun: 'All' });
    await leases.delete('x', { dryRun: ['All'] });
    await leases.create('y', {}, { dryRun: 'All' });
    expect((await leases.list()).items.map(revisionOf)).to.eql([revisionOf(first)]);
  },

  async 'brings a deleted Lease back for a PUT, unless that has the UID'({ leases }) {
    const first = await leases.create('x');
    await leases.delete('x');
    expect(await outcomeOf(leases.put(changed(first, {})))).to.equal(409);
    const second = await leases.put(changed(first, { uid: undefined }));
    expect(second.metadata.uid).not.to.equal(first.metadata.uid);
    expect(revisionOf(second)).to.be.above(revisionOf(first));
  },

  async 'deletes and evicts only if the preconditions hold'({ pods }) {
    const evict = (name: string, deleteOptions) =>
      pods.send('POST', `${name}/eviction`, {
        ...{ apiVersion: 'policy/v1', kind: 'Eviction' },
        ...{ metadata: { name }, deleteOptions },
      });
    for (const remove of [pods.delete, evict]) {
      const stale = (await pods.create('x')).metadata.resourceVersion;
      const { uid, resourceVersion } = (await pods.patch('x', { labels: { a: 'b' } })).metadata;
      const given = (preconditions) => outcomeOf(remove('x', { preconditions }));
      expect(await given({ uid, resourceVersion: stale })).to.equal(409);
      expect(await given({ uid: OTHER_UID, resourceVersion })).to.equal(409);
      expect(await given({ uid, resourceVersion })).to.equal('ok');
      expect(await given({ uid, resourceVersion })).to.equal('404 pods');
    }
  },

  async 'merges a patch, with its UID and resourceVersion as preconditions'({ pods, leases }) {
    const { resourceVersion } = (await pods.create('x', { labels: { a: '1', b: '2' } })).metadata;
    const { metadata } = await pods.patch('x', { resourceVersion, labels: { b: null, c: '3' } });
    expect(metadata.labels).to.eql({ a: '1', c: '3' });
    const labels = { d: '4' };
    expect(await outcomeOf(pods.patch('x', { resourceVersion, labels }))).to.equal(409);
    expect(await outcomeOf(pods.patch('x', { uid: OTHER_UID, labels }))).to.equal(422);
    const [a, b] = [await leases.create('a'), await leases.create('b')].map((lease) =>
      ownedBy('Lease', lease),
    );
    await pods.patch('x', { ownerReferences: [a] });
    await pods.patch('x', { ownerReferences: [b] });
    const last = await pods.patch('x', { ownerReferences: [{ uid: a.uid, $patch: 'delete' }] });
    expect(last.metadata.ownerReferences).to.eql([b]);
  },

  async "notes who wrote each field, by its own clock's whole seconds"({ leases, transport }) {
    const writers = ({ metadata }) =>
      Object.fromEntries(
        metadata.managedFields.map(({ manager, time, fieldsV1 }) => [
          manager,
          { ms: Date.parse(time), fields: Object.keys(fieldsV1['f:spec'] ?? {}).sort() },
        ]),
      );
    const startMs = Date.now();
    let lease = await leases.create('x');
    const { ms } = writers(lease).first;
    expect(ms % 1000).to.equal(0);
    expect(ms).to.be.within(startMs - 1000, Date.now());
    await until(() => Date.now() > ms + 1000);
    lease = await leases.put(changed(lease, {}, { renewTime: at(1) }), { fieldManager: 'second' });
    expect(writers(lease).first).to.eql({ ms, fields: ['f:holderIdentity'] });
    expect(writers(lease).second.fields).to.eql(['f:renewTime']);
    lease = await leases.put(changed(lease, {}, { renewTime: at(2) }));
    expect(Object.keys(writers(lease))).to.eql(['first']);
    expect(writers(lease).first.ms).to.be.within(ms + 1000, Date.now());
    const path = '/apis/authentication.k8s.io/v1/selfsubjectreviews';
    const body = { apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview' };
    const review = JSON.parse(await transport.send({ method: 'POST', path, body }));
    expect(Date.parse(review.metadata.creationTimestamp)).to.be.within(ms + 1000, Date.now());
  },

  async 'lists by selectors, in pages from one revision'({ leases }) {
    await leases.create('c');
    await leases.create('a', { labels: { k: '1' } });
    await leases.create('b', { labels: { k: '2' } });
    const names = ({ items }) => items.map(({ metadata }) => metadata.name).join('');
    const wanted = { k: 'ab', '!k': 'c', 'k=1': 'a', 'k!=1': 'bc', 'k,k!=1': 'b', 'k<2': 'a' };
    for (const [labelSelector, found] of Object.entries(wanted))
      expect(names(await leases.list({ labelSelector })), labelSelector).to.equal(found);
    expect(names(await leases.list({ fieldSelector: 'metadata.name=b' }))).to.equal('b');
    const first = await leases.list({ limit: 2 });
    await leases.delete('c');
    const second = await leases.list({ limit: 2, continue: first.metadata.continue });
    expect([names(first), names(second)]).to.eql(['ab', 'c']);
    expect(revisionOf(second)).to.equal(revisionOf(first));
    expect(second.metadata.continue).to.equal(undefined);
  },

  async 'replays changes in order, as the selector sees them'({ leases }) {
    const { resourceVersion } = (await leases.create('other')).metadata;
    await leases.create('x');
    const entered = await leases.patch('x', { labels: { k: '1' } });
    const modified = await leases.patch('x', { labels: { k: '2' } });
    const left = await leases.patch('x', { labels: { k: null } });
    await leases.delete('x');
    const [labelled, named, existing] = await Promise.all([
      leases.watch({ resourceVersion, labelSelector: 'k' }),
      leases.watch({ resourceVersion, fieldSelector: 'metadata.name=x' }),
      leases.watch({}),
    ]);
    expect(labelled.map(({ type, object }) => [type, revisionOf(object)])).to.eql([
      ['ADDED', revisionOf(entered)],
      ['MODIFIED', revisionOf(modified)],
      ['DELETED', revisionOf(left)],
    ]);
    expect(named.map(({ type }) => type[0]).join('')).to.equal('AMMMD');
    expect(revisionOf(named.at(-1).object)).to.be.above(revisionOf(left));
    expect(existing.map(({ type, object }) => [type, object.metadata.name])).to.eql([
      ['ADDED', 'other'],
    ]);
  },

  async 'collects what has lost all of its owners, or names an earlier one'({ pods, leases }) {
    const [a, b] = [ownedBy('Pod', await pods.create('a')), ownedBy('Pod', await pods.create('b'))];
    await leases.create('shared', { ownerReferences: [a, b] });
    const owner = ownedBy('Lease', await leases.create('a', { ownerReferences: [a] }));
    await pods.create('dependent', { ownerReferences: [owner] });
    await pods.delete('a');
    await pods.create('a');
    await leases.create('late', { ownerReferences: [a] });
    await Promise.all([isGone(leases, 'a'), isGone(pods, 'dependent'), isGone(leases, 'late')]);
    expect(await outcomeOf(leases.get('shared'))).to.equal('ok');
  },

  async 'notes who gave a Lease its owner, until it is removed'({ leases, pods }) {
    const givers = ({ metadata }) =>
      metadata.managedFields
        .filter(({ fieldsV1 }) => fieldsV1['f:metadata']?.['f:ownerReferences'])
        .map(({ manager }) => manager);
    const ownerReferences = [ownedBy('Pod', await pods.create('a'))];
    let lease = await leases.create('x', { ownerReferences });
    lease = await leases.put(changed(lease, {}, { renewTime: at(1) }), { fieldManager: 'second' });
    expect(givers(lease)).to.eql(['first']);
    lease = await leases.put(changed(lease, { ownerReferences: [] }), { fieldManager: 'second' });
    expect(givers(lease)).to.eql([]);
  },

  async 'lets a binding inside a Namespace delete that one, which then goes with all that it has'(
    api,
  ) {
    const { transport, rbac, home, leasesIn } = api;
    const [name, role] = [`${home}-preview`, `${home}-delete`];
    const path = `/api/v1/namespaces/${name}`;
    const { metadata } = await call(transport, 'POST', '/api/v1/namespaces', {
      metadata: { name },
    });
    await leasesIn(name).create('x');
    await call(transport, 'POST', `${rbac}/clusterroles`, {
      metadata: {
        name: role,
        ownerReferences: [{ apiVersion: 'v1', kind: 'Namespace', name, uid: metadata.uid }],
      },
      rules: [{ apiGroups: [''], resources: ['namespaces'], verbs: ['delete'] }],
    });
    const bob = api.as('bob');
    const mayDelete = async (one: string) => {
      const resourceAttributes = {
        verb: 'delete',
        resource: 'namespaces',
        namespace: one,
        name: one,
      };
      const reviews = '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews';
      return (await call(bob, 'POST', reviews, { spec: { resourceAttributes } })).status.allowed;
    };
    expect(await outcomeOf(call(bob, 'DELETE', path))).to.equal(403);
    await call(transport, 'POST', `${rbac}/namespaces/${name}/rolebindings`, {
      metadata: { name: role },
      subjects: [{ kind: 'User', name: 'bob' }],
      roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: role },
    });
    await until(() => mayDelete(name));
    expect(await mayDelete(home)).to.equal(false);
    expect(await outcomeOf(call(bob, 'DELETE', `/api/v1/namespaces/${home}`))).to.equal(403);

    const { uid, resourceVersion } = metadata;
    const remove = (preconditions) => call(bob, 'DELETE', path, { preconditions });
    expect(await outcomeOf(remove({ uid: OTHER_UID }))).to.equal(409);
    expect(await outcomeOf(remove({ uid, resourceVersion: '1' }))).to.equal(409);
    const terminating = await remove({ uid, resourceVersion });
    expect(terminating.metadata.deletionTimestamp).to.be.a('string');
    expect(revisionOf(terminating)).to.be.above(revisionOf({ metadata }));
    await until(
      async () => (await outcomeOf(leasesIn(name).create('y', {}, { dryRun: 'All' }))) === 403,
    );
    for (const gone of [path, `${rbac}/clusterroles/${role}`])
      await until(async () => /^404/.test(await outcomeOf(call(transport, 'GET', gone))));
    expect(await outcomeOf(leasesIn(name).get('x'))).to.match(/^404/);
  },

  async 'selects Events by their source, and by what they are about'({ transport, home }) {
    const path = `/api/v1/namespaces/${home}/events`;
    for (const name of ['a', 'b']) {
      const involvedObject = { kind: 'Pod', namespace: home, name };
      await call(transport, 'POST', path, {
        metadata: { name },
        involvedObject,
        source: { component: `by-${name}` },
      });
    }
    for (const fieldSelector of ['source=by-b', 'involvedObject.name=b']) {
      const { items } = JSON.parse(
        await transport.send({ method: 'GET', path, query: { fieldSelector } }),
      );
      expect(
        items.map(({ metadata }) => metadata.name),
        fieldSelector,
      ).to.eql(['b']);
    }
  },

  // It is last, because the garbage collector is slow to recover from a restart.
  async 'answers a watch from the past with 410, and one from the future with nothing'({
    leases,
    forget,
  }) {
    const past = revisionOf(await leases.create('x'));
    await leases.create('y');
    await forget();
    const watches = [past, past + 1e6].map((resourceVersion) => leases.watch({ resourceVersion }));
    await leases.create('z');
    const [old, early] = await Promise.all(watches);
    expect(old.map(({ type, object }) => [type, object.code])).to.eql([['ERROR', 410]]);
    expect(early).to.eql([]);
  },
};

function model() {
  const server = new ModelApiServer(systemClock);
  server.handle({ method: 'POST', path: '/api/v1/namespaces', body: { metadata: { name: 'ns' } } });
  server.collectorDelayMs = () => 100;
  const linkOf = (user?: string) =>
    Object.assign(new Link(systemClock, server), { user, delayMs: () => 1 });
  return apiOf(linkOf(), 'ns', () => server.compact(), linkOf);
}

describe('the real API server', () => {
  const own = useOwnPlane();
  useNamespace({ editors: [] });
  const transportOf = (user) => {
    const transport = new Transport(
      resolveConnection({ kubeconfig: own.plane.writeKubeconfig({ user }) }, {}),
    );
    afterTest(() => transport.close());
    return transport;
  };
  const restart = () => own.plane.restartApiServer();
  for (const [title, check] of Object.entries(TABLE))
    it(title, () => check(apiOf(admin().transport, namespace(), restart, transportOf)));
});

describe('the model of the API server', () => {
  for (const [title, check] of Object.entries(TABLE)) it(title, () => check(model()));
});
