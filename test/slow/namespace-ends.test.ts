// A Namespace that serves an API or a webhook from inside. One that is stuck on its API holds up every
// other Namespace's deletion, so these have a control plane of their own.

import { expect } from 'chai';
import { load } from 'js-yaml';
import { manifest, stream } from '../integration/plugin/environments.js';
import { exits } from '../integration/plugin/scenery.js';
import {
  admin,
  recipe,
  startScript,
  succeed,
  until,
  useNamespace,
  useOwnPlane,
  lease,
} from '../support/index.js';
import { ARMED_LABEL } from '../../shared/lease/labels.js';

const RBAC = 'rbac.authorization.k8s.io';
/** Kubernetes takes at least 5 s to empty a Namespace. */
const PATIENTLY = { timeoutMs: 60_000, intervalMs: 200 };
/** Only `ci` may block a Namespace's deletion, which this control plane checks as OpenShift does. */
const as = (user: string) => `--context admin --as ${user}`;

const apiService = (namespace: string) =>
  manifest('APIService', `v1.${namespace}.example.com`, {
    apiVersion: 'apiregistration.k8s.io/v1',
    spec: {
      group: `${namespace}.example.com`,
      version: 'v1',
      groupPriorityMinimum: 100,
      versionPriority: 100,
      insecureSkipTLSVerify: true,
      service: { namespace, name: 'api' },
    },
  });

const webhook = (namespace: string) =>
  manifest('ValidatingWebhookConfiguration', namespace, {
    apiVersion: 'admissionregistration.k8s.io/v1',
    webhooks: [
      {
        name: 'guard.example.com',
        admissionReviewVersions: ['v1'],
        sideEffects: 'None',
        failurePolicy: 'Fail',
        clientConfig: { service: { namespace, name: 'guard' } },
        namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': namespace } },
        rules: [
          {
            apiGroups: [''],
            apiVersions: ['v1'],
            resources: ['serviceaccounts'],
            operations: ['DELETE'],
          },
        ],
      },
    ],
  });

function account(name: string, ...more: string[]) {
  const kinds = ['namespaces', 'leases', 'rolebindings', 'events', 'apiservices'];
  const resources = [...kinds, 'validatingwebhookconfigurations', ...more];
  const verbs = ['get', 'list', 'watch', 'create', 'update', 'patch', 'delete'];
  const apiVersion = `${RBAC}/v1`;
  return [
    manifest('ClusterRole', name, { apiVersion, rules: [{ apiGroups: ['*'], resources, verbs }] }),
    manifest('ClusterRoleBinding', name, {
      apiVersion,
      roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name },
      subjects: [{ apiGroup: RBAC, kind: 'User', name }],
    }),
  ];
}

