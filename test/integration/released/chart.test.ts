// What the released chart offered. A later version may add to it, and must take nothing away.

import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { load, loadAll } from 'js-yaml';
import { helm, succeed, tempDirectory, useNamespace } from '../../support/index.js';
import { CHART } from '../distribution/rendering.js';
import { chartOf } from './stored.js';

const DEFAULTS = join(chartOf('c217f45'), 'values.yaml');

/** Each of these shows in the output as its own "pinned-" word. */
const VALUES = {
  image: { repository: 'pinned-repository', tag: 'pinned-tag' },
  imagePullSecrets: [{ name: 'pinned-secret' }],
  fullnameOverride: 'pinned-name',
  commonLabels: { a: 'pinned-common' },
  namespaces: ['pinned-namespace'],
  extraArgs: ['--gc-selector=pinned-argument'],
  extraEnv: [{ name: 'A', value: 'pinned-variable' }],
  alerts: { enabled: true, labels: { b: 'pinned-alerts' } },
  networkPolicy: {
    enabled: true,
    ingress: [{ ports: [{ port: 'pinned-ingress' }] }],
    egress: [{ ports: [{ port: 'pinned-egress' }] }],
  },
  resources: { claims: [{ name: 'pinned-resources' }] },
  nodeSelector: { c: 'pinned-node' },
  affinity: {
    podAffinity: {
      requiredDuringSchedulingIgnoredDuringExecution: [{ topologyKey: 'pinned-affinity' }],
    },
  },
  tolerations: [{ key: 'pinned-toleration' }],
  topologySpreadConstraints: [{ topologyKey: 'pinned-spread' }],
  priorityClassName: 'pinned-priority',
  podLabels: { d: 'pinned-label' },
  podAnnotations: { e: 'pinned-annotation' },
  deploymentAnnotations: { f: 'pinned-deployment' },
  securityContext: { seLinuxOptions: { user: 'pinned-pod' } },
  containerSecurityContext: { seLinuxOptions: { user: 'pinned-container' } },
};

/** A setting, and what it adds to the output. */
const ADDS = {
  [`image.digest=sha256:${'a'.repeat(64)}`]: '@sha256:aaaa',
  'image.pullPolicy=Never': 'imagePullPolicy: Never',
  'dryRun=true': '--dry-run',
  'webhook.port=10260': '--port=10260',
  'metrics.port=9090': '--metrics-port=9090',
  'hostNetwork=true': 'hostNetwork: true',
  'replicas=3': 'replicas: 3',
};

/** A switch, and the object that is gone when it is off. */
const REMOVES = {
  reapNamespaces: 'ClusterRole/kubectl-lease-delete-namespace',
  publicStatus: 'RoleBinding/kubectl-lease-status',
  'webhook.enabled': 'MutatingWebhookConfiguration/kubectl-lease',
  'podDisruptionBudget.enabled': 'PodDisruptionBudget/kubectl-lease',
};

const render = (flags: string, chart = CHART) =>
  succeed(helm(`template kubectl-lease ${chart} -n kubectl-lease ${flags}`));
const namesIn = (text: string) =>
  loadAll(text).flatMap((object) => (object ? `${object.kind}/${object.metadata.name}` : []));

describe('the released chart', () => {
  useNamespace();

  it("still makes each of its objects from c217f45's values.yaml", async () => {
    const released = namesIn(await render('', chartOf('c217f45')));
    expect(namesIn(await render(`-f ${DEFAULTS}`))).to.include.members(released);
  });

  it('still obeys each of its values', async () => {
    const file = join(tempDirectory(), 'values.json');
    writeFileSync(file, JSON.stringify(VALUES));
    const text = await render(`-f ${file} --set enabled=true,${Object.keys(ADDS).join()}`);
    for (const word of JSON.stringify(VALUES).match(/pinned-\w+/g)!) expect(text).to.include(word);
    for (const added of Object.values(ADDS)) expect(text).to.include(added);

    const usual = namesIn(await render(''));
    for (const [value, object] of Object.entries(REMOVES)) {
      expect(usual).to.include(object);
      expect(namesIn(await render(`--set ${value}=false`)), value).to.not.include(object);
    }

    const tried = [VALUES, ADDS, REMOVES].flatMap(Object.keys).map((key) => key.split(/[.=]/)[0]);
    expect(load(readFileSync(DEFAULTS, 'utf8'))).to.have.all.keys([...new Set(tried), 'enabled']);
  });
});
