import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { load, loadAll } from 'js-yaml';
import { VERSION } from '../../../shared/product.js';
import { parseOptions } from '../../../webhook/options.js';
import { helm, kubectl, succeed, tempDirectory, useNamespace } from '../../support/index.js';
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
      // Helm makes the Namespace itself, and the chart has hooks that remove what the server made.
      const shared = ({ kind }) => !['Namespace', 'Lease', 'Secret'].includes(kind);
      // The chart knows the server's account by its name, and kustomize by a verb in its role.
      const { spec } = find(plain, 'ValidatingAdmissionPolicy');
      spec.matchConditions[0].expression =
        'request.userInfo.username == "system:serviceaccount:kubectl-lease:kubectl-lease"';
      expect(find(plain, 'ClusterRole', 'kubectl-lease').rules.pop().verbs).to.eql(['fenced']);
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

  it('binds the groups that it is given, and leaves the policy out if told so', async () => {
    const objects = await template(
      'corp',
      'platform',
      'statusGroups={a,b:c},admissionPolicy.enabled=false',
    );
    const groups = objects.flatMap(({ subjects = [] }) =>
      subjects.filter(({ kind }) => kind === 'Group'),
    );
    expect(groups.map(({ name }) => name)).to.eql(['a', 'b:c', 'a', 'b:c']);
    expect(objects.filter(({ kind }) => kind.startsWith('ValidatingAdmission'))).to.eql([]);
  });

  it('works as a subchart, with the values that a platform team gives every chart', async () => {
    const digest = `sha256:${'0'.repeat(64)}`;
    const affinity = {
      podAntiAffinity: {
        requiredDuringSchedulingIgnoredDuringExecution: [{ topologyKey: 'zone' }],
      },
    };
    const spread = [{ maxSkew: 1, topologyKey: 'zone', whenUnsatisfiable: 'DoNotSchedule' }];
    const values = {
      enabled: true,
      fullnameOverride: 'leases',
      image: { tag: 20240131, digest, pullPolicy: 'Always' },
      commonLabels: { team: 42, 'app.kubernetes.io/name': 'other' },
      podAnnotations: { 'prometheus.io/scrape': true, 'prometheus.io/port': 8080 },
      deploymentAnnotations: { owner: 'platform' },
      alerts: { enabled: true, labels: { release: 'prometheus' } },
      networkPolicy: { enabled: true },
      podDisruptionBudget: { enabled: false },
      affinity,
      topologySpreadConstraints: spread,
      securityContext: { runAsUser: 1000 },
      containerSecurityContext: { readOnlyRootFilesystem: false },
      extraEnv: [{ name: 'NO_PROXY', value: '*' }],
      extraArgs: ['--max-reaps-per-second', 5],
    };
    const parent = tempDirectory();
    const write = (name, content) => writeFileSync(join(parent, name), JSON.stringify(content));
    cpSync(CHART, join(parent, 'charts/kubectl-lease'), { recursive: true });
    const dependencies = [
      { name: 'kubectl-lease', version: VERSION, condition: 'kubectl-lease.enabled' },
    ];
    write('Chart.yaml', { apiVersion: 'v2', name: 'platform', version: '1.0.0', dependencies });
    write('values.yaml', { global: { region: 'eu' }, 'kubectl-lease': values });
    const render = async (flags = '') =>
      loadAll(await succeed(helm(`template corp ${parent} ${flags}`))).filter(Boolean);
    expect(await render('--set kubectl-lease.enabled=false')).to.eql([]);

    const objects = await render();
    const { metadata, spec } = find(objects, 'Deployment', 'leases');
    for (const object of [...objects, spec.template]) {
      expect(object.metadata.labels).to.include({
        team: '42',
        'app.kubernetes.io/name': 'kubectl-lease',
      });
    }
    const alerts = objects.filter(({ metadata }) => metadata.labels.release === 'prometheus');
    expect(alerts.map(({ kind }) => kind)).to.have.members(['ServiceMonitor', 'PrometheusRule']);
    expect(metadata.annotations).to.eql({ owner: 'platform' });
    expect(spec.template.metadata.annotations).to.include({ 'prometheus.io/port': '8080' });
    expect(spec.template.spec).to.deep.include({ affinity, topologySpreadConstraints: spread });
    expect(spec.template.spec.securityContext).to.include({ runAsUser: 1000, runAsNonRoot: true });
    expect(serverOf(objects)).to.nested.include({
      image: `kubectl-lease:20240131@${digest}`,
      imagePullPolicy: 'Always',
      'env[2].name': 'NO_PROXY',
      'securityContext.readOnlyRootFilesystem': false,
      'securityContext.allowPrivilegeEscalation': false,
    });
    expect(parseOptions(flagsOf(objects))).to.include({ maxReapsPerSecond: 5 });
    expect(find(objects, 'PodDisruptionBudget')).to.equal(undefined);
    expect(find(objects, 'NetworkPolicy').spec.ingress).to.eql([
      { ports: [{ port: 10250 }, { port: 8080 }] },
    ]);

    const items = objects.filter((object) => !alerts.includes(object));
    const input = JSON.stringify({ apiVersion: 'v1', kind: 'List', items });
    await succeed(kubectl('apply --dry-run=server --context=admin -f -', { input }));
  });

  it('takes a digest alone, and names of digits', async () => {
    const digest = `sha256:${'f'.repeat(64)}`;
    const objects = await template('corp', 'platform', `image.digest=${digest},namespaces={2024}`);
    expect(serverOf(objects).image).to.equal(`kubectl-lease@${digest}`);
    expect(parseOptions(flagsOf(objects)).namespaces).to.eql(['2024']);
    expect(find(objects, 'Role', 'corp-kubectl-lease-reaper').metadata.namespace).to.equal('2024');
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
    ['corp --set-json image.tag=1.10', /image.tag/],
    ['corp --set image.digest=latest', /image.digest/],
    ['corp --set extraArgs={--gc-selector=a=$(B)}', /policy cannot follow "a=\$\(B\)"/],
    ['1corp', /must start with a letter/],
  ]) {
    it(`refuses ${args}`, async () => {
      const { code, stderr } = await helm(['template', ...args.split(' '), CHART]);
      expect(code).to.equal(1);
      expect(stderr).to.match(complaint);
    });
  }
});
