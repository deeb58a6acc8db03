// A run in which commands contend for one lock, while others break it and delete it.

import { scheduleFor } from '../../../shared/lock/rules/schedule.js';
import { runElection } from '../../../shared/lock/elector.js';
import { Client } from '../../../shared/store/client.js';
import { MAX_DELAY_MS } from '../faults.js';
import { deploy } from '../server.js';
import type { World } from '../world.js';

const LOCK = 'deploy';
const FAULTY_MS = 90_000;
const MAX_TTL_MS = 15_000;
const MAX_WORK_MS = 20_000;
/** A freeze, a request that hangs, a late write, and then the ttl of what that wrote. */
const RECOVERY_MS = 30_000 + 30_000 + MAX_DELAY_MS + 2 * MAX_TTL_MS;

interface Run {
  flags: string;
  slots: number;
  durationMs: number;
  once?: string;
  /** That of the hold under which it is a step. */
  env?: Record<string, string>;
  onStart?: (env: Record<string, string>) => void;
}

class Contention {
  readonly slots: number;
  readonly #uses: Record<'mixedSlots' | 'once' | 'steps' | 'rm' | 'keys', boolean>;
  readonly #workMs: () => number;

  constructor(private readonly world: World) {
    this.slots = world.pick([1, 1, 2, 3]);
    const [mixedSlots, once, steps, rm] = [0.3, 0.4, 0.3, 0.3].map((share) => world.chance(share));
    this.#uses = { mixedSlots, once, steps, rm, keys: world.chance(0.3) };
    const [low, high] = world.pick([
      [10, 1000],
      [10, MAX_WORK_MS],
      [5000, MAX_WORK_MS],
    ]);
    this.#workMs = () => world.spread(low, high);
  }

  get usesKeys() {
    return this.#uses.keys;
  }

  get clients() {
    return [...this.world.processes].filter(({ isServer }) => !isServer);
  }

  run({ flags, slots, durationMs, once, env, onStart }: Run) {
    const { world } = this;
    const work = {
      durationMs: world.faults.onlyAmbushes ? 8000 : durationMs,
      cleanUpMs: world.faults.onlyAmbushes ? Infinity : world.pick([1, 500, Infinity, Infinity]),
      exitCode: once && world.chance(0.5) ? 1 : 0,
      onStart,
    };
    const all = [flags, env && '--reentrant', once ? `--once ${once}` : `--slots ${slots}`];
    const words = `run ${LOCK} ${all.filter(Boolean).join(' ')} -- work`;
    world.type(LOCK, words, { env, work });
  }

