// Runs in which pods and other objects live by their heartbeats.

import { REAP } from '../objects.js';
import { BRAKE_HOLD_MS, deploy, MISSING_LEASE_GRACE_MS } from '../server.js';
import { Dependent, PodTenant, UnlistedTenant, type Tenant } from './tenants.js';
import { ALL, type World } from '../world.js';

const FAULTY_MS = 150_000;
const NAMESPACES = ['ns', 'other'];
const PAUSE_MS = 20_000;
/** A freeze or a silent watch, an election, the longest back-off, and each reason to wait in turn. */
const RECOVERY_MS =
  35_000 + 20_000 + 30_000 + PAUSE_MS + BRAKE_HOLD_MS + 2 * MISSING_LEASE_GRACE_MS;

function setUp(world: World, homes: string[], ttls: number[], isPlain: boolean) {
  world.kubectl('POST', '/api/v1/namespaces', { metadata: { name: 'other' } });
  deploy(world, world.pick([1, 1, 2]));
  const share = world.pick([0, 0.3, 0.7]);
  const Pod = isPlain && world.chance(0.4) ? UnlistedTenant : PodTenant;
  return homes.map((home, index): Tenant => {
    const [Kind, kind] = world.chance(share) ? [Dependent, 'env'] : [Pod, 'pod'];
    return new Kind(world, `${kind}-${index}`, home, world.pick(ttls), isPlain);
  });
}

function pauseOrResume(world: World) {
  const verb = world.pick(['pause --for 5s', `pause --for ${PAUSE_MS}ms`, 'resume']);
  const words = `reaper ${verb}${world.chance(0.3) ? ' -A' : ''}`;
  const onExit = (exitCode: number) => exitCode === 0 && verb !== 'resume' && world.count('pauses');
  world.type(ALL, words, { namespace: world.pick(NAMESPACES), onExit });
}

async function runToTheEnd(world: World, tenants: Tenant[]) {
  world.faults.start();
  await world.advance(FAULTY_MS);
  world.faults.stop();
  // A command that was under way may yet end, or arm a deletion.
  await world.advance(world.chance(0.1) ? 60_000 : 0);
  let doomed = tenants;
  for (const endMs = world.nowMs + RECOVERY_MS; !world.violation; await world.advance(2000)) {
    const [first] = (doomed = doomed.filter(({ isDoomed }) => isDoomed));
    if (!first) return;
    if (world.nowMs > endMs) world.fail('what is dead is reaped', first.name, 'it is still there');
  }
}

/** Clients come and go, while people replace, keep and relabel their objects, and pause the reaper. */
export function churn(world: World) {
  const homes = Array.from({ length: world.pick([3, 4, 8]) }, () => world.pick(NAMESPACES));
  const tenants = setUp(world, homes, [3, 6, 6, 15], false);
  const anyone = () => world.pick(tenants);
  world.repeat(4000 / tenants.length, () => {
    const tenant = anyone();
    const { clients } = tenant;
    const isSpared = clients.length === 0 && !tenant.isDoomed;
    if (!tenant.object || (isSpared && world.chance(0.3))) tenant.replace();
    else if (clients.length === 0) return world.chance(0.2) && tenant.beat();
    else if (world.chance(0.15)) for (const client of clients) client.terminate();
  });
  const relabelNamespace = () => {
    const labels = { [REAP]: world.pick([null, 'true', 'true', 'evict', 'false', 'never']) };
    world.kubectl('PATCH', `/api/v1/namespaces/${world.pick(NAMESPACES)}`, {
      metadata: { labels },
    });
  };
  relabelNamespace();
  const meddlers = [
    () => anyone().replace(),
    () => anyone().keep(),
    () => anyone().relabel(),
    () => anyone().deleteLease(),
    relabelNamespace,
  ];
  for (const meddle of meddlers)
    if (world.chance(0.6)) world.repeat(world.spread(2000, 20_000), meddle);
  if (world.chance(0.4)) world.repeat(25_000, () => pauseOrResume(world));
  return runToTheEnd(world, tenants);
}

/** Enough steady clients for the brake to see, whose route fails in one namespace or in all. */
export function failingRoute(world: World) {
  const [here, elsewhere] = world.pick([
    [5, 0],
    [6, 2],
    [3, 3],
    [6, 6],
  ]);
  const homes = [...Array(here).fill('ns'), ...Array(elsewhere).fill('other')];
  const tenants = setUp(world, homes, world.pick([[6], [15], [6, 24]]), true);
  world.faults.sparesClients = true;
  world.repeat(2000, () => {
    for (const tenant of tenants) if (!tenant.object) tenant.replace();
  });
  world.repeat(40_000, () => {
    const home = world.pick(['ns', undefined]);
    const cuts = ({ isServer, namespace }) => !isServer && namespace === (home ?? namespace);
    world.faults.cut(
      `the clients in ${home ?? 'all namespaces'}`,
      cuts,
      world.between(8000, 40_000),
    );
  });
  if (world.chance(0.5)) world.repeat(30_000, () => world.pick(tenants).clients[0]?.crash());
  if (world.chance(0.2)) world.repeat(50_000, () => pauseOrResume(world));
  return runToTheEnd(world, tenants);
}

/** Every client is cut off for longer than the brake's default of 15 minutes. */
export async function blackout(world: World) {
  deploy(world, 1, false);
  world.faults.sparesClients = true;
  const tenants = [0, 1, 2, 3, 4, 5].map((n) => new PodTenant(world, `pod-${n}`, 'ns', 60, true));
  for (const tenant of tenants) tenant.replace();
  await world.advance(90_000);
  const forMs = world.between(1_000_000, 1_100_000);
  world.faults.cut('the clients', ({ isServer }) => !isServer, forMs);
  await world.advance(forMs);
}
