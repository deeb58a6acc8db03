import { HeartbeatLoop } from '../../shared/heartbeat/loop.js';

/** A heartbeat's loop by itself, in this process, for as long as `work` runs. */
export function withHeartbeat(client, spec, first, options, work) {
  const loop = new HeartbeatLoop(client, spec, first, options);
  if (first.pod) loop.watchObject(client.pods(spec.namespace), first.pod, `pod ${spec.name}`);
  return loop.keepAlive.during(work, options.signal);
}
