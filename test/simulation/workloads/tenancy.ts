// Runs in which the cluster is well, and several tenants use the reaper as people do: heartbeats of
// seconds, timers of hours, tests that pass and exit, and fleets that renew without the plugin.

import { addTenant, install } from '../install.js';
import { REAP } from '../objects.js';
import type { Process } from '../process.js';
import { BRAKE_HOLD_MS, deploy } from '../server.js';
import { ALL, World } from '../world.js';
import { Author } from './author.js';
import { otherProgram, renewLoop } from './renewing.js';

const ELECTION_MS = 3000;
const BUSY_MS = 60_000;

/** One namespace, and its user, who has only `edit` there. */
class Team {
  readonly clients: Process[] = [];
  /** Each as its Lease is named on the command line. */
  readonly targets: string[] = [];

  constructor(
    private readonly world: World,
    readonly name: string,
  ) {
    addTenant(world, name);
  }

  type(subject: string, words: string, launch = {}) {
    return this.world.type(subject, words, { namespace: this.name, user: this.name, ...launch });
  }

  #make(plural: 'pods' | 'secrets', labels = {}) {
    const name = `${this.name}${this.targets.length}x`;
    const path = `/api/v1/namespaces/${this.name}/${plural}`;
    this.world.kubectl('POST', path, { metadata: { name, labels } });
    this.targets.push(plural === 'pods' ? `pod/${name}` : name);
    return name;
  }

  /** With `forMs`, its command then ends and it exits. */
  heartbeat(ttlSeconds: number, forMs?: number) {
    const isPod = this.world.chance(0.5);
    const name = this.#make(isPod ? 'pods' : 'secrets');
    const words = `heartbeat ${this.targets.at(-1)} --ttl ${ttlSeconds}s${forMs ? ' -- work' : ''}`;
    const client = this.type(name, words, { work: { durationMs: forMs, cleanUpMs: 1 } });
    if (!isPod) client.onRenewing = () => this.type(name, `adopt ${name} secret/${name}`);
    if (!forMs) this.clients.push(client);
  }

  /** A single write follows the first, as when a preview adopts its objects or is extended. */
  timer(ttl: string) {
    const { world } = this;
    const isPod = world.chance(0.3);
    const name = this.#make(isPod ? 'pods' : 'secrets');
    const target = this.targets.at(-1);
    const next = isPod
      ? `${world.pick(['renew', 'create'])} ${target}`
      : `adopt ${name} secret/${name}`;
    const onExit = () => world.clock.after(world.spread(500, 2500), () => this.type(name, next));
    this.type(name, `create ${target} --ttl ${ttl}`, { onExit });
  }

  unlisted(ttlSeconds: number, start: typeof renewLoop) {
    const name = this.#make('pods', { [REAP]: 'true' });
    this.clients.push(start(this.world, name, this.name, ttlSeconds));
  }

  /** A preview's Namespace, which only an admin may make. */
  preview(ttlSeconds: number) {
    const name = `${this.name}${this.clients.length}-preview`;
    const words = `heartbeat namespace/${name} --ttl ${ttlSeconds}s`;
    this.clients.push(this.type(name, words, { user: undefined }));
  }

  killSome(count: number) {
    const alive = this.clients.filter(({ isAlive }) => isAlive);
    for (const client of alive.slice(0, count)) this.world.faults.kill(client);
  }
}

async function openCluster(world: World) {
  world.faults.keepWell();
  install(world, { isPublic: world.chance(0.7) });
  deploy(world, 1);
  await world.advance(ELECTION_MS);
  return ['a', 'b', 'c'].map((name) => new Team(world, name));
}

function ask(world: World, team: Team) {
  const target = world.pick(team.targets);
  const isAdmin = world.chance(0.3);
  const words =
    target && world.chance(0.5)
      ? `describe ${target} -o json`
      : `reaper status -o json${isAdmin && world.chance(0.5) ? ' -A' : ''}`;
  team.type(ALL, words, isAdmin ? { user: undefined } : {});
}

