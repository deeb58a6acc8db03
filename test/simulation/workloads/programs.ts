// Runs with no scene: drawn commands are aimed at a few names, which locks, pods, Secrets, owners and
// members all share. A CMD runs more commands, and its script may go on long after it was killed.

import { NAMESPACE_LEASE, REAP } from '../objects.js';
import type { Process } from '../process.js';
import { deploy } from '../server.js';
import type { World } from '../world.js';
import { Author, type Line } from './author.js';

const FAULTY_MS = 60_000;
const NAMES = ['red', 'green', 'blue'];
/** The names of Leases that the product makes for itself. */
const DERIVED_NAMES = ['red-slot-1', 'secret.red', 'kubectl-lease-pause'];
/** Enough that a command on all of them outlasts a short ttl. */
const CROWD = Array.from({ length: 60 }, (_, index) => `s${index}`);
const MAX_WORK_MS = 20_000;
/** A freeze, requests that hang, CMD, and the time for which its success is tried to be recorded. */
const ENDING_MS = 30_000 + 60_000 + MAX_WORK_MS + 30_000;

const AFTERMATH_MS = 20_000;

/** What a shell has: its variables, and the name that its script is about. */
interface Shell {
  name: string;
  env: Record<string, string | undefined>;
}

export class Programs {
  readonly #author: Author;
  readonly #holders: (string | undefined)[];
  readonly #derivedShare: number;
  readonly #nestedShare: number;
  readonly #longestWorkMs: number;
  readonly #hasCrowd: boolean;
  readonly #mostAlike: number;
  /** By verb and toggles. */
  readonly #running = new Map<string, Process[]>();
  /** Those in which a CMD has started. */
  readonly #shells: Shell[] = [];

