// Heartbeating pods in a namespace of their own, and the ways in which their clients get cut off.

import { setMaxListeners } from 'node:events';
import { createOrRenew } from '../../support/heartbeats.js';
import { withHeartbeat } from '../../support/heartbeats.js';
import { resolveConnection } from '../../../shared/kube/config/context.js';
import { Transport } from '../../../shared/kube/http/transport.js';
import { Client } from '../../../shared/store/client.js';
import {
  afterTest,
  cluster,
  createSandbox,
  FaultProxy,
  sleep,
  until,
  type Answer,
} from '../../support/index.js';
import { REAP } from './scene.js';

export const PATIENCE = { timeoutMs: 90_000, intervalMs: 500 };

/** Its clients are alice's, who has `edit` there. */
export class Fleet {
  readonly clients = new Map<string, { stop: AbortController; renewedMs: number }>();
  #made = 0;
  #isProxied = false;

  private constructor(
    readonly namespace: string,
    readonly kubeconfig: string,
    readonly proxy: FaultProxy,
  ) {}

  static async create() {
    setMaxListeners(0);
    const { namespace, kubeconfig } = await createSandbox({ user: 'alice' });
    const fleet = new Fleet(namespace, kubeconfig, await FaultProxy.start(cluster()));
    afterTest(() => {
      fleet.kill(Infinity);
      fleet.proxy.close();
    });
    return fleet;
  }

  async add(count: number, ttlSeconds: number) {
    const { namespace } = this;
    const connect = (kubeconfig: string) => new Transport(resolveConnection({ kubeconfig }, {}));
    const [direct, proxied] = [this.kubeconfig, this.proxy.writeKubeconfig({ user: 'alice' })].map(
      connect,
    );
    const send = direct.send.bind(direct);
    direct.send = (request) => (this.#isProxied ? proxied.send(request) : send(request));
    const client = new Client(direct);
    const start = async (name: string) => {
      const containers = [{ name: 'main', image: 'busybox' }];
      await cluster()
        .client.wholePods(namespace)
        .save({ metadata: { name, labels: REAP }, spec: { containers } });
      const spec = { namespace, name, forPod: true, clientId: 'test', ttlSeconds };
      // With no pod to watch, the clients need only a few connections between them.
      const first = { ...(await createOrRenew(client, spec)), pod: undefined };
      const state = { stop: new AbortController(), renewedMs: performance.now() };
      this.clients.set(name, state);
      const options = {
        signal: state.stop.signal,
        onRenewed: () => (state.renewedMs = performance.now()),
      };
      // A client whose pod was reaped ends here, and `podNames` shows it.
      withHeartbeat(client, spec, first, options, (signal) => sleep(Infinity, signal)).catch(
        () => undefined,
      );
    };
    for (let left = count; left > 0; left -= 5) {
      await Promise.all(
        Array.from({ length: Math.min(left, 5) }, () => start(`pod-${this.#made++}`)),
      );
    }
    return this;
  }

  /**
   * `only` names the pods whose renewals are hit. Only meanwhile do the clients go through the proxy,
   * whose HTTP/1.1 costs too much CPU for a fleet.
   */
  answerAll(status: number, answer: Answer, only?: ReadonlySet<string>) {
    const isHit = ({ path }) => !only || only.has(/leases\/([\w-]+)/.exec(path)?.[1] ?? '');
    const rule = this.proxy.answer(isHit, status, answer);
    this.#isProxied = true;
    return () => {
      this.#isProxied = false;
      rule.release();
    };
  }

  /** The oldest clients die. */
  kill(count: number) {
    for (const [name, { stop }] of [...this.clients].slice(0, count)) {
      stop.abort();
      this.clients.delete(name);
    }
  }

  async podNames() {
    const { items } = await cluster().client.pods(this.namespace).list({});
    return items.map(({ metadata }) => metadata.name);
  }

  /** Waits for the pods of the dead to go, and for each of the others to renew. Returns those. */
  async survivors() {
    const sinceMs = performance.now();
    const hasRenewed = (name: string) => this.clients.get(name)?.renewedMs > sinceMs;
    await until(async () => (await this.podNames()).every(hasRenewed), PATIENCE);
    return this.podNames();
  }
}

function refusingPolicy(namespace: string) {
  const common = { apiVersion: 'admissionregistration.k8s.io/v1', metadata: { name: namespace } };
  const rule = {
    apiGroups: ['*'],
    apiVersions: ['*'],
    resources: ['leases'],
    operations: ['UPDATE'],
  };
  const namespaceSelector = { matchLabels: { 'kubernetes.io/metadata.name': namespace } };
  const matchConstraints = { namespaceSelector, resourceRules: [rule] };
  const items = [
    {
      ...common,
      kind: 'ValidatingAdmissionPolicy',
      spec: { matchConstraints, validations: [{ expression: 'false' }] },
    },
    {
      ...common,
      kind: 'ValidatingAdmissionPolicyBinding',
      spec: { policyName: namespace, validationActions: ['Deny'] },
    },
  ];
  return JSON.stringify({ apiVersion: 'v1', kind: 'List', items });
}

/** Each begins a fault that the reaper's own route does not share, and returns what ends it. */
export const FAULTS: Record<string, (fleet: Fleet) => Promise<() => unknown>> = {
  'a balancer is down': async (fleet) => fleet.answerAll(503, { body: 'no healthy upstream' }),
  async 'a RoleBinding is removed'({ namespace }) {
    const path = `/apis/rbac.authorization.k8s.io/v1/namespaces/${namespace}/rolebindings`;
    const { client } = cluster();
    const binding = await client.json<object>({ method: 'GET', path: `${path}/editors` });
    await client.send({ method: 'DELETE', path: `${path}/editors` });
    return () =>
      client.send({ method: 'POST', path, body: { ...binding, metadata: { name: 'editors' } } });
  },
  async 'a policy refuses updates'({ namespace }) {
    await cluster().kubectl(['create', '-f', '-'], refusingPolicy(namespace));
    return () => cluster().kubectl(['delete', '-f', '-'], refusingPolicy(namespace));
  },
  'clients are throttled': async (fleet) =>
    fleet.answerAll(429, { headers: { 'retry-after': '1' } }),
};
