import { Client } from '../../shared/store/client.js';
import { campaign } from '../../webhook/controllers/leadership.js';
import { Metrics } from '../../webhook/metrics.js';
import { Namespaces } from '../../webhook/cache/namespaces.js';
import { parseOptions } from '../../webhook/options.js';
import { SERVER_USER } from './install.js';
import { ALL, type World } from './world.js';

export const MISSING_LEASE_GRACE_MS = 60_000;
/** Longer than any outage. */
export const BRAKE_HOLD_MS = 60_000;

/** Keeps replicas of the server running, as a Deployment does. They serve no webhook. */
export function deploy(world: World, replicas: number, limitsBrake = true) {
  const options = parseOptions([
    `--missing-lease-grace=${MISSING_LEASE_GRACE_MS}ms`,
    ...(limitsBrake ? [`--mass-expiry-hold=${BRAKE_HOLD_MS}ms`] : []),
  ]);
  const hasRoles = Boolean(world.server.get('clusterroles', 'server', ''));
  const start = () => {
    const process = world.spawn('server', ALL, undefined, async () => {
      const say = (...args) => {
        if (!world.trace) return;
        const { pod, lease } = args[0];
        world.note(pod ?? lease ?? ALL, `${process.name} logs: ${args.at(-1)}`);
      };
      const log = { debug() {}, info: say, warn: say, error: say };
      const client = new Client(process.link as never);
      const runtime = { client, log, metrics: new Metrics(), options } as never;
      const namespaces = new Namespaces(runtime);
      const { signal } = process.terminated;
      void namespaces.informer.run(signal);
      await campaign(runtime, namespaces, process.name, signal);
      restart();
    });
    process.crashed.signal.addEventListener('abort', restart);
    if (hasRoles) process.link.user = SERVER_USER;
    world.checkers.history.follow(process);
  };
  const restart = () => void world.clock.after(world.spread(100, 10_000), start);
  for (let replica = 0; replica < replicas; replica++) start();
}