export async function everydayUse(world: World) {
  const teams = await openCluster(world);
  world.checkers.onTime.start();
  world.checkers.truthful.start();
  const ttl = () => world.pick([6, 15, 15, 30]);
  const times = (count: number, action: () => void) => Array.from({ length: count }, action);
  const batches = world.some<(team: Team, count: number) => void>(
    [
      (team, count) => times(count, team.timer.bind(team, world.pick(['20s', '80s', '1h', '6h']))),
      (team, count) => times(count, team.heartbeat.bind(team, ttl(), world.spread(500, 15_000))),
      (team, count) => times(count, team.heartbeat.bind(team, ttl(), undefined)),
      (team, count) =>
        times(count, team.unlisted.bind(team, 15, world.pick([renewLoop, otherProgram]))),
    ],
    0.4,
  );
  const soon = (action: () => void) => world.clock.after(world.between(0, BUSY_MS / 2), action);
  for (const batch of batches) soon(() => batch(world.pick(teams), world.pick([4, 5, 6])));
  for (const team of world.some(teams))
    soon(() => team[world.chance(0.3) ? 'preview' : 'heartbeat'](ttl()));
  world.repeat(20_000, () => world.pick(teams).killSome(world.chance(0.15) ? 6 : 1));
  world.repeat(6000, () => ask(world, world.pick(teams)));
  if (world.chance(0.3)) {
    world.repeat(30_000, () => {
      const words = `reaper ${world.pick(['pause --for 20s', 'pause --for 40s', 'resume'])}`;
      if (world.chance(0.5)) world.pick(teams).type(ALL, words);
      else world.type(ALL, `${words} -A`);
    });
  }
  await world.advance(BUSY_MS * 1.5);
  world.faults.stop();
  await world.advance(BUSY_MS);
}

/** Clients of a and b die together, and at most one of c. Then a's user, if `meddles`, has its say. */
async function outage(world: World, meddles: boolean) {
  const [a, b, c] = await openCluster(world);
  const sizes = world.pick([
    [8, 3, 4],
    [4, 3, 1],
    [6, 6, 0],
    [3, 1, 2],
    [9, 1, 10],
  ]);
  // Clients of a's that come back would rightly end the cluster's brake, and so c's wait.
  const onlyResumes = world.chance(0.25);
  for (const [index, team] of [a, b, c].entries())
    for (let count = 0; count < sizes[index]; count++) team.heartbeat(15);
  await world.advance(8000);
  for (const team of [a, b]) team.killSome(Infinity);
  if (onlyResumes) c.killSome(1);
  // Until the brake has decided, a's clients count towards it as anybody's do. Too few to
  // engage it, or no majority, are decided only by the end of its wait.
  const { silenced } = world.faults;
  const engages = silenced >= 5 && 2 * silenced > sizes.reduce((sum, size) => sum + size);
  await world.advance(engages ? 20_000 : 50_000);
  if (meddles && onlyResumes) a.type(ALL, 'reaper resume');
  else if (meddles) meddle(world, a);
  await world.advance(BRAKE_HOLD_MS);
}

function meddle(world: World, team: Team) {
  const author = new Author(world);
  const work = { durationMs: 20_000, cleanUpMs: 1 };
  const names = team.targets.map((target) => target.replace('pod/', ''));
  const forged = ['kubectl-lease-reaper', 'kubectl-lease-pause-all', 'kubectl-lease-pause'];
  const typeFor = (text: string | undefined, name: string) =>
    text &&
    team.type(ALL, text.replace(/NAME|OTHER/g, name).replace('CROWD', `secret/${name}`), { work });
  // Half of the time it does one thing to all of its own.
  const sweeps = [
    'reaper resume',
    'delete NAME --force',
    'keep NAME',
    'heartbeat NAME',
    'renew NAME',
  ];
  if (world.chance(0.6))
    for (const text of world.some(sweeps, 0.2)) for (const name of names) typeFor(text, name);
  world.repeat(3000, () => typeFor(author.line()?.text, world.pick([...names, ...forged])));
}

export async function meddlingTenant(world: World) {
  const twin = new World(world.seed, world.tally);
  for (const one of [twin, world]) one.clock.reseed(~world.seed);
  await outage(twin, false);
  world.checkers.apart.compareWith(twin, 'a');
  await outage(world, true);
}