  anyRun() {
    const { world } = this;
    const slots = this.#uses.mixedSlots && world.chance(0.6) ? world.pick([1, 2, 3]) : this.slots;
    const waiting = world.pick(['', '', '', ' --no-wait', ' --timeout 10s']);
    const ttl = world.pick(['5s', '5s', '8s --kill-after 4s', '15s']);
    const key = this.#uses.keys ? world.pick(['', ' --key a', ' --key a', ' --key b']) : '';
    const flags = `--ttl ${ttl}${waiting}${this.#uses.rm ? ' --rm' : ''}${key}`;
    // Fewer values than the ten that a lock keeps as text.
    const value = `v${Math.floor((6 * world.nowMs) / FAULTY_MS)}`;
    const once = this.#uses.once && slots === 1 && world.chance(0.5) ? value : undefined;
    const onStart = (env) => this.#mayStep(slots, env, key);
    this.run({ flags, slots, durationMs: this.#workMs(), once, onStart });
  }

  /** As over ssh, so the step outlives the command that started it. */
  #mayStep(slots: number, env, key = '') {
    const { world } = this;
    if (!this.#uses.steps || world.faults.haveStopped || world.chance(0.5)) return;
    const flags = (world.pick(['', '--ttl 5s', '--ttl 15s']) + key).trim();
    this.run({ flags, slots, durationMs: this.#workMs(), env });
  }

  /** A script that acquires, works for a while, and releases. */
  acquire() {
    const { world } = this;
    const waiting =
      this.slots > 1 || this.#uses.keys ? ' --next' : world.pick(['', ' --wait', ' --next']);
    const onExit = (exitCode: number, { name }) => {
      if (exitCode !== 0) return;
      const env = { KUBECTL_LEASE_HOLDER: name };
      this.#mayStep(1, env);
      world.clock.after(world.spread(10, 5000), () => world.type(LOCK, `release ${LOCK}`, { env }));
    };
    world.type(LOCK, `acquire ${LOCK} --ttl 5s${waiting}`, { onExit });
  }

  /** A program that uses the library's election, and steps down after a term. */
  stand() {
    const { world } = this;
    world.spawn('elector', LOCK, 'ns', (process) => {
      const request = {
        namespace: 'ns',
        name: LOCK,
        spec: { holder: process.name, ttlSeconds: 5 },
      };
      const schedule = scheduleFor(5);
      const ignore = () => undefined;
      const options = {
        ...{ schedule, freshMs: schedule.renewAfterMs, signal: process.terminated.signal },
        ...{ onWaitError: ignore, onElectionError: ignore, onReleaseError: ignore },
      };
      const lead = async (signal, { held }) => {
        process.startWork({ KUBECTL_LEASE_SLOT: '0', KUBECTL_LEASE_TOKEN: held.token });
        process.crashed.signal.addEventListener('abort', () => process.endWork(137, false));
        await process.sleep(this.#workMs(), signal);
        process.endWork(0, !signal.aborted);
      };
      const client = new Client(process.link as never);
      return runElection(client, { ...request, reentrant: true }, options, lead);
    });
  }
}

export async function contendForLock(world: World) {
  const contention = new Contention(world);
  const { slots } = contention;
  // A queue of over 24 is read in another way.
  const crowd = world.chance(0.03) ? 32 : world.pick([2, 3, 3, 4, 4, 8]);
  const hasServer = world.chance(0.15);
  if (hasServer) deploy(world, 1);
  const arrivals = [() => contention.anyRun(), () => contention.anyRun()];
  if (world.chance(contention.usesKeys ? 0.8 : 0.3)) arrivals.push(() => contention.acquire());
  if (slots === 1 && world.chance(0.3)) arrivals.push(() => contention.stand());
  world.repeat(400, () => contention.clients.length < crowd && world.pick(arrivals)());
  const anySlot = () => world.pick([LOCK, `${LOCK}-slot-1`].slice(0, slots));
  const meddlers = [
    () => world.type(LOCK, `break ${LOCK}${world.pick(['', ' --wait'])}`),
    () => world.type(LOCK, world.pick(['gc --all --free', `delete ${anySlot()}`])),
    () => world.type(LOCK, world.pick([`break ${LOCK} --now`, `delete ${anySlot()} --force`])),
  ];
  for (const meddle of meddlers)
    if (world.chance(0.4)) world.repeat(world.spread(2000, 20_000), meddle);
  world.faults.start();
  await world.advance(FAULTY_MS);
  world.faults.stop();

  const { clients } = contention;
  const limitMs = RECOVERY_MS + clients.length * (MAX_WORK_MS + 1000);
  await world.advance(limitMs, () => clients.every(({ isAlive }) => !isAlive));
  for (const { name, said } of clients.filter(({ isAlive }) => isAlive))
    world.fail('every waiter is served', LOCK, `${name} still waits, and last said: ${said}`);
  if (world.chance(0.15)) await serveInOrder(world, contention, hasServer);
}

/** With no faults any more, whatever they left behind. */
async function serveInOrder(world: World, contention: Contention, hasServer: boolean) {
  await world.advance(RECOVERY_MS);
  const served = [];
  const startsMs = [];
  const count = contention.slots + 5;
  for (let place = 0; place < count; place++) {
    const durationMs = place < contention.slots ? 2000 * count : 2000;
    contention.run({
      flags: '',
      slots: contention.slots,
      durationMs,
      onStart() {
        served.push(place);
        startsMs[place] = world.nowMs;
      },
    });
    await world.advance(2000);
  }
  await world.advance(60_000, () => served.length === count);
  // Of two who are given a slot each at once, either may begin first. A turn lasts twice this.
  const isPassed = (ms: number, place: number) =>
    startsMs.slice(place).some((later) => later < ms - 1000);
  if (served.length < count || startsMs.some(isPassed))
    world.fail('waiters are served in order', LOCK, `of ${count}, these were: ${served}`);
  await world.advance(5000);
  const ticket = [...world.server.objects.keys()].find((key) => /^leases.*-ticket-/.test(key));
  if (hasServer && ticket) world.fail('what is dead is reaped', LOCK, `${ticket} is left`);
}
