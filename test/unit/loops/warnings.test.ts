import { setMaxListeners } from 'node:events';
import { expect } from 'chai';
import pino from 'pino';
import { withLabels } from '../../../shared/kube/objects.js';
import {
  ARMED_LABEL,
  NAMESPACE_LEASE,
  POD_BACKED_LABEL,
  REAP_LABEL,
} from '../../../shared/lease/labels.js';
import { blankLease } from '../../../shared/lease/lease.js';
import { renewed, taken } from '../../../shared/lease/transitions.js';
import { holdupsOfDeletion } from '../../../shared/reaping/holdups.js';
import { forNamespace } from '../../../shared/subjects/namespace/rules/mark.js';
import { owning } from '../../../shared/subjects/owner/rules/ownership.js';
import { Namespaces } from '../../../webhook/cache/namespaces.js';
import { campaign } from '../../../webhook/controllers/leadership.js';
import { MAX_SERIES, Metrics } from '../../../webhook/metrics.js';
import { parseOptions } from '../../../webhook/options.js';
import { virtualCluster } from '../../virtual/link.js';

const MINUTE = 60_000;

function world() {
  const { clock, server, connect } = virtualCluster();
  const { client } = connect();
  const save = (lease) => clock.settle(client.leases(lease.metadata.namespace).save(lease));
  const timer = (namespace: string, name: string, ttlSeconds = 3600) =>
    taken(blankLease(namespace, name), { holder: name, ttlSeconds }, clock.wallMs());

  async function arm(name: string, ttlSeconds = 3600, more = {}) {
    const { uid } = (await clock.settle(client.namespaces().save({ metadata: { name } }))).metadata;
    const labels = { [ARMED_LABEL]: uid, ...more };
    await clock.settle(client.namespaces().patch(name, { metadata: { labels } }));
    return save(forNamespace(timer(name, NAMESPACE_LEASE, ttlSeconds), uid));
  }

  async function armPod(name: string) {
    const metadata = { name, labels: { [REAP_LABEL]: 'true' } };
    const { uid } = (await clock.settle(client.pods('ns').save({ metadata }))).metadata;
    const lease = withLabels(timer('ns', name), { [POD_BACKED_LABEL]: 'true' });
    const ownerReferences = [{ apiVersion: 'v1', kind: 'Pod', name, uid }];
    return save({ ...lease, metadata: { ...lease.metadata, ownerReferences } });
  }

  function lead(flags: string[] = []) {
    const reaper = connect();
    const requests: string[] = [];
    reaper.link.fault = ({ method, path }) => void requests.push(`${method} ${path}`);
    const metrics = new Metrics();
    const options = parseOptions(flags)!;
    const runtime = { client: reaper.client, log: pino({ enabled: false }), metrics, options };
    const stop = new AbortController();
    setMaxListeners(0, stop.signal);
    const namespaces = new Namespaces(runtime);
    void namespaces.informer.run(stop.signal);
    void campaign(runtime, namespaces, clock.randomHex(8), stop.signal);
    const series = async (name: string) =>
      (await metrics.scrape()).match(new RegExp(`(?<=^kubectl_lease_${name}){.*`, 'gm')) ?? [];
    return { requests, series, stop: () => stop.abort() };
  }

  const armOwner = (namespace: string, name: string) =>
    save(owning(timer(namespace, name), ['configmap/x']));
  const warned = () =>
    server
      .all('events')
      .filter(({ reason }) => reason === 'ReapSoon')
      .map(({ metadata, involvedObject }) => `${metadata.namespace}/${involvedObject.name}`);
  return { clock, server, save, arm, armPod, armOwner, lead, warned };
}

