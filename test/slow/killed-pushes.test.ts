// The recipe for previews, word for word, cancelled and killed at each step. Its chart has an
// APIService that never answers, which can hold up every Namespace, so the plane is its own.

import { delimiter, dirname } from 'node:path';
import { expect } from 'chai';
import { HELM_VERSIONS } from '../../scripts/control-plane/releases.js';
import { findHelm } from '../../scripts/control-plane/tools.js';
import {
  admin,
  environment,
  killTree,
  recipe,
  startCommand,
  startProxy,
  succeed,
  tempDirectory,
  until,
  useNamespace,
  useOwnPlane,
  writeFiles,
} from '../support/index.js';

const PATIENTLY = { timeoutMs: 240_000, intervalMs: 500 };
const NAME = '{{ .Release.Name }}';
const RBAC = 'rbac.authorization.k8s.io/v1';
const SERVICE = { namespace: NAME, name: 'web' };

const object = (apiVersion: string, kind: string, name: string, rest = {}, annotations = {}) => ({
  apiVersion,
  kind,
  metadata: { name, annotations, labels: { preview: NAME } },
  ...rest,
});

const CHART = [
  object('v1', 'Namespace', NAME),
  object(RBAC, 'ClusterRole', `${NAME}-pre`, {}, { 'helm.sh/hook': 'pre-install,pre-upgrade' }),
  object(RBAC, 'ClusterRole', `${NAME}-post`, {}, { 'helm.sh/hook': 'post-install,post-upgrade' }),
  object(RBAC, 'ClusterRole', `${NAME}-plain`),
  object(RBAC, 'ClusterRole', `${NAME}-kept`, {}, { 'helm.sh/resource-policy': 'keep' }),
  // It never runs, so what has its name is somebody else's.
  object(RBAC, 'ClusterRole', 'there-before', {}, { 'helm.sh/hook': 'pre-delete' }),
  object('v1', 'Service', 'web', { spec: { clusterIP: 'None', ports: [{ port: 443 }] } }),
  object('v1', 'ConfigMap', 'guarded'),
  object('apiregistration.k8s.io/v1', 'APIService', `v1.${NAME}.example.com`, {
    spec: {
      group: `${NAME}.example.com`,
      version: 'v1',
      groupPriorityMinimum: 100,
      versionPriority: 100,
      service: SERVICE,
    },
  }),
  object('admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration', NAME, {
    webhooks: [
      {
        name: 'guard.example.com',
        failurePolicy: 'Fail',
        sideEffects: 'None',
        admissionReviewVersions: ['v1'],
        clientConfig: { service: SERVICE },
        rules: [
          {
            operations: ['DELETE'],
            apiGroups: [''],
            apiVersions: ['v1'],
            resources: ['configmaps'],
          },
        ],
      },
    ],
  }),
];

/** Each matches a write. The push is stopped after that is stored, and before it hears so. */
const STEPS = {
  namespace: /^POST \/api\/v1\/namespaces /,
  lock: /^POST \S+\/leases .*"name":"helm"/,
  record: /^POST \S+\/secrets /,
  'pre-hook': /clusterroles.*-pre"/s,
  apiservice: /\/apiservices/,
  webhook: /\/validatingwebhookconfigurations/,
  'post-hook': /clusterroles.*-post"/s,
};

/** What follows the stopped push. One that is pushed again is closed after that. */
type Sequel = 'push' | 'close' | 'expiry';

/** Each step has both signals, both shells and both versions of Helm. */
const CASES: [keyof typeof STEPS, 'SIGTERM' | 'SIGKILL', string, number, Sequel][] = [
  ['namespace', 'SIGTERM', 'dash', 0, 'close'],
  ['namespace', 'SIGKILL', 'bash', 1, 'push'],
  ['lock', 'SIGTERM', 'bash', 0, 'expiry'],
  ['lock', 'SIGKILL', 'dash', 1, 'close'],
  ['record', 'SIGTERM', 'dash', 1, 'close'],
  ['record', 'SIGKILL', 'bash', 0, 'expiry'],
  ['pre-hook', 'SIGTERM', 'bash', 1, 'expiry'],
  ['pre-hook', 'SIGKILL', 'dash', 0, 'push'],
  ['apiservice', 'SIGTERM', 'dash', 0, 'push'],
  ['apiservice', 'SIGKILL', 'bash', 1, 'expiry'],
  ['webhook', 'SIGTERM', 'dash', 1, 'close'],
  ['webhook', 'SIGKILL', 'bash', 0, 'close'],
  ['post-hook', 'SIGTERM', 'bash', 0, 'close'],
  ['post-hook', 'SIGKILL', 'dash', 1, 'push'],
];

