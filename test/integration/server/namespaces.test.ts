// The server's side of a Namespace on a heartbeat. Arming is done by hand, so that it can be forged.

import { randomBytes } from 'node:crypto';
import { expect } from 'chai';
import { forNamespace } from '../../../shared/subjects/namespace/rules/mark.js';
import { withDependents } from '../../../shared/subjects/owner/rules/dependent-names.js';
import { withLabels, withMetadata, type Labels } from '../../../shared/kube/objects.js';
import {
  ARMED_LABEL,
  CLIENTS_ANNOTATION,
  DELETE_NAMESPACE_ROLE,
  GC_LABEL,
  LEADER_LEASE,
  NAMESPACE_LEASE,
  NAMESPACE_UID_LABEL,
  PAUSE_LEASE,
  REAP_LABEL,
} from '../../../shared/lease/labels.js';
import { blankLease, type Lease } from '../../../shared/lease/lease.js';
import { renewed, taken } from '../../../shared/lease/transitions.js';
import { PRODUCT } from '../../../shared/product.js';
import { reportOf } from '../../../shared/reaping/report.js';
import { afterTest, cluster, startServer, until } from '../../support/index.js';
import { logsOf, metric, untilLogged, useReplicas } from './replicas.js';

const RBAC = 'rbac.authorization.k8s.io';
const REAPED = 'reaped a namespace';
const client = () => cluster().client;
const fresh = (stem: string) => `${stem}-${randomBytes(3).toString('hex')}`;
const label = (name: string, labels: Record<string, string | null>) =>
  client().namespaces().patch(name, { metadata: { labels } });
const held = (namespace: string, name: string, ttlSeconds: number) =>
  taken(blankLease(namespace, name), { holder: name, ttlSeconds }, Date.now());

interface Arming {
  /** In place of the mark. */
  labels?: (uid: string) => Labels;
  change?: (lease: Lease) => Lease;
  isBound?: boolean;
  ttl?: number;
}

async function bind(namespace: string) {
  const body = {
    metadata: { name: DELETE_NAMESPACE_ROLE },
    roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: DELETE_NAMESPACE_ROLE },
    subjects: [{ kind: 'ServiceAccount', name: PRODUCT, namespace: PRODUCT }],
  };
  const path = `/apis/${RBAC}/v1/namespaces/${namespace}/rolebindings`;
  await client().send({ method: 'POST', path, body });
}

/** Its Lease is never renewed. It is disarmed after the test. */
async function arm(name: string, { labels, change, isBound, ttl = 1 }: Arming = {}) {
  const namespaces = client().namespaces();
  const { metadata } =
    (await namespaces.find(name)) ?? (await namespaces.save({ metadata: { name } }));
  const uid = metadata.uid!;
  if (isBound) await bind(name);
  const lease = forNamespace(held(name, NAMESPACE_LEASE, ttl), uid);
  const leases = client().leases(name);
  await leases.save(change?.(lease) ?? lease);
  afterTest(() => client().send({ method: 'DELETE', path: leases.path() }));
  await label(name, labels?.(uid) ?? { [ARMED_LABEL]: uid });
  return name;
}

async function stays(name: string) {
  const found = await client().namespaces().find(name);
  return found !== undefined && !found.metadata.deletionTimestamp;
}

/** Returns once the reaper has deleted a Namespace that fell silent now, so it has had its chance. */
async function outlast(ttl = 2) {
  const name = await arm(fresh('canary'), { isBound: true, ttl });
  await until(async () => !(await stays(name)));
  return name;
}

function untilEvent(namespace: string, reason: string, name = NAMESPACE_LEASE) {
  const fieldSelector = `reason=${reason},involvedObject.name=${name}`;
  return until(async () => (await client().events(namespace).list({ fieldSelector })).items[0]);
}

