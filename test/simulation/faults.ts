// What goes wrong. Each run draws its own subset of the kinds, since a run with all of them at once
// seldom gets far enough to meet a rare race.

import type { Fault, WatchFault } from '../virtual/link.js';
import type { Process } from './process.js';
import type { World } from './world.js';

const REQUEST_FAULTS: Fault[] = [
  ...['refused', 'hang', 'slow-request', 'slow-reply', 'lose-reply', 'false-500'],
  ...[403, 429, 500],
] as Fault[];
const WATCH_FAULTS: WatchFault[] = ['silent-watch', 'slow-watch', 'cut-watch', 'replayed-watch'];
const OUTAGE_FAULTS: Fault[] = ['refused', 'hang', 403, 429, 503];

const POLICIES: Record<string, (lease) => void> = {
  'cuts durations to 5s': ({ spec }) =>
    void (spec.leaseDurationSeconds &&= Math.min(spec.leaseDurationSeconds, 5)),
  'cuts durations to 2s': ({ spec }) =>
    void (spec.leaseDurationSeconds &&= Math.min(spec.leaseDurationSeconds, 2)),
  'raises durations to 10s': ({ spec }) =>
    void (spec.leaseDurationSeconds &&= Math.max(spec.leaseDurationSeconds, 10)),
  'adds a label': ({ metadata }) => void (metadata.labels = { ...metadata.labels, team: 'a' }),
  'strips annotations': ({ metadata }) => void (metadata.annotations = undefined),
};

/** The longest that a request, a reply or an event is held up. */
export const MAX_DELAY_MS = 20_000;
/** How much faster or slower than true time a clock may run. */
export const MAX_DRIFT = 0.01;
/** The default of --max-skew, beyond which nothing is promised. */
export const MAX_SKEW_MS = 2000;

export interface Outage {
  startMs: number;
  endMs: number;
  fault: Fault;
  writesOnly: boolean;
  cuts: (process: Process) => boolean;
  hit: Set<Process>;
}

export class Faults {
  haveStopped = false;
  hasPolicy = false;
  /** How many processes `kill` has killed, and when the last. */
  silenced = 0;
  silencedMs = -Infinity;
  #isWell = false;
  /** Clients then meet few faults of their own, so that an outage finds them all on time. */
  sparesClients = false;
  /** A command that fails at its first request meets no other, so most are spared until they write. */
  sparesNewcomers = false;
  /** Past ones too. */
  readonly outages: Outage[] = [];
  #open: Outage[] = [];
  readonly #requestFaults: Fault[];
  readonly #watchFaults: WatchFault[];
  readonly #retryAfterSeconds: number[];
  readonly #rate: number;
  readonly #latencyMs: number;
  readonly #longestMs: number;
  readonly #skewMs: number;
  readonly #wrongClocks: number;
  /** One failed renewal holds all reaping, so most runs let the leader's through. */
  #sparesLeader: boolean;
  /** In some of those, the servers also meet no crash, freeze or outage. */
  #sparesServers: boolean;
  /** How often a client is cut off just as a write of its own is held up. */
  readonly #ambushRate: number;
  /** The run then has little but such ambushes of renewals, so that the next holder is quick to follow. */
  readonly onlyAmbushes: boolean;

  constructor(private readonly world: World) {
    this.#requestFaults = world.some(REQUEST_FAULTS);
    this.#watchFaults = world.some(WATCH_FAULTS);
    // Priority and Fairness doubles it up to 32 s, and a server that is stopping says 5.
    this.#retryAfterSeconds = world.some([1, 2, 5, 16, 32, 32]);
    this.#rate = world.pick([0.1, 0.3, 0.4, 0.5, 0.6]);
    this.#latencyMs = world.pick([3, 30, 200]);
    this.#longestMs = world.pick([1000, 4000, MAX_DELAY_MS]);
    this.#skewMs = world.pick([0, MAX_SKEW_MS]);
    this.#wrongClocks = world.pick([0, 0.3, 1]);
    this.#sparesLeader = world.chance(0.8);
    this.#sparesServers = this.#sparesLeader && world.chance(0.6);
    this.#ambushRate = world.pick([0, 0.1, 0.5]);
    this.onlyAmbushes = world.chance(0.1);
  }