describe('a push of a preview that is cancelled or killed', function () {
  this.timeout(600_000);
  const own = useOwnPlane({ install: true });
  useNamespace();

  const asAdmin = (line: string) => own.plane.kubectl(line.split(' '));

  /** The docs' role for charts with cluster-scoped objects, and this chart's other kinds. */
  async function giveAliceRights() {
    await own.plane.kubectl(['apply', '-f', '-'], recipe('cluster-chart-role'));
    await asAdmin(
      'create clusterrole more-kinds --verb get,list,watch,create,update,patch,delete --resource apiservices,validatingwebhookconfigurations',
    );
    for (const role of ['admin', 'more-kinds', 'cluster-charts'])
      await asAdmin(`create clusterrolebinding alice-${role} --clusterrole ${role} --user alice`);
    await until(() => own.plane.allows('alice', { verb: 'create', resource: 'namespaces' }));
  }

  it('leaves nothing after the next push, the close or expiry, and holds up no other Namespace', async () => {
    await giveAliceRights();
    await asAdmin('create clusterrole there-before --verb get --resource pods');
    await asAdmin('create namespace bystander');
    await asAdmin('create configmap x --namespace bystander');
    const helms = await Promise.all(HELM_VERSIONS.map((version) => findHelm({ version })));
    const cwd = writeFiles(tempDirectory(), {
      'chart/Chart.yaml': { apiVersion: 'v2', name: 'shop', version: '1.0.0' },
      ...Object.fromEntries(CHART.map((each, index) => [`chart/templates/${index}.yaml`, each])),
    });
    const direct = own.plane.writeKubeconfig({ user: 'alice' });

    const previews = CASES.map(([step, signal, shell, helm, sequel]) => {
      const name = `pr-${step}-${signal.toLowerCase()}`;
      const PATH = [dirname(helms[helm].helm), environment().PATH].join(delimiter);
      const env = { PATH, PREVIEW: name, PR_URL: 'https://git.example/1' };
      const start = (script: string, kubeconfig = direct) =>
        startCommand(shell, ['-c', script], { cwd, env, kubeconfig });
      return { name, step, signal, sequel, start };
    });

    async function interrupt({ name, step, signal, start }: (typeof previews)[number]) {
      const proxy = await startProxy();
      const rule = proxy.holdReply(
        ({ write, method, path, query, body }) =>
          write && !query.has('dryRun') && STEPS[step].test(`${method} ${path} ${body}`),
      );
      const push = start(recipe('preview-push'), proxy.kubeconfig);
      await until(() => rule.caught[0]?.status || !push.running, PATIENTLY);
      expect(push.running, `${name}: ${push.stdout}${push.stderr}`).to.equal(true);
      expect(rule.caught[0].status, name).to.equal(201);
      if (signal === 'SIGKILL') killTree(push.pid);
      else push.kill(signal);
      rule.release();
      await push.exited;
    }

    async function pushAgain({ name, start }: (typeof previews)[number]) {
      expect(await succeed(start(recipe('preview-push')).exited)).to.contain('STATUS: deployed');
      const { uid } = (await admin().namespaces().get(name)).metadata;
      const owners = await asAdmin(
        `get clusterroles,apiservices,validatingwebhookconfigurations -l preview=${name} -o jsonpath={..ownerReferences[*].uid}`,
      );
      expect(owners.split(' '), name).to.eql(Array(5).fill(uid));
    }

    // Many more at once would starve their locks on a small machine.
    const inTurn = async (all: typeof previews, work: typeof interrupt) => {
      const queue = all.values();
      const worker = async () => {
        for (const preview of queue) await work(preview);
      };
      await Promise.all([worker(), worker(), worker()]);
    };
    await inTurn(previews, interrupt);
    await inTurn(
      previews.filter(({ sequel }) => sequel === 'push'),
      pushAgain,
    );
    const kept = (await asAdmin('get clusterroles -o name')).match(/pr-.*-kept/g);
    expect(kept).to.have.length.of.at.least(7);

    const expire = 'kubectl lease renew "namespace/$PREVIEW" --ttl 2s --force';
    await inTurn(previews, async ({ sequel, start }) => {
      await succeed(start(sequel === 'expiry' ? expire : recipe('preview-close')).exited);
    });
    await asAdmin('delete namespace bystander --wait=false');

    const left = async () =>
      (
        await asAdmin(
          'get namespaces,clusterroles,apiservices,validatingwebhookconfigurations -o name',
        )
      ).match(/pr-.*|bystander|there-before/g);
    const staying = [...kept, 'there-before'];
    await until(async () => (await left()).length <= staying.length, {
      ...PATIENTLY,
      intervalMs: 2000,
    }).catch(() => undefined);
    expect(await left()).to.eql(staying);
  });
});