describe('the warning before something goes, on virtual time', function () {
  this.timeout(60_000);

  it('comes once for each silence, when a fifth is left of a ttl of an hour or more', async () => {
    const { clock, server, save, arm, armPod, armOwner, lead, warned } = world();
    const preview = await arm('pr-1');
    await arm('pr-short', 3599);
    await arm('pr-kept', 3600, { [REAP_LABEL]: 'false' });
    await armPod('web');
    await armOwner('ns', 'env');
    const expirySeconds = clock.wallMs() / 1000 + 3600;
    const first = lead();
    await clock.advance(47.8 * MINUTE);
    expect(warned()).to.eql([]);
    const gauges = (await first.series('expiry_timestamp_seconds')).map((line) => line.split(' '));
    expect(gauges.map(([labels]) => labels)).to.have.members([
      '{namespace="pr-1",kind="Namespace",name="pr-1"}',
      '{namespace="ns",kind="Pod",name="web"}',
      '{namespace="ns",kind="Lease",name="env"}',
    ]);
    for (const [, value] of gauges) expect(Number(value)).to.be.closeTo(expirySeconds, 5);

    await clock.advance(0.4 * MINUTE);
    const all = ['ns/env', 'ns/web', `pr-1/${NAMESPACE_LEASE}`];
    expect(warned()).to.eql(all);
    await clock.advance(11 * MINUTE);
    expect(first.requests.filter((line) => line.includes('pr-1'))).to.eql([
      'POST /api/v1/namespaces/pr-1/events',
    ]);

    first.stop();
    const second = lead();
    await clock.advance(0.5 * MINUTE);
    expect(warned()).to.eql(all);
    expect(await first.series('expiry_timestamp_seconds')).to.eql([]);
    await save(renewed(preview, clock.wallMs()));
    await clock.advance(47.8 * MINUTE);
    expect(warned()).to.eql(all);
    expect(await second.series('ttl_seconds')).to.eql([
      '{namespace="pr-1",kind="Namespace",name="pr-1"} 3600',
    ]);
    await clock.advance(0.4 * MINUTE);
    expect(warned()).to.eql([...all, `pr-1/${NAMESPACE_LEASE}`]);
    expect(server.get('pods', 'web')).to.equal(undefined);
  });

  it('is not given by a dry run', async () => {
    const { clock, arm, lead, warned } = world();
    await arm('pr-1', 100);
    const { series } = lead(['--dry-run', '--min-warning-ttl=100s']);
    await clock.advance(95_000);
    expect([warned(), await series('expiry_timestamp_seconds')]).to.eql([[], []]);
  });

  it("has a limited number of gauges, of which one namespace cannot take another's", async () => {
    const { clock, arm, armOwner, lead } = world();
    for (let index = 0; index < MAX_SERIES; index++) await armOwner('ns', `env-${index}`);
    await arm('pr-1', 86_400);
    const { series } = lead();
    await clock.advance(MINUTE);
    const gauges = await series('expiry_timestamp_seconds');
    expect(gauges).to.have.length(MAX_SERIES);
    expect(gauges.join()).to.contain('name="pr-1"');
  });
});

describe('what holds a terminating Namespace up', () => {
  const remaining =
    'Some resources are remaining: pods. has 2 resource instances, widgets.example.com has 1 resource instances';
  const rows: [string, Record<string, string>, string[], object?][] = [
    ['nothing that is known', {}, ['unknown']],
    [
      'what remains',
      { ContentRemaining: remaining },
      ['content pods', 'content widgets.example.com'],
    ],
    [
      'finalizers, in place of what they keep',
      {
        ContentRemaining: remaining,
        FinalizersRemaining:
          'Some content in the namespace has finalizers remaining: a.example/x in 1 resource instances, b in 2 resource instances',
      },
      ['finalizer a.example/x', 'finalizer b', 'finalizer own.example/y'],
      { spec: { finalizers: ['kubernetes', 'own.example/y'] } },
    ],
    [
      'each unavailable API',
      {
        DeletionDiscoveryFailure:
          'Discovery failed for some groups, 2 failing: unable to retrieve the complete list of server APIs: a.example/v1: stale GroupVersion discovery: a.example/v1, metrics.k8s.io/v1beta1: the server is currently unable to handle the request',
      },
      ['api v1.a.example', 'api v1beta1.metrics.k8s.io'],
    ],
  ];
  for (const [title, messages, expected, rest] of rows) {
    it(`is ${title}`, () => {
      const conditions = Object.entries(messages).map(([type, message]) => ({
        type: `Namespace${type}`,
        status: 'True',
        message,
      }));
      const found = holdupsOfDeletion({ metadata: { name: 'x' }, status: { conditions }, ...rest });
      expect(found.map(({ cause, name = '' }) => `${cause} ${name}`.trim())).to.eql(expected);
    });
  }
});
