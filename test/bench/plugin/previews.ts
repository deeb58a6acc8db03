// Many armed Namespaces, as the manual's CI account sees them.

import type { ControlPlane } from '../../../scripts/control-plane/control-plane.js';
import { HeartbeatSession } from '../../../shared/heartbeat/session.js';
import { inParallel } from '../../../shared/kube/parallel.js';
import { openSubject } from '../../../shared/subjects/index.js';
import { recipe, startScript, succeed, tempDirectory, writeFiles } from '../../support/index.js';

/** Returns the token of the CI account. */
export async function armPreviews(plane: ControlPlane, count: number) {
  const cwd = writeFiles(tempDirectory(), { 'ci-role.yaml': recipe('ci-role') });
  await succeed(startScript(recipe('ci-account'), { cwd, kubeconfig: plane.kubeconfig }).exited);
  const { client } = plane;
  const names = Array.from({ length: count }, (_, index) => `pr-${index}`);
  await inParallel(client.clock, names, async (name) => {
    const request = { namespace: name, ttlSeconds: 86_400 };
    const subject = await openSubject(client, { kind: 'namespace', name }, request);
    await (await HeartbeatSession.start(client, subject)).end();
  });
  return plane.serviceAccountToken('ci', 'ci');
}
