// Many armed Namespaces, as a CI account with a cluster-wide role sees them.

import type { ControlPlane } from '../../../scripts/control-plane/control-plane.js';
import { HeartbeatSession } from '../../../shared/heartbeat/session.js';
import { inParallel } from '../../../shared/kube/parallel.js';
import { openSubject } from '../../../shared/subjects/index.js';
import { makeOldCiAccount } from '../../support/old-ci-role.js';

/** Returns the token of the CI account. */
export async function armPreviews(plane: ControlPlane, count: number) {
  await makeOldCiAccount(plane);
  const { client } = plane;
  const names = Array.from({ length: count }, (_, index) => `pr-${index}`);
  await inParallel(client.clock, names, async (name) => {
    const request = { namespace: name, ttlSeconds: 86_400 };
    const subject = await openSubject(client, { kind: 'namespace', name }, request);
    await (await HeartbeatSession.start(client, subject)).end();
  });
  return plane.serviceAccountToken('ci', 'ci');
}
