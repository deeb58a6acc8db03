// Clients that renew a pod's Lease steadily, and never list themselves on it.

import type { World } from '../world.js';

/** `while sleep; do kubectl lease renew pod/NAME; done` */
export function renewLoop(world: World, name: string, namespace: string, ttlSeconds: number) {
  const shell = world.spawn('renewer', name, namespace, async () => {
    world.type(name, `create pod/${name} --ttl ${ttlSeconds}s`, { namespace });
    while (!shell.terminated.signal.aborted) {
      await shell.sleep((ttlSeconds * 1000) / 3);
      world.type(name, `renew pod/${name}`, { namespace });
    }
  });
  return shell;
}

/** Another program, whose Lease has the stamp that the webhook would give it. */
export function otherProgram(world: World, name: string, namespace: string, ttlSeconds: number) {
  const path = `/apis/coordination.k8s.io/v1/namespaces/${namespace}/leases`;
  const { uid } = world.server.get('pods', name, namespace).metadata;
  const labels = { 'kubectl-lease.io/pod-backed': 'true' };
  const metadata = {
    name,
    labels,
    ownerReferences: [{ apiVersion: 'v1', kind: 'Pod', name, uid }],
  };
  const program = world.spawn('renewer', name, namespace, async () => {
    const query = { fieldManager: 'agent' };
    for (let exists = false; !program.terminated.signal.aborted;) {
      const renewTime = new Date(program.wallMs()).toISOString().replace('Z', '000Z');
      const spec = { holderIdentity: name, leaseDurationSeconds: ttlSeconds, renewTime };
      const request = exists
        ? { method: 'PATCH', path: `${path}/${name}`, query, body: { spec } }
        : { method: 'POST', path, query, body: { metadata, spec } };
      void program.link.send(request).then(
        () => (exists = true),
        ({ status }) => (status === 404 ? program.terminate() : (exists ||= status === 409)),
      );
      await program.sleep((ttlSeconds * 1000) / 3);
    }
  });
  return program;
}
