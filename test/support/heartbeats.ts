import { HeartbeatLoop } from '../../shared/heartbeat/loop.js';
import { openSubject } from '../../shared/subjects/index.js';

/** The first write of a member's heartbeat, or with `forPod` of a pod's. It arms nothing. */
export async function createOrRenew(
  client,
  { forPod = false, name, clientId = undefined, ...request },
) {
  const named = forPod ? { kind: 'pod', name, reap: false } : { kind: 'member', name };
  const subject = await openSubject(
    client,
    named as never,
    { ...request, continuous: Boolean(clientId) } as never,
  );
  return { ...(await subject.begin({})), subject, pod: forPod };
}

/** A heartbeat's loop by itself, in this process, for as long as `work` runs. */
export function withHeartbeat(client, _spec, first, options, work) {
  const loop = new HeartbeatLoop(client, first.subject, first, options);
  if (first.pod) first.subject.watch(loop);
  return loop.keepAlive.during(work, options.signal);
}
