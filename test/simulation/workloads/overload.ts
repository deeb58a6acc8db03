// Runs in which the API server, or the clients' machine, cannot keep up for a while.

import { Front } from '../../virtual/front.js';
import { seconds } from '../faults.js';
import { deploy } from '../server.js';
import { ALL, type World } from '../world.js';
import { PodTenant } from './tenants.js';

/** Live pods, whose clients share a front. The server has a lane of its own, and so goes on reaping. */
async function startFleet(world: World, count: number, ttlSeconds: number) {
  world.faults.keepWell();
  deploy(world, 1);
  const front = (world.front = new Front(world.clock));
  const startsMs = world.pick([1000, (ttlSeconds * 1000) / 3]);
  const tenants = Array.from({ length: count }, (_, index) => {
    const tenant = new PodTenant(world, `pod-${index}`, 'ns', ttlSeconds, true);
    world.clock.after(world.between(0, startsMs), () => tenant.replace());
    return tenant;
  });
  await world.advance(ttlSeconds * world.between(1500, 2000));
  return { front, tenants };
}

function expectAlive(world: World, tenants: PodTenant[]) {
  const lost = tenants.find(({ object }) => !object);
  if (lost) world.fail('an overload costs no pod', lost.name, `${lost.name} was reaped`);
}

/** The front has three times the capacity that the heartbeats need, or more, and stalls once. */
export async function stalledFront(world: World) {
  const ttlSeconds = world.pick([30, 60]);
  const ttlMs = ttlSeconds * 1000;
  const { front, tenants } = await startFleet(world, world.pick([10, 30]), ttlSeconds);
  front.perSecond = (world.pick([3, 3, 5]) * 3 * tenants.length) / ttlSeconds;
  const stallMs = world.pick([24_000, world.between(2000, 24_000)]);
  world.note(ALL, `the front stalls for ${seconds(stallMs)}`);
  world.count('stall', 'faults');
  front.stall(stallMs);
  world.checkers.load.expectToDrain(front, stallMs, ttlMs);
  await world.advance(stallMs + 2 * ttlMs + 1);
  expectAlive(world, tenants);
}

/** The clients are stopped together for a quarter of the ttl at a time, and run briefly between. */
export async function starvedClients(world: World) {
  const ttlSeconds = world.pick([12, 60]);
  const { tenants } = await startFleet(world, world.pick([10, 20]), ttlSeconds);
  const runMs = world.spread(10, 300);
  for (let stops = 0; stops < 16; stops++) {
    world.count('starvation', 'faults');
    for (const process of world.processes)
      if (!process.isServer) process.frozenUntilMs = world.nowMs + ttlSeconds * 250;
    await world.advance(ttlSeconds * 250 + runMs);
  }
  expectAlive(world, tenants);
}
