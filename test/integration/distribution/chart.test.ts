import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { load } from 'js-yaml';
import { VERSION } from '../../../shared/product.js';
import { parseOptions } from '../../../webhook/options.js';
import { helm, succeed, useNamespace } from '../../support/index.js';
import { CHART, find, flagsOf, kustomize, overlay, serverOf, template } from './rendering.js';

/** By kind, namespace and name, without the labels that only say who made it. */
function comparable(objects) {
  const entries = objects.map(({ metadata, ...rest }) => {
    const labels = Object.entries(metadata.labels ?? {}).filter(([key]) => !/^app\./.test(key));
    delete rest.spec?.template?.metadata.labels['app.kubernetes.io/instance'];
    return [
      [rest.kind, metadata.namespace, metadata.name].join('/'),
      { ...rest, metadata: { ...metadata, labels } },
    ];
  });
  return Object.fromEntries(entries);
}

describe('the chart', () => {
  useNamespace();

  it("passes Helm's lint, and has the package's version", async () => {
    await succeed(helm(['lint', '--strict', CHART]));
    const chart = load(readFileSync(join(CHART, 'Chart.yaml'), 'utf8'));
    expect(chart).to.include({ version: VERSION, appVersion: VERSION });
  });

  for (const alerts of [false, true]) {
    it(`renders what kustomize does${alerts ? ', with the alerts' : ''}`, async () => {
      const components = alerts ? ['manifests/components/alerts'] : [];
      const values = alerts ? ['alerts.enabled=true'] : [];
      const plain = await kustomize(overlay({ resources: ['manifests'], components }));
      const charted = await template('kubectl-lease', 'kubectl-lease', ...values);
      // Helm makes the Namespace itself, and the chart owns what kustomize leaves to the server.
      const shared = ({ kind }) => !['Namespace', 'Lease', 'Secret'].includes(kind);
      expect(comparable(charted.filter(shared))).to.eql(comparable(plain.filter(shared)));
    });
  }

  it('turns its values into flags that the server takes, and into the pod', async () => {
    const objects = await template(
      'corp',
      'platform',
      'namespaces={a,b},dryRun=true,hostNetwork=true,webhook.port=10260,metrics.port=10261',
      'extraArgs={--mass-expiry-hold=30m},image.repository=localhost/x,image.tag=v2',
      'tolerations[0].operator=Exists,podLabels.team=x,priorityClassName=high',
    );
    const name = 'corp-kubectl-lease';
    expect(parseOptions(flagsOf(objects))).to.deep.include({
      namespace: 'platform',
      namespaces: ['a', 'b'],
      webhook: {
        configuration: name,
        service: name,
        secret: find(objects, 'Secret').metadata.name,
      },
      dryRun: true,
      port: 10260,
      metricsPort: 10261,
      brakeMs: 1_800_000,
    });
    expect(serverOf(objects).image).to.equal('localhost/x:v2');
    expect(serverOf(objects).ports.map(({ containerPort }) => containerPort)).to.eql([
      10260, 10261,
    ]);
    const { strategy, template: pod } = find(objects, 'Deployment').spec;
    expect(strategy.rollingUpdate.maxSurge).to.equal(0);
    expect(pod.metadata.labels).to.include({ team: 'x' });
    expect(pod.spec).to.deep.include({
      hostNetwork: true,
      tolerations: [{ operator: 'Exists' }],
      priorityClassName: 'high',
    });
  });

  it('confined with a webhook, has no cluster-wide right but its caBundle, and hears only those namespaces', async () => {
    const objects = await template('corp', 'platform', 'namespaces={a,b}');
    const rules = objects
      .filter(({ kind }) => kind === 'ClusterRole')
      .flatMap(({ rules }) => rules);
    expect(rules.map(({ resourceNames }) => resourceNames)).to.eql([['corp-kubectl-lease']]);
    const [{ namespaceSelector }] = find(objects, 'MutatingWebhookConfiguration').webhooks;
    expect(namespaceSelector.matchExpressions).to.deep.include({
      key: 'kubernetes.io/metadata.name',
      operator: 'In',
      values: ['a', 'b'],
    });
  });

  it('binds nothing to every user without publicStatus, and has no role for Namespaces if told so', async () => {
    const objects = await template('corp', 'platform', 'publicStatus=false,reapNamespaces=false');
    const subjects = objects.flatMap(({ subjects = [] }) => subjects.map(({ kind }) => kind));
    expect(subjects).to.eql(['ServiceAccount', 'ServiceAccount']);
    expect(find(objects, 'ClusterRole', 'kubectl-lease-delete-namespace')).to.equal(undefined);
  });

  for (const [args, complaint] of [
    // Each of the first four would otherwise mean the whole cluster, or a real run.
    ['corp --set namespace=a', /namespace\b.*not allowed/],
    ['corp --set namespaces={}', /namespaces.0.*match pattern/],
    ['corp --set namespaces=null', /namespaces/],
    ['corp --set dryrun=true', /dryrun.*not allowed/],
    ['corp --set namespaces={a,Not_one}', /namespaces.1.*match pattern/],
    ['corp --set webhook.port=443', /webhook.port.*1,?024/],
    ['corp --set webhook.port=8080', /must differ/],
    ['corp --set hostNetwork=true', /10250 is the kubelet's/],
    ['1corp', /must start with a letter/],
  ]) {
    it(`refuses ${args}`, async () => {
      const { code, stderr } = await helm(['template', ...args.split(' '), CHART]);
      expect(code).to.equal(1);
      expect(stderr).to.match(complaint);
    });
  }
});