  /** `kind` is 'namespace/' for a run about Namespaces. */
  constructor(
    private readonly world: World,
    private readonly names: string[],
    private readonly kind?: string,
  ) {
    this.#author = new Author(world, kind);
    this.#holders = world.some([undefined, 'job', 'job', 'other-job']);
    this.#derivedShare = world.pick([0, 0, 0, 0.2]);
    this.#nestedShare = world.pick([0, 0.3, 0.6]);
    this.#longestWorkMs = world.pick([1000, 3000, 8000, MAX_WORK_MS]);
    this.#mostAlike = world.pick([1, 2]);
    this.#hasCrowd = world.chance(0.1);
    world.repeat(10_000, () => this.#author.drift());
    for (const name of this.names) for (const kind of ['pods', 'secrets']) this.replace(kind, name);
    if (this.#hasCrowd) for (const name of CROWD) this.replace('secrets', name);
  }

  async run(everyMs: number) {
    const { world } = this;
    world.faults.sparesNewcomers = true;
    world.faults.sparesClients = world.chance(0.3);
    world.repeat(everyMs, () => this.typeOne());
    if (world.chance(0.6)) world.repeat(world.pick([2000, 6000]), () => killOneAtWork(world));
    world.faults.start();
    await world.advance(FAULTY_MS);
    world.faults.stop();

    const { clients } = this;
    for (const client of clients) client.terminate();
    await world.advance(ENDING_MS, () => clients.every(({ isAlive }) => !isAlive));
    for (const { name, subject, said } of this.clients)
      world.fail('every command ends', subject, `${name} still runs, and last said: ${said}`);
    // The reaper gets its turn at what they have left.
    if (world.processes.size > 0) await world.advance(AFTERMATH_MS);
  }

  get clients() {
    return [...this.world.processes].filter(({ isServer }) => !isServer);
  }

  replace(plural: string, name: string) {
    const { world } = this;
    const path = `/api/v1/namespaces/ns/${plural}`;
    if (world.server.get(plural, name)) world.kubectl('DELETE', `${path}/${name}`);
    const labels = { [REAP]: plural === 'pods' ? world.pick([undefined, 'true']) : undefined };
    world.kubectl('POST', path, { metadata: { name, labels } });
  }

  /** In a new shell, or in that of a CMD which may be long dead. */
  typeOne() {
    const { world } = this;
    const recent = this.#shells.slice(-world.pick([1, 4, 16]));
    const inherited = world.chance(this.#nestedShare) && world.pick(recent);
    const isDerived = !this.kind && world.chance(this.#derivedShare);
    const name = world.pick(isDerived ? DERIVED_NAMES : this.names);
    const shell = inherited || { name, env: { KUBECTL_LEASE_HOLDER: world.pick(this.#holders) } };
    this.#type(world.chance(0.9) ? shell : { ...shell, name });
  }

  #type({ name, env }: Shell, model?: Line) {
    const { world } = this;
    const crowd = this.#hasCrowd ? CROWD : this.names;
    const line = this.#author.line(model);
    if (!line || world.faults.haveStopped) return;
    // Those that wait must not crowd out the commands that would meet them.
    const { verb, flags } = line;
    const kind = [verb.command.name, ...flags.filter((flag) => flag && !flag.includes('='))].join();
    const alike = (this.#running.get(kind) ?? []).filter(({ isAlive }) => isAlive);
    if (alike.length >= this.#mostAlike) return;
    // In a run about Namespaces, what names none is typed inside one, and aimed at its Lease.
    const isInside = this.kind && !line.text.includes(this.kind);
    const words = line.text
      .replaceAll('NAME', isInside ? NAMESPACE_LEASE : name)
      .replaceAll('OTHER', () => world.pick(this.names))
      .replace('CROWD', () => crowd.map((one) => `secret/${one}`).join(' '));
    const work = {
      durationMs: world.spread(this.#longestWorkMs / 10, this.#longestWorkMs),
      cleanUpMs: world.pick([1, 500, Infinity]),
      exitCode: world.pick([0, 0, 1]),
      stopCode: world.pick([0, 143]),
      onStart: (variables) => {
        const shell = { name, env: variables };
        this.#shells.push(shell);
        process.crashed.signal.addEventListener('abort', () => this.#goOn(shell, line));
      },
    };
    // One that was refused outright has not used its turn.
    const onExit = () => !process.hasWritten && world.chance(0.5) && this.typeOne();
    const namespace = isInside ? name : 'ns';
    const process: Process = world.type(name, words, { namespace, env, work, onExit });
    this.#running.set(kind, [...alike, process]);
    // Whatever has no end of its own is given up on.
    world.clock.after(world.spread(1000, 30_000), () => process.terminate());
  }

  /** As over ssh, the script of a command that was killed does not hear of it. */
  #goOn(shell: Shell, line: Line) {
    const { world } = this;
    for (let count = world.pick([0, 3, 6]); count > 0; count--)
      world.clock.after(world.between(0, 25_000), () =>
        this.#type(shell, world.chance(0.8) ? line : undefined),
      );
  }
}

function killOneAtWork(world: World) {
  const victim = world.pick([...world.processes].filter(({ isWorking }) => isWorking));
  if (victim) world.faults.kill(victim);
}

/** Somebody with kubectl leaves nonsense in one of our annotations. */
function scribble(world: World, name: string) {
  const key = world.pick(['slots', 'steps', 'history', 'clients', 'exclusive']);
  const annotations = {
    [`kubectl-lease.io/${key}`]: world.pick(['abc', '[1]', '{"a":{}}', 'null']),
  };
  const path = `/apis/coordination.k8s.io/v1/namespaces/ns/leases/${name}`;
  if (world.server.get('leases', name)) world.kubectl('PATCH', path, { metadata: { annotations } });
}

export function drawnPrograms(world: World) {
  const names = NAMES.slice(0, world.pick([1, 1, 1, 2, 3]));
  const programs = new Programs(world, names);
  if (world.chance(0.3)) deploy(world, 1);
  if (world.chance(0.15)) world.faults.imposePolicy();
  if (world.chance(0.1)) world.repeat(8000, () => scribble(world, world.pick(names)));
  const replaceOne = () => programs.replace(world.pick(['pods', 'secrets']), world.pick(names));
  if (world.chance(0.6)) world.repeat(world.spread(2000, 30_000), replaceOne);
  return programs.run(world.pick([200, 500]));
}