describe('a Namespace, with an APIService and a fail-closed webhook among what it owns,', function () {
  this.timeout(180_000);
  const own = useOwnPlane({ install: true });
  useNamespace();

  const asAdmin = (line: string, input?: string) => own.plane.kubectl(line.split(' '), input);
  const untilGone = (name: string) =>
    until(async () => !(await admin().namespaces().find(name)), {
      ...PATIENTLY,
      what: `namespace ${name} to go`,
    });
  const blocks = async (name: string) =>
    JSON.parse(
      await asAdmin('get -o json -f -', stream(apiService(name), webhook(name))),
    ).items.map(({ metadata }) => metadata.ownerReferences[0].blockOwnerDeletion === true);

  async function push(name: string, user = 'ci') {
    const input = stream(apiService(name), webhook(name));
    await exits(0, `create namespace/${name} --ttl 1h ${as(user)}`);
    await asAdmin('apply -f -', input);
    await exits(0, `adopt namespace/${name} -f - ${as(user)}`, { input });
  }

  before(async () => {
    await asAdmin(
      'apply -f -',
      stream(...account('ci', 'namespaces/finalizers'), ...account('lesser')),
    );
    await until(() => own.plane.allows('lesser', { verb: 'patch', resource: 'namespaces' }));
  });

  it('goes when it expires, under --rm and when its pull request closes, but for what was kept', async () => {
    await Promise.all([push('expired'), push('removed'), push('closed', 'lesser')]);
    expect(await blocks('expired')).to.eql([true, true]);
    expect(await blocks('closed')).to.eql([false, false]);
    await push('closed');
    expect(await blocks('closed')).to.eql([true, true]);
    for (const user of ['ci', 'lesser']) {
      const input = stream(webhook('new'));
      const { stdout } = await exits(0, `adopt namespace/closed -f - --local ${as(user)}`, {
        input,
      });
      const { metadata } = load(stdout) as { metadata };
      expect(metadata.ownerReferences[0].blockOwnerDeletion === true, user).to.equal(user === 'ci');
    }
    await asAdmin('apply -f -', stream(webhook('kept')));
    await exits(0, `adopt namespace/expired validatingwebhookconfiguration/kept ${as('ci')}`);
    await exits(0, `keep validatingwebhookconfiguration/kept ${as('ci')}`);

    await exits(0, `renew namespace/expired --ttl 2s --force ${as('ci')}`);
    await exits(0, `heartbeat namespace/removed --rm ${as('ci')} -- true`);
    const kubeconfig = own.plane.writeKubeconfig();
    await succeed(
      startScript(recipe('preview-close'), { kubeconfig, env: { PREVIEW: 'closed' } }).exited,
    );
    await Promise.all(['expired', 'removed', 'closed'].map(untilGone));
    expect(await asAdmin('get apiservices -o name')).not.to.contain('example.com');
    expect(await asAdmin('get validatingwebhookconfigurations -o name')).to.match(/^\S+\/kept\n?$/);
  });

  it('is named by describe, reaper status, doctor and a metric when it is stuck, or will never go', async () => {
    const ci = as('ci');
    const armed = [
      'healthy',
      'kept',
      'kept-replaced',
      'unleased',
      'stripped',
      'bare',
      'unbound',
      'finalized',
    ];
    await Promise.all([
      push('plain'),
      ...armed.map((name) => exits(0, `create namespace/${name} --ttl 1h ${ci}`)),
    ]);
    const held = { namespace: 'finalized', finalizers: ['example.com/slow'] };
    // As a `create` leaves it that is killed after making it.
    const pending = { name: 'halfway', labels: { [ARMED_LABEL]: 'pending' } };
    await Promise.all([
      admin().namespaces().save({ metadata: pending }),
      exits(0, `keep namespace/kept ${ci}`),
      exits(0, `keep namespace/kept-replaced ${ci}`).then(() =>
        asAdmin('replace -f -', stream(manifest('Namespace', 'kept-replaced'))),
      ),
      asAdmin('delete leases --all -n unleased'),
      asAdmin('replace -f -', stream(manifest('Namespace', 'stripped'))),
      asAdmin('delete leases --all -n bare'),
      asAdmin('replace -f -', stream(manifest('Namespace', 'bare'))),
      asAdmin('delete rolebindings --all -n unbound'),
      asAdmin('apply -f -', stream(manifest('ConfigMap', 'x', {}, held))),
    ]);
    await asAdmin('delete namespace plain finalized --wait=false');
    await exits(0, `renew namespace/unbound --ttl 1s --force ${ci}`);

    const api = 'v1.plain.example.com';
    const rows = [
      ['finalized', 'finalizer', 'example.com/slow', 'the finalizer example.com/slow'],
      ['finalized', 'api', api, `the APIService ${api}, which is unavailable`],
      ['halfway', 'half-armed', '', 'its arming has not been finished'],
      ['plain', 'api', api, `the APIService ${api}, which is unavailable`],
      ['plain', 'webhook', 'guard.example.com', 'the webhook guard.example.com'],
      ['stripped', 'no-mark', '', `lost its label ${ARMED_LABEL}`],
      ['unbound', 'no-rolebinding', '', 'no RoleBinding kubectl-lease-delete-namespace'],
      ['unleased', 'no-lease', '', 'no Lease of its own'],
    ];
    const series = async () =>
      (await (await fetch(`${own.server.metricsUrl}/metrics`)).text()).match(
        /(?<=^kubectl_lease_namespace_stuck)\{.*/gm,
      ) ?? [];
    const expected = rows.map(
      ([namespace, cause, name]) => `{namespace="${namespace}",cause="${cause}",name="${name}"} 1`,
    );
    await until(async () => {
      const found = await series();
      return expected.every((one) => found.includes(one));
    }, PATIENTLY).finally(async () => expect(await series()).to.have.members(expected));

    const names = [...new Set(rows.map(([name]) => name))];
    const [doctor, status, ...descriptions] = await Promise.all([
      exits(1, 'doctor --context admin -o json'),
      exits(0, 'reaper status -A --context admin -o json'),
      ...names.map((name) => lease(`describe namespace/${name} ${ci}`)),
    ]);
    const finding = JSON.parse(doctor.stdout).checks.find(
      ({ name }) => name === 'stuck namespaces',
    );
    const { items } = JSON.parse(status.stdout);
    for (const [name, cause, , words] of rows) {
      const { stdout, stderr } = descriptions[names.indexOf(name)];
      expect(stdout + stderr, name).to.contain(words);
      expect(finding.message).to.match(new RegExp(`namespace ${name} [^;]*${words}`));
      const row = items.find((one) => one.name === name);
      expect(row.why).to.contain(words);
      expect(row.holdups.map((one) => one.cause)).to.contain(cause);
    }
    // The server may not read RoleBindings, so this one has no series.
    expect(finding.message).to.match(/namespace bare [^;]*lost its label/);
    expect(finding.status).to.equal('fail');
    expect(finding.message).not.to.match(/healthy|kept/);
    expect(finding.fix)
      .to.contain(`"kubectl delete apiservice ${api}"`)
      .and.contain('--cascade=foreground');

    await asAdmin(
      'patch configmap x -n finalized --type merge -p {"metadata":{"finalizers":null}}',
    );

    // The remedies work as they are written.
    const remedies = finding.fix.match(/(?<=")kubectl (delete apiservice|lease create) [^"]*/g);
    expect(remedies).to.have.length(6);
    const kubeconfig = own.plane.writeKubeconfig();
    await Promise.all(remedies.map((line) => succeed(startScript(line, { kubeconfig }).exited)));
    await until(
      async () => (await series()).every((one) => /"(plain|finalized)"/.test(one)),
      PATIENTLY,
    );
  });
});
