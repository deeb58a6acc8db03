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
} from '../support/index.js';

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

describe('a Namespace that has adopted an APIService and a fail-closed webhook', function () {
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
});
