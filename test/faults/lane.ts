// One lock, and rounds of contenders for it. In each round a victim holds the lock for longer
// than its ttl, others queue behind it, and one fault strikes.

import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { ControlPlane } from '../../scripts/control-plane/control-plane.js';
import { successesOf } from '../../shared/lock/rules/once.js';
import {
  lease,
  leases,
  projectPath,
  sleep,
  startCommand,
  startProxy,
  succeed,
  tempDirectory,
  until,
  type Background,
  type CommandOptions,
} from '../support/index.js';
import { check } from './checker.js';
import { FAILOVERS, FATAL, type Round } from './schedule.js';

export const TTL_SECONDS = 5;
/** Of 50 ms each. A victim works until it is stopped or told to finish, so this is only a bound. */
const VICTIM_TICKS = 6000;
const EXIT_LOST = 76;
const HOUR_MS = 3_600_000;
const PATIENCE = { timeoutMs: 120_000, intervalMs: 20 };

export interface Setting {
  /** With two API servers. */
  plane: ControlPlane;
  plugin: string;
  waiters: number;
}

function skewed(skewMs: number): CommandOptions {
  const NODE_OPTIONS = `--require ${JSON.stringify(projectPath('test/faults/skewed-clock.cjs'))}`;
  return { env: { NODE_OPTIONS, CLOCK_SKEW_MS: String(skewMs) } };
}

export class Lane {
  readonly #history = join(tempDirectory(), 'history');
  /** For each waiter that was killed, the time until the next one ran. */
  readonly deadWaiterDelaysMs: number[] = [];
  /** Contenders that ended in a way that no fault explains. */
  readonly surprises: string[] = [];
  /** Holders that lost their lock while a healthy API server could be reached. */
  readonly losses: string[] = [];
  #rounds = 0;

  constructor(
    readonly name: string,
    readonly slots: number,
    private readonly setting: Setting,
  ) {
    writeFileSync(this.#history, '');
  }

  verdict() {
    return check(readFileSync(this.#history, 'utf8'), this.slots);
  }

  async play({ fault, manner, delayMs, way = 'plain' }: Round) {
    const id = `${this.name}.${this.#rounds++}.${fault}`;
    const { plane } = this.setting;
    const isFailover = FAILOVERS.some((name) => name === fault);
    const proxy = await startProxy();
    // In a failover the victims choose their own connections, and begin on the server that fails.
    const kubeconfig = isFailover ? undefined : proxy.kubeconfig;
    if (isFailover) plane.balancer.only = 0;
    const clock = (sign: number) => (fault === 'wrong-clock' ? skewed(sign * HOUR_MS) : {});
    const release = () => lease(['release', this.name, `--holder=${id}.victim0`]);
    if (way === 'step-of-acquire')
      await succeed(
        lease(['acquire', this.name, `--holder=${id}.victim0`, `--ttl=${TTL_SECONDS}s`, '--wait']),
      );
    // Every slot is filled, so that the waiters' only way in is through a victim.
    const victims = [];
    for (let slot = 0; slot < this.slots; slot++) {
      victims.push(
        this.#contend(`${id}.victim${slot}`, way === 'next' ? 'plain' : way, manner, VICTIM_TICKS, {
          kubeconfig,
          ...clock(-1),
        }),
      );
      await this.#untilRecorded(`${id}.victim${slot} `);
    }
    if (isFailover) plane.balancer.only = undefined;
    const [victim] = victims;
    // As the last step of a CI job does, whatever became of the one before.
    const cleanUp = way === 'step-of-acquire' && victim.ended.then(release);
    const wayOf = (index: number) =>
      way === 'rm' || way === 'once' || (way === 'next' && index === 1) ? way : 'plain';
    const waiter = (index: number) =>
      this.#contend(`${id}.waiter${index}`, wayOf(index), 'plain', this.slots, {
        ...(fault === 'lost-reply' && { kubeconfig }),
        ...clock(index % 2 ? -1 : 1),
      });
    const doomed = fault === 'dead-waiter' ? waiter(-1) : undefined;
    await doomed?.waitFor('Waiting', PATIENCE.timeoutMs);
    // One at a time: spawning blocks this process, which is also the proxy and the balancer.
    const waiters: Background[] = [];
    for (let index = 0; index < this.setting.waiters; index++) {
      waiters.push(waiter(index));
      await waiters[index].waitFor('Waiting', PATIENCE.timeoutMs);
    }
    await sleep(delayMs);
    const ended = victims.find(({ running }) => !running);
    if (ended) throw new Error(`${id}: a victim ended before the fault: ${ended.stderr}`);

