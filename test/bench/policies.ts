// What the shipped admission policies add to another program's renewal of its Lease.

import { cpSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { loadAll } from 'js-yaml';
import type { ControlPlane } from '../../scripts/control-plane/control-plane.js';
import { untilFenced } from '../../scripts/control-plane/installation.js';
import { scratchDirectory } from '../../scripts/control-plane/lifeline.js';
import { resolveConnection } from '../../shared/kube/config/context.js';
import { Transport } from '../../shared/kube/http/transport.js';
import { PRODUCT } from '../../shared/product.js';
import { Client } from '../../shared/store/client.js';
import { isFenced } from '../../shared/store/fence.js';
import { microTime, projectPath, until } from '../support/index.js';

const ROUNDS = 10;
const WARM_UP = 100;
const RENEWALS = 400;
const HOME = 'operator';

/** The server's policy and the teams', with their bindings, as kustomize renders them. */
async function shippedPolicies(plane: ControlPlane) {
  const { path, remove } = scratchDirectory('policies');
  cpSync(projectPath('manifests'), join(path, 'manifests'), { recursive: true });
  const kustomization = { resources: ['manifests'], components: ['manifests/components/teams'] };
  writeFileSync(join(path, 'kustomization.yaml'), JSON.stringify(kustomization));
  const objects = loadAll(await plane.kubectl(['kustomize', path]));
  remove();
  const items = objects.filter(({ kind }) => kind.startsWith('ValidatingAdmissionPolicy'));
  return JSON.stringify({ apiVersion: 'v1', kind: 'List', items });
}

/** Milliseconds for each renewal. Rounds with and without alternate, so that drift affects both. */
export async function timeRenewals(plane: ControlPlane) {
  for (const line of [
    `create namespace ${HOME}`,
    `create serviceaccount ${HOME} -n ${HOME}`,
    `create rolebinding edit -n ${HOME} --clusterrole edit --serviceaccount ${HOME}:${HOME}`,
  ])
    await plane.kubectl(line.split(' '));
  const connect = async (name: string) => {
    const kubeconfig = await plane.serviceAccountKubeconfig(name, name);
    return new Client(new Transport(resolveConnection({ kubeconfig }, {})));
  };
  const operator = await connect(HOME);
  const server = await connect(PRODUCT);
  const leases = operator.leases(HOME);
  const spec = { holderIdentity: 'replica-1', leaseDurationSeconds: 15 };
  let lease = await until(() => leases.save({ metadata: { name: 'election' }, spec }));
  const renewInto = async (samples: number[]) => {
    for (let i = -WARM_UP; i < RENEWALS; i++) {
      const startMs = performance.now();
      lease = await leases.save({ ...lease, spec: { ...spec, renewTime: microTime() } });
      if (i >= 0) samples.push(performance.now() - startMs);
    }
  };

  const policies = await shippedPolicies(plane);
  const withMs: number[] = [];
  const withoutMs: number[] = [];
  for (let round = 0; round < ROUNDS; round++) {
    await plane.kubectl(['apply', '-f', '-'], policies);
    await untilFenced(plane);
    await renewInto(withMs);
    await plane.kubectl(['delete', '-f', '-'], policies);
    await until(async () => !(await isFenced(server, PRODUCT)));
    await renewInto(withoutMs);
  }
  for (const { transport } of [operator, server]) transport.close();
  return { withMs, withoutMs };
}