describe('the reaper, with a Namespace on a heartbeat', () => {
  const { own, launchLeader, launchProxied } = useReplicas();
  const report = async () => reportOf(await client().leases(PRODUCT).get(LEADER_LEASE));

  /** With cluster-admin, so that no missing right is what saves a Namespace. */
  async function launchAsAdmin(flags: string[] = []) {
    const options = { kubeconfig: own.plane.writeKubeconfig() };
    const server = await startServer(own.plane, { ...options, flags: ['--drain=0s', ...flags] });
    afterTest(() => server.daemon.stop());
    await untilLogged(server, 'became the leader');
    return server;
  }

  it('deletes it by the right inside it, says when that is missing, and leaves an Event', async () => {
    const server = await launchLeader();
    const change = (lease: Lease) => withDependents(lease, ['clusterrole.rbac/shop']);
    const name = await arm(fresh('pr'), { change });
    const refusal = await untilEvent(name, 'ReapRefused');
    expect(refusal.message).to.include(
      `may not delete namespace ${name}: that needs the RoleBinding`,
    );
    expect(await stays(name)).to.equal(true);
    expect(await report())
      .to.include.keys('leader')
      .but.not.keys('namespaces');

    const { uid } = (await client().namespaces().get(name)).metadata;
    await bind(name);
    const { involvedObject, message } = await untilEvent('default', 'Reaped', name);
    expect(involvedObject).to.eql({ apiVersion: 'v1', kind: 'Namespace', name, uid });
    expect(message).to.match(/not renewed for 1s; it owned clusterrole.rbac\/shop$/);
    expect(await stays(name)).to.equal(false);
    const [line] = logsOf(server, REAPED);
    expect(line).to.include({ namespace: name, uid, dependents: 'clusterrole.rbac/shop' });
  });

  it('deletes nothing else, even as cluster-admin', async () => {
    const mark = (more: Labels) => (uid: string) => ({ [ARMED_LABEL]: uid, ...more });
    const OTHER = '00000000-0000-4000-8000-000000000000';
    const elsewhere = (lease: Lease) => withLabels(lease, { [NAMESPACE_UID_LABEL]: OTHER });
    const cases: Record<string, Arming> = {
      'only-a-lease': { labels: () => ({}) },
      'consent-for-pods': { labels: () => ({ [REAP_LABEL]: 'true' }) },
      'marked-true': { labels: () => ({ [ARMED_LABEL]: 'true' }) },
      'half-armed': { labels: () => ({ [ARMED_LABEL]: 'pending' }) },
      restored: { labels: () => ({ [ARMED_LABEL]: OTHER }), change: elsewhere },
      'copied-mark': { labels: () => ({ [ARMED_LABEL]: OTHER }) },
      'copied-lease': { change: elsewhere },
      'lease-of-another-name': { change: (lease) => withMetadata(lease, { name: 'other' }) },
      'lease-held-as-a-lock': {
        change: (lease) => ({ ...lease, spec: { ...lease.spec, holderIdentity: 'bob' } }),
      },
      'lease-with-no-ttl': {
        change: (lease) => ({ ...lease, spec: { holderIdentity: NAMESPACE_LEASE } }),
      },
      kept: { labels: mark({ [REAP_LABEL]: 'false' }) },
      vetoed: { labels: mark({ [REAP_LABEL]: 'never' }) },
      'kube-mine': {},
      default: {},
      'kube-system': {},
      'kube-public': {},
      [PRODUCT]: {},
      'another-servers': {},
      paused: {},
    };
    await Promise.all(Object.entries(cases).map(([name, arming]) => arm(name, arming)));
    await client()
      .leases('another-servers')
      .save(held('another-servers', LEADER_LEASE, 1));
    const pause = await client()
      .leases('paused')
      .save(held('paused', PAUSE_LEASE, 3600));
    const server = await launchAsAdmin(['--missing-lease-grace=1s']);
    const canary = await outlast(3);
    expect((await untilEvent('another-servers', 'ReapRefused')).message).to.include(LEADER_LEASE);
    expect((await untilEvent('paused', 'ReapHeld')).message).to.include('paused');
    for (const name of Object.keys(cases)) expect(await stays(name), name).to.equal(true);
    // The API server itself refuses to delete some of them, which must not be what saved those.
    expect(await metric(server, 'reap_failures_total')).to.equal(0);

    await client().leases('paused').delete(pause);
    await untilLogged(server, REAPED, 2);
    expect(logsOf(server, REAPED).map(({ namespace }) => namespace)).to.eql([canary, 'paused']);
  });

  it('spares one that is kept at the last moment, or changed behind a stalled watch', async () => {
    const { server, proxy } = await launchProxied();
    const deletion = proxy.hold(({ method }) => method === 'DELETE');
    const kept = await arm(fresh('kept'), { isBound: true });
    await until(() => proxy.requests.some(({ method }) => method === 'DELETE'));
    await label(kept, { [ARMED_LABEL]: null, [REAP_LABEL]: 'false' });
    deletion.release();
    await untilLogged(server, 'could not reap a namespace, and will judge it again');

    const changes: Record<string, (name: string) => Promise<unknown>> = {
      vetoed: (name) => label(name, { [REAP_LABEL]: 'never' }),
      paused: (name) =>
        client()
          .leases(name)
          .save(held(name, PAUSE_LEASE, 3600)),
      async renewed(name) {
        const leases = client().leases(name);
        await leases.save(renewed(await leases.get(NAMESPACE_LEASE), Date.now(), 3600));
      },
      'lease-gone': (name) =>
        client().send({ method: 'DELETE', path: client().leases(name).path(NAMESPACE_LEASE) }),
    };
    const names = Object.keys(changes).map((stem) => `${stem}-unseen`);
    const isRead = ({ method, path }) => method === 'GET' && path.endsWith('-unseen');
    const reads = proxy.hold(isRead);
    await Promise.all([...names, 'canary-unseen'].map((name) => arm(name, { isBound: true })));
    await until(() => new Set(proxy.requests.filter(isRead).map(({ path }) => path)).size === 5);
    proxy.stallWatches();
    await Promise.all(Object.values(changes).map((change, index) => change(names[index])));
    reads.release();
    await untilLogged(server, REAPED);
    await until(() =>
      names.every((name) =>
        proxy.requests.some(({ path }) => path.endsWith(`${name}/leases/${PAUSE_LEASE}`)),
      ),
    );
    await server.daemon.stop();
    const deleted = proxy.requests.filter(({ method }) => method === 'DELETE');
    expect(deleted.map(({ path }) => path.split('/').at(-1))).to.eql([kept, 'canary-unseen']);
    expect(await stays(kept)).to.equal(true);
  });

  it('brakes when five fall silent together', async () => {
    const annotations = { [CLIENTS_ANNOTATION]: '{"a":null}' };
    const arming = { ttl: 3, change: (lease: Lease) => withMetadata(lease, { annotations }) };
    const names = await Promise.all(Array.from({ length: 5 }, () => arm(fresh('run'), arming)));
    const server = await launchAsAdmin();
    for (const name of names)
      expect((await untilEvent(name, 'ReapHeld')).message).to.include('brake');
    expect(logsOf(server, REAPED)).to.eql([]);
  });

  it('deletes none in a dry run, or when it is confined', async () => {
    const name = await arm(fresh('pr'));
    const dry = await launchAsAdmin(['--dry-run']);
    expect((await untilEvent(name, 'ReapDryRun')).message).to.include(`namespace ${name}`);
    await dry.daemon.stop();

    const confined = await launchAsAdmin([`--namespaces=${name}`]);
    await client()
      .leases(name)
      .save(withLabels(held(name, 'canary', 2), { [GC_LABEL]: 'true' }));
    await untilLogged(confined, 'collected a Lease');
    expect(await report()).to.include.keys('namespaces');
    expect(await stays(name)).to.equal(true);
  });
});