    const ttl = sleep(TTL_SECONDS * 1000 + 1000);
    if (fault === 'sigkill') victim.kill('SIGKILL');
    if (fault === 'sigstop') victim.kill('SIGSTOP');
    if (fault === 'stalled-link') proxy.stall();
    if (fault === 'watchdog-killed') process.kill(await this.#watchdogOf(victim), 'SIGKILL');
    if (fault === 'break') await succeed(lease(['break', this.name]));
    if (fault === 'released') await succeed(release());
    if (fault === 'api-restart') await plane.restartApiServer();
    if (fault === 'server-killed') await plane.restartApiServer(0);
    if (fault === 'servers-rolled') await plane.rollApiServers();
    // It stays so through the hand-overs.
    if (fault === 'server-hung') plane.freezeApiServer(0);
    if (fault === 'lost-reply') {
      let writes = 0;
      proxy.dropReply(({ write }) => write && writes++ % 3 === 0);
    }
    if (doomed) await this.#killWaiter(id, doomed, victims);

    // After a fatal fault, a victim that nobody stops is still working when the waiters get in.
    // After any other, it holds on for longer than a ttl, and then makes way.
    const waiting = Promise.all(waiters.map(({ exited }) => exited));
    await (FATAL.some((name) => name === fault) ? waiting : ttl);
    for (const slot of victims.keys())
      writeFileSync(`${this.#history}.${id}.victim${slot}.finish`, '');
    const waited = await waiting;
    victim.kill('SIGCONT');
    proxy.heal();
    const held = await Promise.all(victims.map(({ exited }) => exited));
    const unharmed = isFailover || fault === 'wrong-clock' ? [...waited, ...held] : waited;
    for (const { code, stderr } of unharmed) {
      const problems = code === EXIT_LOST ? this.losses : this.surprises;
      if (code !== 0) problems.push(`${id}: a contender exited ${code}: ${stderr}`);
    }
    if (fault === 'server-hung') plane.thawApiServer(0);
    await cleanUp;
    if (way === 'once') {
      const recorded = successesOf(await leases().get(this.name));
      for (const [index, { code }] of waited.entries()) {
        if (code === 0 && !recorded.includes(`${id}.waiter${index}`))
          this.surprises.push(`${id}: the success of waiter ${index} was not recorded`);
      }
    }
    proxy.close();
  }

  #contend(id: string, way: Round['way'], manner: string, ticks: number, options: CommandOptions) {
    const section = [
      projectPath('test/faults/critical-section.sh'),
      this.#history,
      id,
      manner,
      String(ticks),
    ];
    const plugin = [process.execPath, this.setting.plugin];
    const run = [...plugin, 'run', this.name, `--ttl=${TTL_SECONDS}s`, `--slots=${this.slots}`];
    const step = [...run, '--reentrant', `--holder=${id}`, '--', ...section];
    const job = `"$1" "$2" acquire ${this.name} --next --holder=${id} --ttl=${TTL_SECONDS}s || exit
      "$@"; code=$?; "$1" "$2" release ${this.name} --holder=${id}; exit $code`;
    const [program, ...args] = {
      plain: [...run, '--', ...section],
      rm: [...run, '--rm', '--', ...section],
      once: [...run, `--once=${id}`, '--', ...section],
      next: ['sh', '-c', job, 'sh', ...step],
      'step-of-run': [...run, '--', ...step],
      'step-of-acquire': step,
    }[way];
    return startCommand(program, args, options);
  }

  #untilRecorded(prefix: string) {
    return until(() => readFileSync(this.#history, 'utf8').includes(prefix), {
      ...PATIENCE,
      what: prefix,
    });
  }

  async #watchdogOf({ pid }: Background) {
    return Number(await succeed(startCommand('pgrep', ['-P', String(pid)]).exited));
  }

  /** The first in the queue dies just as the lock comes free. */
  async #killWaiter(id: string, doomed: Background, victims: Background[]) {
    doomed.kill('SIGKILL');
    const killedMs = performance.now();
    // With its watchdog gone, a victim ends its command, whatever its manner, and releases.
    for (const victim of victims) process.kill(await this.#watchdogOf(victim), 'SIGKILL');
    await this.#untilRecorded(`${id}.waiter`);
    this.deadWaiterDelaysMs.push(performance.now() - killedMs);
  }
}