  /** Sets off the faults that come by the clock. */
  start() {
    const { world } = this;
    const { server } = world;
    server.collectorDelayMs = () => world.spread(1, this.haveStopped ? 10 : this.#longestMs);
    if (this.onlyAmbushes) return;
    const isExposed = ({ isServer }: Process) =>
      !(isServer ? this.#sparesServers : this.sparesClients);
    const sometimes = (everyMs: number, action: () => void) =>
      world.chance(0.6) && world.repeat(everyMs * world.spread(0.5, 4), action);
    const strike = (kind: string, everyMs: number, action: (process: Process) => string) =>
      sometimes(everyMs, () => {
        const process = world.pick([...world.processes]);
        if (process && isExposed(process)) this.#hit(process, kind, action(process));
      });
    strike('crash', 5000, (process) => (process.crash(), 'is killed'));
    strike('SIGTERM', 10_000, (process) => (process.terminate(), 'gets SIGTERM'));
    strike('freeze', 5000, (process) => {
      const ms = world.spread(200, 30_000);
      process.frozenUntilMs = Math.max(process.frozenUntilMs, world.nowMs + ms);
      return `is frozen for ${seconds(ms)}`;
    });
    strike('clock jump', 2000, (process) => {
      process.wallOffsetMs = this.#clockErrorMs();
      return `has its clock set to ${seconds(process.wallOffsetMs)} from the truth`;
    });
    sometimes(10_000, () => server.compact());
    sometimes(8000, () => {
      const chosen = [...world.processes].filter(isExposed).filter(() => world.chance(0.3));
      this.cut(chosen.map(({ name }) => name).join(', '), (process) => chosen.includes(process));
    });
    sometimes(40_000, () => this.cut('all clients', ({ isServer }) => !isServer));
    if (this.#sparesServers) return;
    sometimes(40_000, () => this.cut('everyone', () => true));
    sometimes(40_000, () => this.cut('the servers', ({ isServer }) => isServer));
  }

  spareServers() {
    this.#sparesLeader = this.#sparesServers = true;
  }

  /** No request or watch will meet a fault, though clocks may be wrong. */
  keepWell() {
    this.#isWell = true;
  }

  /** Clocks stay wrong, and what is on its way still arrives. */
  stop() {
    const { world } = this;
    this.haveStopped = true;
    for (const outage of this.#open) outage.endMs = Math.min(outage.endMs, world.nowMs);
    world.note('', 'the faults stop');
  }

  cut(who: string, cuts: Outage['cuts'], forMs = this.world.spread(500, 40_000)) {
    const { world } = this;
    const [fault, writesOnly] = [world.pick(OUTAGE_FAULTS), world.chance(0.3)];
    const startMs = world.nowMs;
    const outage = { startMs, endMs: startMs + forMs, fault, writesOnly, cuts, hit: new Set() };
    this.outages.push(outage as Outage);
    this.#open = [...this.#open.filter(({ endMs }) => endMs > startMs), outage as Outage];
    const what = writesOnly ? 'writes' : 'requests';
    if (who) world.note('', `for ${seconds(forMs)}, ${what} of ${who} meet: ${fault}`);
  }

  kill(process: Process) {
    [this.silenced, this.silencedMs] = [this.silenced + 1, this.world.nowMs];
    process.crash();
    this.#hit(process, 'crash', 'is killed');
  }

  afflict(process: Process) {
    const { world } = this;
    const { link } = process;
    const isSpared = this.sparesClients && !process.isServer;
    const rate = isSpared ? 0.01 : this.#rate * world.pick([0.1, 0.6, 1, 1, 1.3]);
    const isNewcomer = this.sparesNewcomers && !process.isServer && world.chance(0.8);
    const strikes = (isWrite = false) =>
      !this.haveStopped && (!isNewcomer || isWrite || process.hasWritten) && world.chance(rate);
    if (!this.haveStopped && world.chance(this.#wrongClocks)) {
      process.rate = 1 + world.between(-MAX_DRIFT, MAX_DRIFT);
      process.wallOffsetMs = this.#clockErrorMs();
      link.proxySkewMs = world.pick([0, process.wallOffsetMs, this.#clockErrorMs()]);
      const errors = `${seconds(process.wallOffsetMs)}, and its proxy's by ${seconds(link.proxySkewMs)}`;
      this.#hit(process, 'wrong clock', `has a clock that is wrong by ${errors}`);
    }
    link.retryAfterMs = () => 1000 * world.pick(this.#retryAfterSeconds);
    link.skewMs = () => (world.chance(0.5) ? this.#skewMs : 0);
    link.delayMs = (isSlow) => {
      if (!isSlow) return world.between(1, this.#latencyMs);
      // Often just short of the time after which a holder gives a request up.
      if (this.onlyAmbushes) return world.between(800, 1100);
      if (world.chance(0.4)) return world.pick([1100, 3400]) * world.between(0.6, 1);
      return world.spread(this.#latencyMs, this.#longestMs);
    };
    if (this.#isWell) return;
    link.fault = ({ method, path, body }) => {
      const outage = this.#outageOf(process, method);
      if (outage) return outage.fault;
      if (this.#sparesLeader && path.endsWith('/kubectl-lease-reaper')) return;
      if (!strikes(method !== 'GET')) return;
      const isRenewal = body?.spec?.holderIdentity && body.spec.renewTime !== body.spec.acquireTime;
      if (this.onlyAmbushes && !(isRenewal && /leases\/\w+$/.test(path))) return;
      const fault = this.onlyAmbushes ? 'slow-reply' : world.pick(this.#requestFaults);
      const name = world.trace && path.slice(path.lastIndexOf('/') + 1);
      this.#hit(process, String(fault), world.trace && `${method} ${name} meets: ${fault}`);
      this.#trouble(process, fault);
      const isHeldUp = method !== 'GET' && /^(slow|lose)/.test(String(fault));
      if (isHeldUp && !process.isServer && (this.onlyAmbushes || world.chance(this.#ambushRate)))
        this.cut(process.name, (other) => other === process, world.between(5000, 25_000));
      return fault;
    };
    link.watchFault = () => {
      // A watch that is open when a role is taken away, or when writes fail, goes on.
      const { fault: lost } = this.#outageOf(process, 'GET') ?? {};
      if (lost === 'hang' || lost === 'refused')
        return lost === 'hang' ? 'silent-watch' : 'cut-watch';
      if (!process.isAlive || !strikes()) return;
      const fault = world.pick(this.#watchFaults);
      this.#hit(process, fault, `meets: ${fault}`);
      return fault;
    };
  }

  #outageOf(process: Process, method: string) {
    const { nowMs } = this.world;
    for (const outage of this.#open) {
      const { endMs, writesOnly, cuts, hit } = outage;
      if (endMs <= nowMs || (writesOnly && method === 'GET') || !cuts(process)) continue;
      if (!hit.has(process) && process.isAlive) this.world.count('outage', 'faults');
      hit.add(process);
      this.#trouble(process, outage.fault);
      return outage;
    }
  }

  #trouble(process: Process, fault: Fault) {
    const key = fault === 429 ? 'throttledMs' : 'troubledUntilMs';
    process[key] = Math.max(process[key], this.world.nowMs);
  }

  /** Has the cluster's admission policy change every Lease that is written outside the server's. */
  imposePolicy() {
    const { world } = this;
    const [rule, change] = world.pick(Object.entries(POLICIES));
    world.note('', `an admission policy ${rule}`);
    this.hasPolicy = true;
    world.server.admit = (object, plural, namespace) => {
      if (plural !== 'leases' || namespace === 'kubectl-lease') return;
      const sent = JSON.stringify(object);
      change(object);
      if (JSON.stringify(object) !== sent) world.count('changed write', 'faults');
    };
  }

  #clockErrorMs() {
    return this.world.pick([-1, 1]) * this.world.spread(500, 7_200_000);
  }

  #hit(process: Process, kind: string, text: string) {
    this.world.count(kind, 'faults');
    if (this.world.trace) this.world.note(process.subject, `${process.name} ${text}`, process);
  }
}

export const seconds = (ms: number) => `${(ms / 1000).toFixed(2)}s`;
