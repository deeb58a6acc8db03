// Many armed Namespaces, as the manual's CI account sees them.

import type { ControlPlane } from '../../../scripts/control-plane/control-plane.js';
import { planHeartbeat } from '../../../shared/heartbeat/plan.js';
import { HeartbeatSession } from '../../../shared/heartbeat/session.js';
import { inParallel } from '../../../shared/kube/parallel.js';
import { recipe, startScript, succeed, tempDirectory, writeFiles } from '../../support/index.js';

/** Returns the token of the CI account. */
export async function armPreviews(plane: ControlPlane, count: number) {
  const cwd = writeFiles(tempDirectory(), { 'ci-role.yaml': recipe('ci-role') });
  await succeed(startScript(recipe('ci-account'), { cwd, kubeconfig: plane.kubeconfig }).exited);
  const { client } = plane;
  const names = Array.from({ length: count }, (_, index) => `pr-${index}`);
  await inParallel(client.clock, names, async (name) => {
    const subject = { kind: 'namespace', name } as const;
    const plan = await planHeartbeat(client, { subject, namespace: name, ttlSeconds: 86_400 });
    await (await HeartbeatSession.start(client, plan, {})).end();
  });
  return plane.serviceAccountToken('ci', 'ci');
}
